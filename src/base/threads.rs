//! Work on several threads, for commands only.

use rayon::prelude::*;

/// The results are in the order of the tasks.
pub(crate) fn map<T: Sync, R: Send>(
    threads: usize,
    tasks: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.expect("threads start").install(|| tasks.par_iter().with_max_len(1).map(&work).collect())
}
