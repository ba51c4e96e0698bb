"""Untagged jobs' traffic, through a real Prometheus and real node exporters."""

import json
import time

from cluster import wait_for
from incidents import SETTINGS, explain, mimic
from prometheus import infiniband_port, prometheus

NODES = [f"{leaf}{number}" for leaf in "ab" for number in (1, 2, 3)]


def collect(cluster):
    return cluster.run("stagger collect 2>&1", "ctl", check=False)


def until(cluster, what, probe):
    """Stands in for the timer meanwhile."""
    return wait_for(what, lambda: (collect(cluster), time.sleep(0.5), probe())[2])


def status(cluster):
    return json.loads(cluster.run("stagger status --json", "ctl"))


def test_a_loud_job_is_named_and_an_idle_one_stops_no_pacing(cluster):
    with prometheus(cluster, NODES) as server:
        cluster.configure(top='mode = "observe"\n', more=SETTINGS)
        loud = mimic(cluster, ["a3", "b3"], None, "--model loud --iterations 1000")
        until(
            cluster, "its traffic", lambda: any(it["load"] > 0.7 for it in status(cluster)["loads"])
        )
        job = mimic(cluster, ["a1", "b1"], "half", "--iterations 1000")
        until(cluster, "its times", lambda: explain(cluster, job).get("iterations", 0) > 20)
        worst = explain(cluster, job)["losses"][0]
        assert (worst["job"], worst["at"]) == (loud, {"links": ["a-root", "b-root"]})
        assert "assumed" not in worst
        assert status(cluster)["jobs"][0]["measured_ms"] > 230
        assert f"shared with job {loud}\n" in cluster.run(f"stagger explain {job}")
        cluster.clear()

        cluster.configure(more=f"{SETTINGS}[placement]\nbackground = 0.5\n")
        cluster.start("--exclusive -w a3,b3")
        pair = [cluster.start(f"--exclusive --comment=model:third -w a{n},b{n}") for n in (1, 2)]
        until(cluster, "slots", lambda: all(map(cluster.slot, pair)))
        server.stop_exporters()
        until(cluster, "the old assumption", lambda: not any(map(cluster.slot, pair)))
        wait_for("the cause", lambda: "are stale" in collect(cluster))
    assert "cannot reach http://ctl:9090" in collect(cluster)
    wait_for("doctor", lambda: "cannot reach" in cluster.run("stagger doctor", "ctl", check=False))


def test_infiniband_counts_a_slow_port_is_avoided_and_mistakes_are_named(cluster):
    sysfs = {node: cluster.folder / f"sys-{node}" for node in NODES[:3]}

    def tick():
        for node, folder in sysfs.items():
            sent = int(time.time() % 1e6 * 25e6) * (node == "a2")
            infiniband_port(folder, "mlx5_0", 0.1 if node == "a1" else 400, sent, 0)

    def configure(more):
        table = f'[prometheus]\nurl = "http://ctl:9090"\nwindow_s = 4\n{more}\n'
        cluster.write("stagger.toml", cluster.layout.stagger_toml(more=table))

    tick()
    with prometheus(cluster, NODES[:3], sysfs, password="pass word"):
        cluster.write("login", "stagger:pass word\n")
        for more, words in [
            ("", "wants a login"),
            (
                'token_file = "login"\nnode_label = "job"',
                'has values such as "node"',
            ),
            ('token_file = "login"\nnode_label = "host"', "have no label host"),
            ("token_file = 'login'\nselector = 'job=\"x\"'", "has had no node_network_transmit"),
            ("token_file = 'login'\nselector = 'job=x'", "parse error"),
        ]:
            configure(more)
            assert words in collect(cluster)
        configure('token_file = "login"')
        cluster.reconfigure()

        def rate():
            tick()
            return json.loads(cluster.run("stagger collect --json", "ctl"))["gbps"]["a2"]

        wait_for("200 Mbit/s", lambda: 0.15 < rate() < 0.25)
        (flag,) = wait_for("the flag", lambda: status(cluster)["slow"])
        assert (flag["name"], flag["evidence"]["by"]) == ("a1", "port")
        within = "--exclusive -N2 -x b[1-3],c[1-3],d[1-3]"
        assert cluster.nodes(cluster.start(f"{within} --comment=model:half")) == ["a2", "a3"]
        assert cluster.run("sinfo -h -n a1 -o %t") == "idle"
