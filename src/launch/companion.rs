//! A process that lives beside the command.
//!
//! The command cannot wait for it, as one that waits for all its children would, and of the
//! command's streams it holds only standard error. The slot file lives in its memory, so that nothing is left behind
//! however the step ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::panic::AssertUnwindSafe;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::wait::{self, WaitPidFlag};
use nix::sys::{prctl, signal};
use nix::unistd::Pid;
use stagger_gate::{Notice, slot_file};

use super::signals;

/// The process that a companion lives beside.
pub(super) struct Command {
    id: Pid,
    /// It is readable once the command has ended. Linux has these from 5.3.
    descriptor: Option<OwnedFd>,
}

impl Command {
    fn this() -> Self {
        // SAFETY: it takes no pointer.
        let number = unsafe { libc::syscall(libc::SYS_pidfd_open, std::process::id(), 0_usize) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        let descriptor = (number >= 0).then(|| unsafe { OwnedFd::from_raw_fd(number as RawFd) });
        Self { id: Pid::this(), descriptor }
    }

    /// What to wait on.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.descriptor.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn runs(&self) -> bool {
        match self.descriptor() {
            Some(it) => poll(&mut [PollFd::new(it, PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(1),
            None => signal::kill(self.id, None).is_ok(),
        }
    }
}

pub(super) fn slot_file(first: &Notice) -> io::Result<File> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let file = File::from(memfd_create(slot_file::NAME, flags)?);
    // To touch a mapped file beyond its end would kill the trainer.
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
    first.write(&file).map(|()| file)
}

/// Starts a companion of this process, which must have one thread, and returns the path that `file`
/// has there. Of the other descriptors, it has only `kept`. `body` gets this process, and its
/// standard error.
pub(super) fn spawn(
    file: &File,
    kept: &[RawFd],
    body: impl FnOnce(&Command, Option<File>),
) -> io::Result<String> {
    let (command, descriptor) = (Command::this(), file.as_raw_fd());
    // A parent may read that stream to its end before it waits. So only a companion that can tell a
    // command that has ended from one that runs may hold it.
    let stream = command.descriptor().and_then(|_| io::stderr().as_fd().try_clone_to_owned().ok());
    let own = command.descriptor.iter().chain(&stream).map(AsRawFd::as_raw_fd);
    let mut kept: Vec<RawFd> = own.chain(kept.iter().copied()).collect();
    let (mut from_follower, mut to_command) = io::pipe()?;

    kept.extend([descriptor, to_command.as_raw_fd()]);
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
        if detach(&kept).is_ok() && unsafe { libc::fork() } == 0 {
            // /proc may belong to another PID namespace than this process.
            let told = std::fs::read_link("/proc/self")
                .and_then(|pid| write!(to_command, "/proc/{}/fd/{descriptor}", pid.display()));
            drop(to_command);
            if told.is_ok() {
                let stream = stream.map(File::from);
                // Unwinding would go on to run the command a second time.
                let _ = std::panic::catch_unwind(AssertUnwindSafe(|| body(&command, stream)));
            }
        } else if stays {
            drop((to_command, stream));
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
fn detach(kept: &[RawFd]) -> io::Result<()> {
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
