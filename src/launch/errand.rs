//! Work that runs Slurm's commands, which hang for as long as a controller or a file system does.
//!
//! It is done in a process group of its own, which kills itself when the work is done, when the
//! time is up, or when the follower has gone. So nothing outlives the job, not even what a site's
//! wrapper around a command has started.

use std::io::{self, PipeWriter, Read};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::companion::checked;
use super::signals;

/// For the follower, whose other thread holds no lock that `work` needs.
pub(super) fn run<T: Serialize + DeserializeOwned>(
    limit: Duration,
    work: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let (mut answers, to_follower) = io::pipe()?;
    let follower = std::process::id();
    // SAFETY: the C library keeps its allocator usable across a fork, and the child never returns.
    let child = checked(unsafe { libc::fork() })?;
    if child == 0 {
        let _ = std::panic::catch_unwind(AssertUnwindSafe(|| {
            serve(follower, limit, &to_follower, work);
        }));
        // SAFETY: `_exit` may be called at any time; it runs none of the parent's destructors.
        unsafe { libc::_exit(0) }
    }
    drop(to_follower);
    let mut answer = Vec::new();
    let read = answers.read_to_end(&mut answer);
    // SAFETY: the status may be NULL.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    read?;
    serde_json::from_slice::<Result<T, String>>(&answer)?.map_err(io::Error::other)
}

fn serve<T: Serialize>(
    follower: u32,
    limit: Duration,
    to_follower: &PipeWriter,
    work: impl FnOnce() -> io::Result<T>,
) {
    // SAFETY: it has no preconditions. Without it, the group would be the job's.
    if unsafe { libc::setpgid(0, 0) } != 0 {
        return;
    }
    signals::end_group_on(libc::SIGALRM);
    // SAFETY: both only ask for a signal to be sent later.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGALRM as libc::c_ulong);
        libc::alarm(limit.as_secs() as libc::c_uint);
    }
    // The follower may have gone before that.
    if std::os::unix::process::parent_id() == follower {
        let _ = serde_json::to_writer(to_follower, &work().map_err(|error| error.to_string()));
    }
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(libc::SIGALRM) };
}
