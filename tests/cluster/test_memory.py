"""All three shims inside a slurmctld that runs under valgrind."""

from xml.etree import ElementTree

from cluster import wait_for

TAG = "--comment=model:half"
MULTIFACTOR = "PriorityType=priority/multifactor\nPrioritySiteFactorPlugin=site_factor/stagger\n"


def test_the_shims_misuse_and_lose_no_memory(cluster):
    report = cluster.folder / "log/valgrind"
    valgrind = (
        "valgrind --leak-check=full --show-leak-kinds=definite --keep-debuginfo=yes"
        f" --xml=yes --xml-file={report}.%p --child-silent-after-fork=yes"
    )
    more = '[partitions.urgent]\npolicy = "titan"\n[priority]\nrule = "network"\n'
    cluster.write("stagger.toml", cluster.layout.stagger_toml(more=more))
    cluster.stop_controller()
    cluster.write("site.conf", cluster.site_conf("sched") + MULTIFACTOR)
    cluster.setup = ("sched", MULTIFACTOR, valgrind)
    cluster.mark_log()
    cluster.run(f"{valgrind} slurmctld -D &> /dev/null &", "ctl")
    wait_for("stagger to load", cluster.stagger_log)
    wait_for("the nodes", cluster.nodes_ready)

    paced = [cluster.start(f"{TAG} --exclusive -w a{n},b{n}") for n in (1, 2)]
    wait_for("slots", lambda: all(cluster.slot(job) for job in paced))
    for options in ("--exclusive -N3", "-N2 --mem=50", "--gpus=3 -p urgent -w a3"):
        cluster.start(f"{TAG} {options}")
    cluster.submit(f"{TAG} --exclusive --array=1-3 -N12")
    # Later, a reconfigure starts a new process, which valgrind would not follow.
    if cluster.release < "23.11":
        cluster.reconfigure()
    wait_for("the core's picture", lambda: cluster.metrics().get("tagged_jobs") == 5)
    assert cluster.output(cluster.start(f"{TAG} --gpus=1 -p urgent", "echo fine")) == "fine\n"
    cluster.clear()
    cluster.restart("sched")

    [path] = report.parent.glob("valgrind.*")
    found = ElementTree.parse(path)
    assert found.findtext("status[last()]/state") == "FINISHED"
    # Slurm has findings of its own, and stock's plugins are called through the shims.
    ours = [
        ElementTree.tostring(error, "unicode")
        for error in found.iter("error")
        if any("stagger" in frame.findtext("obj", "") for frame in error.findall("stack/frame")[:5])
    ]
    assert not ours
