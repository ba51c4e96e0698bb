"""One job, one thing that is wrong around it, and what `stagger explain` makes of that."""

import json
import random
import time
from typing import Any, NamedTuple

import trial
from cluster import Cluster, wait_for
from layout import LINK_MBIT, Layout, model, shaper, shuffled_leaves

# Slurm's order goes back and forth between the leaves.
LAYOUT = Layout(shuffled_leaves("abcd", 3), more="MinJobAge=3600\n")
BURSTS_MS = {"half": (200, 90), "third": (200, 60), "slower": (290, 130)}
# Each kind, and the cause that is right for it.
KINDS = {
    "nothing": "none",
    "loud untagged job": "shared",
    "loud tagged job": "shared",
    "slow adapter": "slow-node",
    "slow uplink": "slow-link",
    "rank order": "order",
    "slow computation": "computing",
}
SETTINGS = (
    'report_s = 2\n[prometheus]\nurl = "http://ctl:9090"\nwindow_s = 4\n'
    + model("loud", 130, 120)
    + "".join(model(f"tired{name}", ms + 80, burst) for name, (ms, burst) in BURSTS_MS.items())
)
ITERATIONS = 80
LATE_S = 7
MORE_ROUNDS = 3


class Finding(NamedTuple):
    kind: str
    # The job, the node or the link that is at fault, if any.
    culprit: str | None
    measured: dict[str, Any]
    own_ms: float
    # Of other jobs, after which a slow part was told from the rest.
    rounds: int

    def named(self) -> list[str]:
        """The jobs and nodes that are blamed at all, and the links that are called slow."""
        names = []
        for loss in self.measured["losses"]:
            names += [str(loss["job"])] if "job" in loss else []
            names += loss["at"].get("nodes", [])
            names += loss["at"].get("links", []) if loss["blame"] == "slow" else []
        return names

    def is_right(self) -> bool:
        named = self.named()
        is_first = named[:1] == ([self.culprit] if self.culprit else [])
        first = self.measured["losses"][0]["at"] if self.kind.startswith("slow ") and named else {}
        is_alone = len(first.get("nodes", []) + first.get("links", [])) <= 1
        return self.measured["cause"] == KINDS[self.kind] and is_first and is_alone


def mimic(
    cluster: Cluster, nodes: list[str], tag: str | None, options: str, run: str = "stagger run"
) -> int:
    comment = f"--comment=model:{tag}" if tag else ""
    script = f"srun {run if tag else ''} stagger mimic --warmup 0 --json {options}"
    return cluster.start(f"--exclusive {comment} -w {','.join(nodes)}", script)


def explain(cluster: Cluster, job: int) -> dict[str, Any]:
    return dict(json.loads(cluster.run(f"stagger explain {job} --json", "ctl"))["measured"] or {})


def begin_anew(cluster: Cluster, top: str = "", settings: str = SETTINGS) -> None:
    """Restarts the controller with nothing learned and nothing flagged."""
    cluster.stop_controller()
    cluster.run(f"rm -rf {cluster.folder}/state/stagger", "ctl")
    cluster.write("stagger.toml", top + cluster.layout.stagger_toml(more=settings))
    cluster.restart("sched")


def collect_every_second(cluster: Cluster, seconds: int) -> None:
    """Stands in for the timer. It ends with the lab."""
    loop = f"for _ in $(seq {seconds}); do stagger collect; sleep 1; done"
    cluster.run(f"({loop}) > /dev/null 2>&1 &", "ctl")


def throttle(cluster: Cluster, part: str, mbit: int) -> None:
    """`part` is a node, or an uplink such as a-root."""
    leaf, is_uplink, _ = part.partition("-")
    for device in (f"up-{leaf}", f"down-{leaf}") if is_uplink else ("eth0",):
        change = f"tc qdisc change dev {device} root {shaper(mbit)}"
        cluster.run(change, "switches" if is_uplink else part)


def other_jobs(cluster: Cluster, draw: random.Random) -> None:
    """The cluster goes on: short jobs fill it, in pairs of nodes that are drawn blindly."""
    nodes = draw.sample(cluster.layout.nodes, len(cluster.layout.nodes))
    pairs = [nodes[at : at + 2] for at in range(0, len(nodes), 2)]
    trial.collect(cluster, [mimic(cluster, pair, "third", "--iterations 35") for pair in pairs])
    time.sleep(2)


def play(cluster: Cluster, kind: str, seed: int) -> Finding:
    """With an odd seed the job is model:auto, and the fault comes while it runs, or after an
    earlier run. Every other pair of seeds is only observed."""
    draw, is_auto, observed = random.Random(f"{kind}{seed}"), seed % 2 == 1, seed // 2 % 2 == 1
    begin_anew(cluster, 'mode = "observe"\n' if observed else "")
    name = draw.choice(list(BURSTS_MS))
    tag, leaves = "auto" if is_auto else name, draw.sample(list(cluster.layout.leaves), 2)
    one, other = (cluster.layout.leaves[leaf] for leaf in leaves)
    sizes = (2, 2) if kind == "rank order" else draw.choice([(1, 1), (2, 1)])
    nodes = one[: sizes[0]] + other[: sizes[1]]
    if kind == "slow computation" and is_auto:
        trial.collect(cluster, [mimic(cluster, nodes, tag, f"--model {name} --iterations 40")])

    options = f"--model {'tired' * (kind == 'slow computation')}{name} --seed {seed}"
    # Unlike a trainer, mimic would follow the plan by itself.
    keeps = " --keep-ranks env -u STAGGER_NODE_ORDER"
    run = "stagger run" + keeps * (kind == "rank order" and not observed)
    slow = {"slow adapter": draw.choice(nodes), "slow uplink": f"{leaves[0]}-root"}.get(kind)

    def strike() -> str | None:
        if slow:
            throttle(cluster, slow, LINK_MBIT // draw.choice([3, 4, 5]))
        if kind.startswith("loud"):
            loud = "loud" if kind == "loud tagged job" else None
            return str(mimic(cluster, [one[2], other[2]], loud, "--model loud --iterations 1000"))
        return slow

    culprit = None if is_auto else strike()
    job = mimic(cluster, nodes, tag, f"{options} --iterations {ITERATIONS}", run)
    if is_auto:
        time.sleep(LATE_S)
        culprit = strike()
    own_ms = trial.collect(cluster, [job])[0].mean_ms
    cluster.clear()
    measured, rounds = wait_for("its history", lambda: explain(cluster, job)), 0
    try:
        while rounds < MORE_ROUNDS and is_open(measured):
            other_jobs(cluster, draw)
            measured, rounds = explain(cluster, job), rounds + 1
    finally:
        if slow:
            throttle(cluster, slow, LINK_MBIT)
    return Finding(kind, culprit, measured, own_ms, rounds)


def is_open(measured: dict[str, Any]) -> bool:
    """Whether explain says that the slow part is one of several."""
    at = measured["losses"][0]["at"] if measured["cause"].startswith("slow") else {}
    return len(at.get("nodes", []) + at.get("links", [])) > 1
