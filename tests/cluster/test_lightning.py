"""Lightning's own handler for a time limit is all that a move needs."""

from cluster import ROOT, wait_for
from full import MOVING, SHAPE, TAG, fill
from pytorch import BIN

SCRIPT = (
    "export GLOO_SOCKET_IFNAME=eth0 OMP_NUM_THREADS=1\n"
    f"srun stagger run {BIN}/python {ROOT}/tests/cluster/lightning_train.py"
)


def test_a_lightning_job_resumes_on_the_planned_nodes_with_no_step_lost(cluster):
    on_c = fill(cluster, MOVING, minutes=900)
    options = f"{SHAPE} --ntasks-per-node=1 --requeue --signal=USR1@90 --open-mode=append"
    job = cluster.start(f"{options} --comment='{TAG} stagger:movable'", SCRIPT)
    first, folder = cluster.field(job, "NodeList"), cluster.folder / "jobs"
    wait_for("the stall", lambda: len(list(folder.glob(f"stalled-{job}-*"))) == 3, 240)

    cluster.cancel(on_c)
    cluster.output(job, seconds=300)
    steps = [line.split() for line in (folder / f"steps-{job}").read_text().splitlines()]
    assert steps == [[str(step), first if step <= 12 else "c[1-3]"] for step in range(1, 31)]
    assert cluster.itinerary(job)["moved"]["count"] == 1
