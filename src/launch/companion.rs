//! A process that lives beside the command.
//!
//! It is no child of the command, which may wait for all its children, and it holds none of the
//! command's streams. The slot file lives in its memory, so that nothing is left behind however
//! the step ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::panic::AssertUnwindSafe;

use super::slot_file::Notice;

/// Starts a companion of this process, which must have one thread, and returns the path of a slot
/// file that holds `first`. `body` gets the file, and a test of whether this process still runs.
pub(super) fn spawn(
    first: &Notice,
    body: impl FnOnce(&File, &dyn Fn() -> bool),
) -> io::Result<String> {
    // SAFETY: the name is a C string.
    let descriptor =
        checked(unsafe { libc::memfd_create(c"stagger-slot".as_ptr(), libc::MFD_CLOEXEC) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    first.write(&file)?;
    let command = std::process::id();
    let (mut from_follower, mut to_command) = io::pipe()?;

    // SAFETY: with one thread, the child is a whole copy of the process and may do anything.
    let go_between = checked(unsafe { libc::fork() })?;
    if go_between == 0 {
        // SAFETY: as above.
        if unsafe { libc::fork() } == 0 && detach(&[descriptor, to_command.as_raw_fd()]).is_ok() {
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
        }
        // SAFETY: `_exit` may be called at any time; it runs none of the parent's destructors.
        unsafe { libc::_exit(0) }
    }
    drop(to_command);
    // SAFETY: the status may be NULL.
    unsafe { libc::waitpid(go_between, std::ptr::null_mut(), 0) };
    let mut path = String::new();
    from_follower.read_to_string(&mut path)?;
    if path.is_empty() { Err(io::Error::other("it did not start")) } else { Ok(path) }
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Lets go of every descriptor but `kept`, and of the signals that Slurm sends to a whole step.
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
    let ignored = [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGUSR1,
        libc::SIGUSR2,
        libc::SIGALRM,
        libc::SIGXCPU,
    ];
    for signal in ignored {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    Ok(())
}
