"""The form for production: sched/backfill under its own name."""

import pytest

from cluster import wait_for

TAG = "--exclusive --comment=model:half"


@pytest.fixture
def form():
    return "overlay"


def test_each_component_of_a_heterogeneous_job_has_its_own_slot_or_none(cluster):
    cluster.start(f"{TAG} -w c1,d1")
    notice = "[ -z $STAGGER_SLOT_FILE ] || head -c 512 $STAGGER_SLOT_FILE"
    show = f"stagger run sh -c 'sleep 2; {notice}; echo'"
    script = f"srun --het-group=0 {show}; srun --het-group=1 {show}"
    job = cluster.submit(f"{TAG} -w a1,b1 : {TAG} -w c2,d2", script)
    output = cluster.folder / f"jobs/slurm-{job}.out"
    wait_for("both", lambda: output.exists() and output.read_text().count("lease") == 2)
    alone, paced = (line for line in output.read_text().splitlines() if line.startswith("{"))
    assert alone.startswith(f'{{"job":{job},"lease":null')
    assert paced.startswith(f'{{"job":{job + 1},"lease":{{"period_ms":2')


def test_an_overlay_for_another_version_leaves_stock_scheduling(cluster):
    running = cluster.start(f"{TAG} -N2")
    plugins = f"{cluster.faulty}/version/stagger/backfill:{cluster.stock_plugins}"
    cluster.restart("stock", site=f"PluginDir={plugins}\n")
    assert "Incompatible Slurm plugin" in cluster.log()
    assert cluster.output(cluster.start(f"{TAG} -N2", "echo [$STAGGER_JOB_ID]")) == "[]\n"
    assert cluster.field(running, "State") == "RUNNING"
    assert not cluster.stagger_log()


def test_each_component_reports_through_its_own_comment(cluster):
    mimic = "stagger run stagger mimic --iterations=900"
    script = f"srun --het-group=0 {mimic} --model=half & srun --het-group=1 {mimic} --model=third"
    job = cluster.submit(f"{TAG} -w a1,b1 : --exclusive --comment=model:third -w c1,d1", script)

    def comments():
        listed = cluster.run(f"squeue -h -j {job} -S i -o %k").splitlines()
        return listed if sum("stagger:report1" in line for line in listed) >= 2 else None

    found = [line.split(',"profile"')[0] for line in wait_for("both reports", comments)]
    assert found == [
        f'model:half stagger:report1:{{"job":{job}',
        f'model:third stagger:report1:{{"job":{job + 1}',
    ]
