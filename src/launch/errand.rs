//! Work that runs Slurm's commands, which hang for as long as a controller or a file system does.
//!
//! It is done in a process group of its own, which kills itself when the work is done, when the
//! time is up, or when the follower has gone. So nothing outlives the job, not even what a site's
//! wrapper around a command has started.

use std::io::{self, PipeWriter, Read};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use nix::sys::signal::{self, Signal};
use nix::sys::{prctl, wait};
use nix::unistd::{self, ForkResult, Pid, alarm};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::signals;

/// For the follower, whose other thread holds no lock that `work` needs.
pub(super) fn run<T: Serialize + DeserializeOwned>(
    limit: Duration,
    work: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let (mut answers, to_follower) = io::pipe()?;
    let follower = std::process::id();
    // SAFETY: the C library keeps its allocator usable across a fork, and the child never returns.
    let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
        let _ = std::panic::catch_unwind(AssertUnwindSafe(|| {
            serve(follower, limit, &to_follower, work)
        }));
        // SAFETY: `_exit` may be called at any time; it runs none of the parent's destructors.
        unsafe { libc::_exit(0) }
    };
    drop(to_follower);
    let mut answer = Vec::new();
    let read = answers.read_to_end(&mut answer);
    let _ = wait::waitpid(child, None);
    read?;
    serde_json::from_slice::<Result<T, String>>(&answer)?.map_err(io::Error::other)
}

fn serve<T: Serialize>(
    follower: u32,
    limit: Duration,
    to_follower: &PipeWriter,
    work: impl FnOnce() -> io::Result<T>,
) -> nix::Result<()> {
    // Without this, the group would be the job's.
    unistd::setpgid(Pid::this(), Pid::this())?;
    signals::end_group_on(libc::SIGALRM);
    let _ = prctl::set_pdeathsig(Signal::SIGALRM);
    alarm::set(limit.as_secs() as u32);
    // The follower may have gone before that.
    if std::os::unix::process::parent_id() == follower {
        let _ = serde_json::to_writer(to_follower, &work().map_err(|error| error.to_string()));
    }
    signal::raise(Signal::SIGALRM)
}
