//! A process that lives beside the command.
//!
//! The command cannot wait for it, as one that waits for all its children would, and it holds none
//! of the command's streams. The slot file lives in its memory, so that nothing is left behind
//! however the step ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::panic::AssertUnwindSafe;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::wait::{self, WaitPidFlag};
use nix::sys::{prctl, signal};
use nix::unistd::Pid;
use stagger_gate::{Notice, slot_file};

use super::signals;

/// Starts a companion of this process, which must have one thread, and returns the path of a slot
/// file that holds `first`. `body` gets the file, and a test of whether this process still runs.
pub(super) fn spawn(
    first: &Notice,
    body: impl FnOnce(&File, &dyn Fn() -> bool),
) -> io::Result<String> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let file = File::from(memfd_create(slot_file::NAME, flags)?);
    // To touch a mapped file beyond its end would kill the trainer.
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
    first.write(&file)?;
    let (command, descriptor) = (Pid::this(), file.as_raw_fd());
    let (mut from_follower, mut to_command) = io::pipe()?;

    let stays = adopts_orphans();
    // Unlike a forked child, this one sends no signal when it ends, and a plain `wait` ignores it.
    // SAFETY: with no flags it is a fork. With one thread, the child is a whole copy of the process.
    let go_between = Errno::result(unsafe {
        libc::syscall(libc::SYS_clone, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize)
    } as libc::pid_t)?;
    if go_between == 0 {
        signals::survive_all();
        let _ = prctl::set_child_subreaper(stays);
        // SAFETY: there is still one thread.
        if detach(&[descriptor, to_command.as_raw_fd()]).is_ok() && unsafe { libc::fork() } == 0 {
            // /proc may belong to another PID namespace than this process.
            let told = std::fs::read_link("/proc/self")
                .and_then(|pid| write!(to_command, "/proc/{}/fd/{descriptor}", pid.display()));
            drop(to_command);
            if told.is_ok() {
                let alive = || signal::kill(command, None).is_ok();
                // Unwinding would go on to run the command a second time.
                let _ = std::panic::catch_unwind(AssertUnwindSafe(|| body(&file, &alive)));
            }
        } else if stays {
            drop(to_command);
            while wait::wait() != Err(Errno::ECHILD) {}
        }
        // SAFETY: `_exit` may be called at any time; it runs none of the parent's destructors.
        unsafe { libc::_exit(0) }
    }
    drop(to_command);
    if !stays {
        let _ = wait::waitpid(Pid::from_raw(go_between), Some(WaitPidFlag::__WCLONE));
    }
    let mut path = String::new();
    from_follower.read_to_string(&mut path)?;
    if path.is_empty() { Err(io::Error::other("it did not start")) } else { Ok(path) }
}

/// Whether an orphan would become this process's own child, as in a container's first process.
fn adopts_orphans() -> bool {
    std::process::id() == 1 || prctl::get_child_subreaper() == Ok(true)
}

/// Lets go of every descriptor but `kept`.
fn detach(kept: &[libc::c_int]) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let numbers = std::fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for descriptor in
        numbers.collect::<Vec<libc::c_int>>().into_iter().filter(|number| !kept.contains(number))
    {
        // SAFETY: the number stays open, on /dev/null, for any owner that it has.
        unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
    }
    Ok(())
}
