//! What a job asks for on each node, as Slurm writes it.

const MAX_NODE_GPUS: u32 = 64;

/// The GPUs in a list such as `gres:gpu:8` or `gres/gpu:h100:4,gres/nic=2`.
pub(crate) fn gpus(list: &str) -> Option<u32> {
    let count = |item: &str| {
        let mut words = item.split([':', '/', '=']).skip_while(|word| *word == "gres");
        // With no number at its end, it asks for one.
        (words.next()? == "gpu").then(|| words.last().and_then(|it| it.parse().ok()).unwrap_or(1))
    };
    let sum = list.split(',').filter_map(count).fold(0, u32::saturating_add);
    (1..=MAX_NODE_GPUS).contains(&sum).then_some(sum)
}
