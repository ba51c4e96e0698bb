//! What signals do to the command, and to the processes beside it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::c_int;

/// Those that a process raises by its own fault, and the one that it needs to wait for children.
const LEFT_ALONE: [c_int; 7] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGCHLD,
];

/// Lets this process live through whatever Slurm sends to a whole step. It catches the signals
/// rather than ignoring or blocking them, since the programs that it starts would inherit that.
pub(super) fn survive_all() {
    extern "C" fn nothing(_: c_int) {}
    for signal in (1..=libc::SIGRTMAX()).filter(|signal| !LEFT_ALONE.contains(signal)) {
        catch(signal, nothing);
    }
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let _ = nix::sys::signal::SigSet::empty().thread_set_mask();
}

/// Makes `signal` kill this process and the rest of its group.
pub(super) fn end_group_on(signal: c_int) {
    extern "C" fn end_group(_: c_int) {
        // SAFETY: it has no preconditions, and a handler may call it.
        unsafe { libc::kill(0, libc::SIGKILL) };
    }
    catch(signal, end_group);
}

fn catch(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: both handlers in this file may run at any moment. Interrupted calls are restarted.
    unsafe { libc::signal(signal, handler as libc::sighandler_t) };
}

/// Rust gives every command the default for SIGPIPE, and leaves the other signals as they are.
pub(super) fn ignore_sigpipe_in(command: &mut Command) {
    // SAFETY: `signal` may be called between a fork and an exec, and no handler is installed.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            Ok(())
        })
    };
}
