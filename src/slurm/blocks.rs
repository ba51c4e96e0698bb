//! A block topology as a tree: each block is a leaf, and each larger block size a level above.

use crate::base::input::{InputError, Origin};
use crate::fabric::SwitchSpec;

/// The levels that Slurm makes when no sizes are given.
const DEFAULT_LEVELS: u32 = 5;

/// `sizes` were given at `origin`.
pub(super) fn switches(
    mut blocks: Vec<SwitchSpec>,
    sizes: &[u32],
    origin: &Origin,
) -> Result<Vec<SwitchSpec>, InputError> {
    let multiple = |&size: &u32| {
        let multiple =
            size.checked_div(sizes[0]).filter(|m| m.is_power_of_two() && m * sizes[0] == size);
        multiple.ok_or_else(|| {
            origin.error(format!("block size {size} is not the first times a power of two"))
        })
    };
    let mut multiples: Vec<u32> = sizes.iter().map(multiple).collect::<Result<_, _>>()?;
    if sizes.is_empty() {
        multiples.extend((0..DEFAULT_LEVELS).map(|level| 1 << level));
    }
    multiples.sort_unstable();

    let mut below: Vec<String> = blocks.iter().map(|block| block.name.clone()).collect();
    let mut width = 1;
    for multiple in multiples.into_iter().filter(|&multiple| multiple > 1) {
        let fan = (multiple / width) as usize;
        if fan < 2 || below.len() <= fan {
            continue;
        }
        let group = |(children, number): (&[String], usize)| {
            SwitchSpec::new(
                format!("blocks{multiple}.{number}"),
                origin.clone(),
                Vec::new(),
                children.to_vec(),
            )
        };
        let groups: Vec<SwitchSpec> = below.chunks(fan).zip(1..).map(group).collect();
        (below, width) = (groups.iter().map(|group| group.name.clone()).collect(), multiple);
        blocks.extend(groups);
    }
    if below.len() > 1 {
        blocks.push(SwitchSpec::new("blocks".into(), origin.clone(), Vec::new(), below));
    }
    Ok(blocks)
}
