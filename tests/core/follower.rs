//! The processes that `stagger run` leaves beside a command, with a script in place of squeue.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::story::{Folder, assert_says, stagger, stdout};

/// It notes its own id and its child's, and never answers.
const HANGS: &str = "sleep 600 & echo $$ $! >> \"$TMPDIR/ids\"; wait";

fn with_squeue(script: &str) -> Folder {
    let folder = Folder::with(&[("squeue", &format!("#!/bin/sh\n{script}\n"))]);
    std::fs::set_permissions(folder.path("squeue"), PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

/// `stagger run` as the leader of job 7.
fn leader(folder: &Folder) -> Command {
    let path = format!("{}:{}", folder.path("").display(), std::env::var("PATH").unwrap());
    let mut command = stagger();
    command.envs([("SLURM_JOB_ID", "7"), ("STAGGER_JOB_ID", "7"), ("STAGGER_POLL_S", "1")]);
    command.env("PATH", path).env("TMPDIR", folder.path("")).arg("run");
    command
}

/// A job that runs until its input is closed.
fn idle_job(command: &mut Command) -> Child {
    command.arg("cat").stdin(Stdio::piped()).spawn().unwrap()
}

#[track_caller]
fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(Instant::now() < deadline, "it did not happen");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The processes of the squeue that was started `nth`.
fn squeue(folder: &Folder, nth: usize) -> Vec<String> {
    eventually(|| {
        let ids = std::fs::read_to_string(folder.path("ids")).ok()?;
        Some(ids.lines().nth(nth)?.split(' ').map(String::from).collect())
    })
}

fn status(id: &str) -> String {
    std::fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default()
}

fn all_end(ids: &[String]) {
    let ended = |id: &String| status(id).is_empty() || status(id).contains("State:\tZ");
    eventually(|| ids.iter().all(ended).then_some(()));
}

/// Starts the command as a parent does that ignores and blocks signals.
fn with_odd_signals(command: &mut Command) -> &mut Command {
    // SAFETY: these calls are allowed between a fork and an exec.
    unsafe {
        command.pre_exec(|| {
            let mut blocked: libc::sigset_t = std::mem::zeroed();
            for signal in [libc::SIGPIPE, libc::SIGTERM, libc::SIGSEGV, libc::SIGCHLD] {
                libc::signal(signal, libc::SIG_IGN);
                libc::sigaddset(&raw mut blocked, signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &raw const blocked, std::ptr::null_mut());
            Ok(())
        })
    }
}

#[test]
fn ignored_blocked_and_pending_signals_are_as_without_it() {
    let folder = with_squeue("");
    let show = ["sed", "-nE", "/^(SigIgn|SigBlk|SigPnd|ShdPnd)/p", "/proc/self/status"];
    let direct = stdout(with_odd_signals(Command::new(show[0]).args(&show[1..])));
    assert_says(&direct, &["SigBlk:\t0000000000015400"]);
    assert_eq!(stdout(with_odd_signals(leader(&folder).args(show))), direct);
}

#[test]
fn squeue_ends_on_term_whatever_the_job_ignores_and_is_asked_again() {
    let folder = with_squeue("echo $$ >> \"$TMPDIR/ids\"; exec sleep 600");
    let mut job = idle_job(with_odd_signals(&mut leader(&folder)));
    let first = squeue(&folder, 0);
    for mask in ["SigIgn:\t", "SigBlk:\t"] {
        let bits = u64::from_str_radix(&status(&first[0]).split_once(mask).unwrap().1[..16], 16);
        assert_eq!(bits.unwrap() & 1 << (libc::SIGTERM - 1), 0, "{mask}");
    }
    // SAFETY: the process is this test's.
    unsafe { libc::kill(first[0].parse().unwrap(), libc::SIGTERM) };
    all_end(&first);
    assert_ne!(squeue(&folder, 1), first);
    job.wait().unwrap();
}

#[test]
fn an_squeue_that_hangs_is_ended_and_asked_again() {
    let folder = with_squeue(&format!("trap '' TERM; {HANGS}"));
    let mut job = idle_job(&mut leader(&folder));
    let first = squeue(&folder, 0);
    all_end(&first);
    assert_ne!(squeue(&folder, 1), first);
    job.wait().unwrap();
}

#[test]
fn an_squeue_that_hangs_ends_with_the_job_however_that_ends() {
    for kill_group in [false, true] {
        let folder = with_squeue(&format!("trap '' TERM ALRM; {HANGS}"));
        let mut job = idle_job(leader(&folder).env("STAGGER_POLL_S", "20").process_group(0));
        let (ids, began) = (squeue(&folder, 0), Instant::now());
        if kill_group {
            // SAFETY: the group is this test's.
            unsafe { libc::kill(-(job.id() as i32), libc::SIGKILL) };
        }
        job.wait().unwrap();
        all_end(&ids);
        assert!(began.elapsed() < Duration::from_secs(50), "only its time limit ended it");
    }
}

#[test]
fn a_command_that_adopts_orphans_has_no_child_to_wait_for() {
    let folder = with_squeue(HANGS);
    let code = "import os\n\
        print(open(os.environ['STAGGER_SLOT_FILE'], errors='ignore').read(8))\n\
        try: os.waitpid(-1, os.WNOHANG)\n\
        except ChildProcessError: print('no children')";
    let mut command = leader(&folder);
    // It gets orphans as the first process of a container does, and needs no privilege for it.
    // SAFETY: the call is allowed between a fork and an exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1_usize);
            Ok(())
        })
    };
    assert_eq!(stdout(command.args(["python3", "-c", code])), "{\"job\":7\nno children\n");
}

#[test]
fn a_period_out_of_bounds_in_a_token_is_left_out_and_the_next_is_followed() {
    let lease = r#""period_ms":'$period',"shift_ms":0,"gate_ms":0,"early_ms":9,"late_ms":9,"until_ms":99999999999999"#;
    let rest = r#""poll_s":1,"reason":"paced","predicted_ms":1,"unpaced_ms":1"#;
    let folder = with_squeue(&format!(
        "read period < \"$TMPDIR/period\" || exit\n\
         echo 'stagger:v1:{{\"job\":7,\"model\":\"m\",\"lease\":{{{lease}}},{rest}}}'"
    ));
    let code = "import os, stagger, sys, time\n\
        for period, sign in (sys.argv[1], 'an hour'), (50, '\"period_ms\":50'):\n\
        \x20   with open(os.environ['TMPDIR'] + '/period', 'w') as file: print(period, file=file)\n\
        \x20   while sign not in open(os.environ['STAGGER_SLOT_FILE'], errors='ignore').read():\n\
        \x20       time.sleep(0.03)\n\
        \x20       assert stagger.gate() <= 0.0501\n\
        \x20   print(sum(stagger.gate() for _ in range(4)) > 0)";
    for period in ["0", "4000000000"] {
        std::fs::write(folder.path("period"), "").unwrap();
        let mut command = leader(&folder);
        let output =
            command.args(["timeout", "90", "python3", "-c", code, period]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.stdout, b"False\nTrue\n", "{said}");
        assert_eq!(said.matches("not between a millisecond and an hour").count(), 1, "{said}");
    }
}
