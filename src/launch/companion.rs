//! A process that lives beside the command.
//!
//! The command cannot wait for it, as one that waits for all its children would, and it holds none
//! of the command's streams. The slot file lives in its memory, so that nothing is left behind
//! however the step ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::panic::AssertUnwindSafe;

use stagger_gate::{Notice, slot_file};

use super::signals;

/// Starts a companion of this process, which must have one thread, and returns the path of a slot
/// file that holds `first`. `body` gets the file, and a test of whether this process still runs.
pub(super) fn spawn(
    first: &Notice,
    body: impl FnOnce(&File, &dyn Fn() -> bool),
) -> io::Result<String> {
    // SAFETY: the name is a C string.
    let descriptor =
        checked(unsafe { libc::memfd_create(slot_file::NAME.as_ptr(), libc::MFD_CLOEXEC) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    first.write(&file)?;
    let command = std::process::id();
    let (mut from_follower, mut to_command) = io::pipe()?;

    let stays = adopts_orphans();
    // Unlike a forked child, this one sends no signal when it ends, and a plain `wait` ignores it.
    // SAFETY: with no flags it is a fork. With one thread, the child is a whole copy of the process.
    let go_between = checked(unsafe {
        libc::syscall(libc::SYS_clone, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize)
    } as libc::pid_t)?;
    if go_between == 0 {
        signals::survive_all();
        // SAFETY: it only makes this process the one that its descendants' orphans go to.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, libc::c_ulong::from(stays)) };
        // SAFETY: there is still one thread.
        if detach(&[descriptor, to_command.as_raw_fd()]).is_ok() && unsafe { libc::fork() } == 0 {
            // /proc may belong to another PID namespace than this process.
            let told = std::fs::read_link("/proc/self")
                .and_then(|pid| write!(to_command, "/proc/{}/fd/{descriptor}", pid.display()));
            drop(to_command);
            if told.is_ok() {
                // SAFETY: signal 0 only asks whether the process exists.
                let alive = || unsafe { libc::kill(command as libc::pid_t, 0) } == 0;
                // Unwinding would go on to run the command a second time.
                let _ = std::panic::catch_unwind(AssertUnwindSafe(|| body(&file, &alive)));
            }
        } else if stays {
            drop(to_command);
            // SAFETY: the status may be NULL.
            while unsafe { libc::wait(std::ptr::null_mut()) } > 0 {}
        }
        // SAFETY: `_exit` may be called at any time; it runs none of the parent's destructors.
        unsafe { libc::_exit(0) }
    }
    drop(to_command);
    if !stays {
        // SAFETY: the status may be NULL.
        unsafe { libc::waitpid(go_between, std::ptr::null_mut(), libc::__WCLONE) };
    }
    let mut path = String::new();
    from_follower.read_to_string(&mut path)?;
    if path.is_empty() { Err(io::Error::other("it did not start")) } else { Ok(path) }
}

/// Whether an orphan would become this process's own child, as in a container's first process.
fn adopts_orphans() -> bool {
    let mut subreaper: libc::c_int = 0;
    // SAFETY: it writes one int.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut subreaper) };
    std::process::id() == 1 || subreaper != 0
}

pub(super) fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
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
