//! The process that follows a job's slot while the command runs.
//!
//! It is no child of the command, which may wait for all its children, and it holds none of the
//! command's streams. The slot file lives in its memory, so that nothing is left behind however
//! the step ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::{Duration, Instant};

use super::gate::Notice;
use crate::slurm::queue;

const WATCH_EVERY: Duration = Duration::from_millis(200);
/// A job with no token may still be tagged later, but hardly ever is.
const POLL_UNTAGGED: Duration = Duration::from_secs(300);

/// Starts the follower of this process, which must have one thread. Returns the slot file's path.
pub(super) fn spawn(first: &Notice, poll: Duration) -> io::Result<String> {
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
                follow(command, &file, first.job, poll);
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

fn follow(command: u32, file: &File, job: u32, mut poll: Duration) {
    let mut next_poll = Instant::now();
    // SAFETY: signal 0 only asks whether the process exists.
    while unsafe { libc::kill(command as libc::pid_t, 0) } == 0 {
        if Instant::now() >= next_poll {
            // While the controller does not answer, the last lease runs its course.
            if let Ok(mut found) = queue::running(Some(job)) {
                let token = found.pop().map(|found| found.token);
                poll = token.as_ref().map_or(POLL_UNTAGGED.min(2 * poll), |token| {
                    Duration::from_secs(token.poll_s.max(1).into())
                });
                let _ = Notice { job, lease: token.and_then(|token| token.lease) }.write(file);
            }
            // Jitter keeps the jobs that started together from asking together.
            next_poll = Instant::now() + poll.mul_f64(0.75 + 0.5 * fastrand::f64());
        }
        std::thread::sleep(WATCH_EVERY);
    }
}
