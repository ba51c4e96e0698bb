"""Zones and rationing, with real packets."""

import rationing
import trial
from lab import Lab, lab
from layout import Layout, even_leaves
from trial import Job, verdict

LOSS_PERCENT = 5
PROBE = """
import socket, sys
probe = socket.socket(type=socket.SOCK_DGRAM)
probe.settimeout(0.02)
probe.connect((sys.argv[1], 9))
lost = 0
for _ in range(200):
    try:
        probe.send(b"x")
        probe.recv(1)
    except ConnectionRefusedError:
        pass
    except TimeoutError:
        lost += 1
print(lost / 200)
"""


def monitor(cluster: Lab) -> None:
    """Measures the loss inside each leaf, from the refusals of a closed port, as a site would."""
    (cluster.folder / "etc/health").mkdir()
    cluster.write("probe.py", PROBE)
    rows = ["source,destination,loss"]
    for first, second in cluster.layout.leaves.values():
        cluster.run("sysctl -qw net.ipv4.icmp_ratemask=0", second)
        loss = cluster.run(f"python3 {cluster.folder}/etc/probe.py {second}", first)
        rows.append(f"{first},{second},{loss}")
    cluster.write("health/loss.csv", "\n".join([*rows, ""]))


def zone() -> None:
    """Two jobs and three leaves. Each leaf is the sick one in turn, so stock meets it in two."""
    times: dict[str, list[float]] = {"slurm": [], "zone": []}
    # Slurm's own messages, from the controller, are spared.
    rule = f"ip saddr != 10.77.0.1 numgen random mod 100 < {LOSS_PERCENT} drop"
    chain = f"table ip sick {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"
    for seed, sick in enumerate("abc", start=1):
        with lab(Layout(even_leaves("abc", 2)), "stock") as cluster:
            for node in cluster.layout.leaves[sick]:
                cluster.run(f"nft '{chain}'", node)
            monitor(cluster)
            for policy, found in times.items():
                settings = cluster.layout.stagger_toml(policy, '[health]\nfolder = "health"\n')
                cluster.write("stagger.toml", settings)
                cluster.restart("stock" if policy == "slurm" else "sched")
                ids = trial.start(cluster, [Job("half", "-N2", 15)] * 2, seed)
                found.append(trial.mean_ms(trial.collect(cluster, ids)))
    stock, ours = (sum(found) / 3 for found in times.values())
    ratio = f"{stock / ours:.2f}x (target 1.5x): {verdict(stock / ours >= 1.5)}"
    print(f"{LOSS_PERCENT}% loss on one leaf: stock {stock:.0f} ms, zone {ours:.0f} ms, {ratio}")


def ration() -> None:
    """One job's server and another's worker on one node, both unpaced, sending half the time."""
    jobs = [Job("server", f"-w {nodes}", whole_nodes=False) for nodes in ("a2,a3", "a1,a2")]
    times = []
    with lab(Layout(even_leaves("a", 3)), "stock") as cluster:
        cluster.write(
            "stagger.toml", cluster.layout.stagger_toml("slurm", rationing.models(200, 100))
        )
        for rationed in (False, True):
            if rationed:
                rationing.switch_on(cluster)
            runs = [trial.collect(cluster, trial.start(cluster, jobs, seed)) for seed in (1, 2, 3)]
            times.append([trial.mean_ms(results) for results in runs])
    saved = 1 - sum(times[1]) / sum(times[0])
    shown = [", ".join(f"{ms:.0f}" for ms in row) for row in times]
    print(f"by seed: none {shown[0]} ms; rationed {shown[1]} ms")
    print(f"{saved:.1%} less (target 15%): {verdict(saved >= 0.15)}")
