"""`stagger run` inside real jobs."""

import json

import pytest

from cluster import wait_for

TAG = "--exclusive --comment=model:half"
MIMIC = "srun stagger run stagger mimic --model=half"


def printed(cluster, job, text):
    path = cluster.folder / f"jobs/slurm-{job}.out"
    return wait_for(text, lambda: path.exists() and text in path.read_text())


def test_signals_and_the_exit_status_pass_through(cluster):
    traps = 'trap "echo got USR1" USR1; trap "exit 7" TERM; echo ready; while :; do sleep 0.1; done'
    job = cluster.start(f"{TAG} -N1", f"srun stagger run bash -c '{traps}'; echo status $?")
    printed(cluster, job, "ready")
    cluster.run(f"scancel --signal=USR1 {job}.0")
    printed(cluster, job, "got USR1")
    cluster.run(f"scancel --signal=TERM {job}.0")
    assert cluster.output(job).endswith("status 7\n")


def test_a_signal_before_the_time_limit_arrives(cluster):
    traps = 'trap "echo got USR1; exit" USR1; while :; do sleep 0.1; done'
    options = f"{TAG} -N1 --time=2 --signal=USR1@115"
    assert "got USR1" in cluster.output(
        cluster.start(options, f"srun stagger run bash -c '{traps}'")
    )


def test_with_no_variables_exported_the_slot_is_fetched(cluster, pytestconfig):
    # For NONE, slurmd 24.11 makes namespaces, and dies in a container that forbids them.
    export = "NIL" if pytestconfig.option.compose else "NONE"
    cluster.start(f"{TAG} -w a1,b1")
    stagger, conf = cluster.run("command -v stagger"), f"{cluster.folder}/etc/slurm.conf"
    watch = "until head -c 512 $STAGGER_SLOT_FILE | grep period_ms; do sleep 0.1; done"
    slurm = cluster.run("dirname $(command -v srun)")
    variables = f"PATH={slurm}:/usr/bin SLURM_CONF={conf}"
    step = f"{slurm}/srun -N1 /usr/bin/env {variables} {stagger} run sh -c '{watch}'"
    job = cluster.start(f"{TAG} --export={export} -w a2,b2", f"SLURM_CONF={conf} {step}")
    assert json.loads(cluster.output(job).splitlines()[0])["job"] == job


def test_a_child_job_does_not_inherit_a_slot(cluster):
    cluster.start(f"{TAG} -w a1,b1")
    show = "stagger run sh -c 'echo [\\$STAGGER_PERIOD_MS]'"
    script = f'echo $STAGGER_PERIOD_MS; sbatch --parsable -N1 -w c1 --wrap "{show}"'
    period, child = cluster.output(cluster.start(f"{TAG} -w a2,b2", script)).split()
    assert int(period) > 200
    assert cluster.output(int(child)) == "[]\n"


def test_the_host_file_puts_tasks_in_rank_order(cluster):
    script = (
        "export STAGGER_NODE_ORDER=a1,b1,a2; stagger hostfile > hosts-$SLURM_JOB_ID\n"
        "SLURM_HOSTFILE=hosts-$SLURM_JOB_ID srun -n3 --distribution=arbitrary -l hostname | sort"
    )
    job = cluster.start(f"{TAG} -w a1,a2,b1", script)
    assert cluster.output(job).split()[1::2] == ["a1", "b1", "a2"]


def test_a_step_with_no_order_and_no_gate_says_why_in_a_line_each(cluster):
    step = "srun -n6 -m plane=2 stagger run true"
    job = cluster.start(f"{TAG} -w a1,a2,b1", f"STAGGER_NODE_ORDER=a1,b1,a2 {step}")
    order, gate = cluster.output(job).splitlines()
    assert "keeps Slurm's order" in order
    assert "srun -m block" in order
    assert "ended with no gate" in gate


def test_mimic_finds_its_tag_in_observe_mode(cluster):
    cluster.write("stagger.toml", 'mode = "observe"\n' + cluster.layout.stagger_toml())
    cluster.restart("sched")
    mimic = "srun stagger run stagger mimic --warmup=0 --iterations=3 --json"
    job = cluster.start(f"{TAG} -N4", f'echo "[$STAGGER_MODEL]"; {mimic}')
    lines = cluster.output(job).splitlines()
    given, report = (line for line in lines if not line.startswith("stagger: "))
    assert given == "[]"
    assert json.loads(report)["mean_ms"] > 100


def test_model_auto_measures_itself_and_is_then_paced(cluster):
    options = "--exclusive --comment=model:auto"
    jobs = [cluster.start(f"{options} -w a1,b1", f"{MIMIC} --iterations=900")]
    assert cluster.token(jobs[0])["reason"] == "unmeasured"
    wait_for("a report", lambda: cluster.token(jobs[0])["reason"] == "alone")
    report = json.loads(cluster.field(jobs[0], "Comment").split("stagger:report1:")[1])
    assert report["profile"]["bursts"][0]["start_ms"] < report["profile"]["period_ms"] / 2
    jobs.append(cluster.start(f"{options} -w a2,b2", f"{MIMIC} --iterations=900"))
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs), seconds=150)


@pytest.mark.parametrize("comment", ["ProjectA model:half", '{"stagger": "model:half", "x": 1}'])
def test_another_tools_comment_stays_intact(cluster, comment):
    job = cluster.start(f"--exclusive --comment='{comment}' -N2", f"{MIMIC} --iterations=900")
    if cluster.release < "23.02":
        printed(cluster, job, "this job is not re-planned")
    else:
        wait_for("the report", lambda: "Extra=stagger:" in cluster.run(f"scontrol show job {job}"))
    assert cluster.field(job, "Comment") == comment


def test_a_job_that_never_confirms_its_slot_is_planned_as_unpaced(cluster):
    usual = cluster.layout.stagger_toml()
    cluster.write("stagger.toml", usual.replace("[controller]", "[controller]\nconfirm_s = 3"))
    cluster.reconfigure()
    jobs = [cluster.start(f"{TAG} -w a{number},b{number}") for number in (1, 2)]
    assert cluster.slot(jobs[1])
    wait_for("the slots to go", lambda: not any(cluster.slot(job) for job in jobs))
    assert "unconfirmed" in [cluster.token(job)["reason"] for job in jobs]


def test_profile_record_finds_the_period(cluster):
    record = "stagger profile record --json stagger mimic --model=half --iterations=25"
    output = cluster.output(cluster.start("--exclusive -w a1,b1", f"srun {record} 2>/dev/null"))
    for profile in map(json.loads, output.splitlines()):
        sending_ms = sum(burst["length_ms"] for burst in profile["bursts"])
        assert 0.25 < sending_ms / profile["period_ms"] < 0.75
    assert output.count("period_ms") == 2
