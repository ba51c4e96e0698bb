//! `stagger run` and `stagger mimic`, with no Slurm.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::story::{Story, assert_says, stagger, stdout};

const SELF: &str = env!("CARGO_BIN_EXE_stagger");

/// `stagger run` on node n2 of job 7.
fn in_job(variables: &[(&str, &str)]) -> Command {
    let mut command = stagger();
    command.envs([("SLURM_JOB_ID", "7"), ("STAGGER_JOB_ID", "7"), ("SLURMD_NODENAME", "n2")]);
    command.envs([("SLURM_JOB_NODELIST", "n[1-4]"), ("STAGGER_NODE_ORDER", "n[1,3-4,2]")]);
    command.envs(variables.iter().copied()).arg("run");
    command
}

fn echo(command: &mut Command, text: &str) -> String {
    stdout(command.args(["/bin/sh", "-c", &format!("echo {text}")])).trim().into()
}

#[test]
fn arguments_streams_and_status_pass_through() {
    let script = r#"read -r line; printf '%s|' "$line" "$@"; echo oops >&2; exit 42"#;
    let mut command = in_job(&[("SLURMD_NODENAME", "n1"), ("STAGGER_NODE_ORDER", "n[1-4]")]);
    command.args(["/bin/sh", "-c", script, "sh", "--help", "", "a b", "--"]);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"in\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(42));
    assert_eq!((&*output.stdout, &*output.stderr), (&b"in|--help||a b|--|"[..], &b"oops\n"[..]));
}

#[test]
fn a_signal_ends_it_as_it_would_the_command() {
    for (name, number) in
        [("TERM", libc::SIGTERM), ("USR1", libc::SIGUSR1), ("PIPE", libc::SIGPIPE)]
    {
        let mut command = in_job(&[("SLURMD_NODENAME", "n1")]);
        let status = command.args(["--", "/bin/sh", "-c", &format!("kill -{name} $$")]).status();
        assert_eq!(status.unwrap().signal(), Some(number));
    }
}

#[test]
fn a_missing_command_is_status_127() {
    let output = stagger().args(["run", "no-such-program"]).output().unwrap();
    assert_eq!(output.status.code(), Some(127));
    assert_says(String::from_utf8_lossy(&output.stderr), &["no-such-program"]);
}

#[test]
fn the_node_rank_is_the_place_in_the_order_and_dense_in_a_step() {
    assert_eq!(echo(&mut in_job(&[]), "$STAGGER_NODE_RANK"), "3");
    assert_eq!(echo(&mut in_job(&[("SLURM_STEP_NODELIST", "n[2-3]")]), "$STAGGER_NODE_RANK"), "1");
    assert_eq!(echo(stagger().arg("run"), "[$STAGGER_NODE_RANK]"), "[]");
}

#[test]
fn another_jobs_variables_are_ignored() {
    let mut stale = in_job(&[("STAGGER_JOB_ID", "6"), ("STAGGER_PERIOD_MS", "200")]);
    assert_eq!(echo(&mut stale, "$STAGGER_NODE_RANK [$STAGGER_PERIOD_MS]"), "1 []");
}

#[test]
fn the_host_file_lists_tasks_in_rank_order() {
    let listed = stdout(in_job(&[("SLURM_NTASKS_PER_NODE", "2")]).args([SELF, "hostfile"]));
    assert_eq!(listed, "n1\nn1\nn3\nn3\nn4\nn4\nn2\nn2\n");
}

/// Three ranks on loopback, of which the first runs under these variables.
fn mimic(port: &str, pattern: &str, variables: &[(&str, &str)]) -> serde_json::Value {
    let mut story = Story::leaves(1, 1).model("m", 60, 4).set(&format!("pattern = '{pattern}'"));
    story.settings = story.settings.replace("50", "0.1");
    let folder = story.folder();
    let rank = |mut command: Command, rank: &str| {
        command.args([
            "mimic",
            "--model=m",
            "--iterations=8",
            "--seed=1",
            "--json",
            "--port",
            port,
        ]);
        command.args(["--hosts=127.0.0.1,127.0.0.1,127.0.0.1", "--rank", rank, "--config"]);
        command.arg(folder.path("stagger.toml"));
        command
    };
    let others = ["1", "2"].map(|number| rank(stagger(), number).spawn().unwrap());
    let mut leader = in_job(&[&[("SLURMD_NODENAME", "n1")], variables].concat());
    leader.arg(SELF);
    let report = stdout(&mut rank(leader, "0"));
    assert!(others.into_iter().all(|mut child| child.wait().unwrap().success()));
    serde_json::from_str(&report).unwrap()
}

#[test]
fn a_slot_that_fits_holds_the_job() {
    let report = mimic("23100", "ring", &[("STAGGER_PERIOD_MS", "68"), ("STAGGER_SHIFT_MS", "5")]);
    assert_eq!(report["slot"]["period_ms"], 68);
    assert!(report["waited_ms"].as_f64().unwrap() > 0.0);
}

#[test]
fn with_a_lapsed_broken_or_unfit_slot_the_job_runs_free_in_any_pattern() {
    let lapsed = [("STAGGER_PERIOD_MS", "68"), ("STAGGER_UNTIL_MS", "1000")];
    for (pattern, variables) in [
        ("ring", &lapsed[..]),
        ("all-to-all", &[("STAGGER_PERIOD_MS", "0")]),
        ("parameter-server", &[("STAGGER_PERIOD_MS", "40")]),
        ("tree", &[("STAGGER_PERIOD_MS", "500")]),
    ] {
        let report = mimic("23200", pattern, variables);
        assert!(report["slot"].is_null() && report["waited_ms"] == 0.0, "{pattern}");
    }
}

#[test]
fn ranks_are_renumbered_on_every_node_or_on_none() {
    let step = [
        ("SLURM_STEP_NODELIST", "n[1-4]"),
        ("SLURM_STEP_TASKS_PER_NODE", "2(x4)"),
        ("SLURM_LOCALID", "1"),
        ("SLURM_NODEID", "1"),
        ("SLURM_PROCID", "3"),
        ("RANK", "3"),
    ];
    let ranks = |change: &[(&str, &str)]| {
        echo(&mut in_job(&[&step, change].concat()), "$SLURM_NODEID $SLURM_PROCID $RANK")
    };
    assert_eq!(ranks(&[]), "3 7 7");
    assert_eq!(ranks(&[("SLURM_STEP_TASKS_PER_NODE", "2(x3),1")]), "3 6 6");
    assert_eq!(ranks(&[("SLURM_DISTRIBUTION", "cyclic"), ("SLURM_LOCALID", "0")]), "3 3 3");
    for uneven in [
        ("SLURM_DISTRIBUTION", "plane"),
        ("SLURM_STEP_NODELIST", "n[2-4]"),
        ("STAGGER_NODE_ORDER", "n[1,3,2]"),
    ] {
        assert_eq!(ranks(&[uneven]), "1 3 3", "{uneven:?}");
    }
    assert_eq!(echo(in_job(&step).arg("--keep-ranks"), "$SLURM_PROCID"), "3");
}

#[test]
fn the_leader_says_in_one_line_why_the_planned_order_is_not_applied() {
    let step = [
        ("SLURMD_NODENAME", "n1"),
        ("SLURM_STEP_NODELIST", "n[1-4]"),
        ("SLURM_STEP_TASKS_PER_NODE", "2(x4)"),
        ("SLURM_LOCALID", "0"),
    ];
    let said = |change: &[(&str, &str)], flag: &str| {
        let output = in_job(&[&step, change].concat()).args([flag, "/bin/true"]).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    for (change, flag, why) in [
        (("SLURM_LOCALID", "0"), "--keep-ranks", "--keep-ranks"),
        (("SLURM_DISTRIBUTION", "plane=2"), "--", "neither in blocks nor dealt evenly"),
        (("SLURM_STEP_NODELIST", ""), "--", "put it after srun"),
        (("SLURM_STEP_NODELIST", "n1,n1,n2,n2,n3,n3"), "--", "host file"),
        (("SLURM_STEP_NODELIST", "n2,n1,n3"), "--", "first node"),
        (("STAGGER_NODE_ORDER", "n[1,3,2]"), "--", "does not cover"),
    ] {
        let line = said(&[change], flag);
        assert_says(&line, &["Slurm's order, not the planned one", why]);
        assert_eq!(line.lines().count(), 1);
        assert_eq!(said(&[change, ("SLURMD_NODENAME", "n3")], flag), "");
        assert_eq!(said(&[change, ("STAGGER_NODE_ORDER", "")], flag), "");
    }
    assert!(said(&[], "--").ends_with("ranks: n2 2-3 -> 6-7; n3 4-5 -> 2-3; n4 6-7 -> 4-5\n"));
    let dealt = said(&[("SLURM_DISTRIBUTION", "cyclic")], "--");
    assert!(dealt.ends_with("ranks: n2 1,5 -> 3,7; n3 2,6 -> 1,5; n4 3,7 -> 2,6\n"), "{dealt}");
    assert_eq!(said(&[("STAGGER_NODE_ORDER", "n[1-4]")], "--keep-ranks"), "");
    assert_eq!(said(&[("SLURM_STEP_NODELIST", "n1,n1,n3,n3,n4,n4,n2,n2")], "--"), "");
}

#[test]
fn a_traffic_class_reaches_nccl() {
    assert_eq!(
        echo(&mut in_job(&[("STAGGER_IB_TC", "106")]), "$NCCL_IB_TC [$NCCL_IB_SL]"),
        "106 []"
    );
}
