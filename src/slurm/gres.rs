//! What a job asks for on each node, as Slurm writes it.

use rustc_hash::FxHashMap;

const MAX_NODE_GPUS: u32 = 64;

/// The GPUs in a list such as `gres:gpu:8` or `gres/gpu:h100:4,gres/nic=2`. As in Slurm, a later
/// request for a type replaces an earlier one.
pub(crate) fn gpus(list: &str) -> Option<u32> {
    let by_type: FxHashMap<_, _> = list.split(',').filter_map(request).collect();
    let sum = by_type.into_values().fold(0, u32::saturating_add);
    (1..=MAX_NODE_GPUS).contains(&sum).then_some(sum)
}

/// The type of GPU, if it names one, and how many. With no number at its end, it asks for one.
fn request(item: &str) -> Option<(Option<&str>, u32)> {
    let mut words = item.split([':', '/', '=']).skip_while(|word| *word == "gres");
    words.next().filter(|word| *word == "gpu")?;
    let kind = words.clone().next().filter(|word| word.parse::<u32>().is_err());
    Some((kind, words.last().and_then(|word| word.parse().ok()).unwrap_or(1)))
}
