"""`stagger ration`, from a real prolog and epilog."""

import re

import pytest

import rationing
from cluster import wait_for
from lab import lab
from layout import Layout, even_leaves, model
from rationing import NODE

RATION = "SLURM_JOB_ID=99 SLURM_JOB_UID=0 stagger ration {} --device=eth0"


@pytest.fixture(scope="module")
def node():
    with lab(Layout(even_leaves("a", 3))) as running:
        rationing.switch_on(running)
        yield running


def qdiscs(node):
    return node.run("tc qdisc show dev eth0", NODE)


def test_tasks_get_classes_shares_and_marks_until_the_last_job_ends(node):
    classes = "[[classes]]\ndscp = 26\n[[classes]]\ndscp = 10\n"
    node.configure(more=rationing.models(200, 90) + model("slow", 1100, 900) + classes)
    before = qdiscs(node)
    script = "srun stagger run stagger mimic --iterations=900"
    for name, other in (("server", "a1"), ("slow", "a3")):
        node.start(f"--comment=model:{name} -w {NODE},{other}", script)

    def one_goes_first():
        shown = node.run("tc -s class show dev eth0", NODE)
        tasks = re.findall(r"57a6:1[01] .*? rate (\d+)(\w)bit.*\n Sent (\d+)", shown)
        rates = [int(rate) / (1000 if unit == "K" else 1) for rate, unit, _ in tasks]
        return len(tasks) == 2 and all(int(task[2]) > 1e6 for task in tasks) and max(rates) > 400

    wait_for("unequal shares", one_goes_first)
    wait_for("marks", lambda: node.run("nft list ruleset", NODE).count("dscp set") == 2)
    node.clear()
    assert qdiscs(node) == before
    assert not node.run("nft list ruleset", NODE)


def test_the_queueing_is_restored_after_a_crash(node):
    before = qdiscs(node)
    node.run(RATION.format("start"), NODE)
    wait_for("the classes", lambda: "htb" in qdiscs(node))
    watcher = node.run("pgrep -f 'stagger ration [w]atch'", NODE)
    node.run(f"kill -KILL {int(watcher)}", NODE)
    wait_for("the old queueing", lambda: qdiscs(node) == before)
    node.run(RATION.format("stop"), NODE)


def test_someone_elses_qdisc_is_left_alone(node):
    before = node.run("tc qdisc show dev eth0", "a1")
    with pytest.raises(RuntimeError, match=r"has a tbf qdisc.*that stagger did not make"):
        node.run(RATION.format("start"), "a1")
    node.run(RATION.format("stop"), "a1")
    assert node.run("tc qdisc show dev eth0", "a1") == before
