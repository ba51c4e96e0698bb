"""Lightning's own handler for a time limit is all that a move needs."""

from cluster import ROOT, wait_for
from full import MOVING, SHAPE, TAG, fill
from pytorch import BIN

PYTHON = f"export GLOO_SOCKET_IFNAME=eth0 OMP_NUM_THREADS=1\nsrun stagger run {BIN}/python"
MOVABLE = f"--comment='{TAG} stagger:movable' --requeue --signal=USR1@90 --open-mode=append"
# It gets one signal while it steps, and one while it does not.
SIGNALS_ITSELF = """
import os, signal, time, torch
store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
optimizer, handled = torch.optim.SGD([torch.zeros(1)]), []
signal.signal(signal.SIGUSR1, lambda *_: handled.append(step))
for step in range(1, 6):
    optimizer.step()
    if step in (2, 5):
        os.kill(os.getpid(), signal.SIGUSR1)
    time.sleep(1.1)
step = "stalled"
while len(handled) < 2:
    time.sleep(0.1)
print("handled at", *handled)
"""


def test_a_lightning_job_resumes_on_the_planned_nodes_with_no_step_lost(cluster):
    on_c = fill(cluster, MOVING, minutes=900)
    script = f"{PYTHON} {ROOT}/tests/cluster/lightning_train.py"
    job = cluster.start(f"{SHAPE} --ntasks-per-node=1 {MOVABLE}", script)
    first, notes = cluster.field(job, "NodeList"), cluster.folder / f"jobs/steps-{job}"
    wait_for("the first step", notes.exists, 240)

    cluster.cancel(on_c)
    cluster.output(job, seconds=300)
    steps = [line.split() for line in notes.read_text().splitlines()]
    before, after = ([int(step) for step, at in steps if at == on] for on in (first, "c[1-3]"))
    assert before == list(range(1, len(before) + 1))
    # The first run goes on from its checkpoint until Slurm ends it.
    assert 1 < after[0] <= before[-1] + 1
    assert after == list(range(after[0], after[0] + 5))
    assert cluster.itinerary(job)["moved"]["count"] == 1


def test_only_a_movable_jobs_handler_waits_for_a_step_and_not_for_good(cluster):
    (cluster.folder / "jobs/signals_itself.py").write_text(SIGNALS_ITSELF)
    script = f"{PYTHON} signals_itself.py"
    jobs = [cluster.submit(f"-n1 {it}", script) for it in (MOVABLE, f"--comment={TAG}")]
    assert "handled at 4 stalled" in cluster.output(jobs[0], seconds=300)
    assert "handled at 2 5" in cluster.output(jobs[1], seconds=300)
