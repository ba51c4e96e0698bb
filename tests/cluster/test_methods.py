"""The other policies, the priority shim and traffic classes, on a real controller."""

import pytest

from cluster import wait_for
from layout import model

TAG = "--comment=model:half"
MULTIFACTOR = (
    "PriorityType=priority/multifactor\nPrioritySiteFactorPlugin=site_factor/stagger\n"
    "PriorityWeightPartition=1\n"
)


def test_titan_fills_used_nodes_only_where_it_may_spread(cluster):
    cluster.configure("titan")
    for node in ("c2", "c3"):
        cluster.start(f"--gres=gpu:1 -w {node}")
    kept_together = cluster.start(f"{TAG} --gpus=2")
    assert len(cluster.nodes(kept_together)) == 1
    cluster.cancel(kept_together)
    spread = cluster.start("--comment=model:half,stagger:spread --gpus=2 -n2")
    assert cluster.nodes(spread) == ["c2", "c3"]


def test_sjf_bco_sends_a_large_job_to_the_least_used_nodes(cluster):
    cluster.configure("sjf-bco")
    used = []
    for _ in range(3):
        job = cluster.start(f"{TAG} --exclusive -N3 --time=60")
        used += cluster.nodes(job)
        cluster.cancel(job)
    assert len(set(used)) == 9


def test_zone_follows_the_monitoring_and_keeps_the_last_good_data(cluster):
    folder = cluster.folder / "etc/health"
    folder.mkdir(exist_ok=True)

    def measure(best):
        rows = [f"{leaf}1,{leaf}2,{0 if leaf == best else 0.05}" for leaf in "abcd"]
        (folder / "loss.csv").write_text("\n".join(["source,destination,loss", *rows, ""]))

    def leaf_of_a_job():
        job = cluster.start(f"{TAG} --exclusive -N2")
        [leaf] = {node[0] for node in cluster.nodes(job)}
        cluster.cancel(job)
        return leaf

    measure("c")
    cluster.configure("zone", '[health]\nfolder = "health"\n')
    assert leaf_of_a_job() == "c"
    measure("d")
    wait_for("the new data", lambda: "health has changed" in cluster.log())
    (folder / "loss.csv").write_text("source,destination,loss\na1,a2,0\nb1,b")
    wait_for("a complaint", lambda: "loss.csv: line 3: 2 cells" in cluster.log())
    assert leaf_of_a_job() == "d"


@pytest.mark.parametrize("form", ["sched", "overlay"])
def test_the_priority_shim_puts_the_smaller_job_first_within_its_bound(cluster, form):
    cluster.write("stagger.toml", cluster.layout.stagger_toml("sjf-bco", "[priority]\nmax = 700\n"))
    cluster.restart(form, site=MULTIFACTOR)
    blocker = cluster.start("--exclusive -N12")
    large, small = (cluster.submit(f"--exclusive -N{nodes}") for nodes in (12, 1))
    priorities = [int(cluster.field(job, "PriorityLong")) for job in (large, small)]
    assert 50 < priorities[0] < priorities[1] <= 702
    cluster.cancel(blocker)
    wait_for("the smaller job", lambda: cluster.field(small, "State") == "RUNNING")
    assert cluster.field(large, "State") == "PENDING"


def test_jobs_that_cannot_take_turns_get_classes_and_nccl_its_variables(cluster):
    classes = "[[classes]]\ndscp = 26\nnccl_sl = 3\n[[classes]]\ndscp = 10\n"
    cluster.configure(more=model("slow", 1100, 900) + classes)
    slow = cluster.start("--exclusive --comment=model:slow -w a1,b1")
    script = "stagger run sh -c 'echo $NCCL_IB_TC $NCCL_IB_SL'; sleep 2"
    job = cluster.start(f"{TAG} --exclusive -w a2,b2", script)
    wait_for("the other's class", lambda: cluster.token(slow).get("class") == {"dscp": 10})
    printed, said = cluster.output(job).splitlines()
    assert printed == "106 3"
    assert "ended with no gate" in said
