"""A lab whose node a2 rations its link."""

from cluster import ROOT, Cluster
from layout import LINK_MBIT

NODE = "a2"


def models(period_ms: int, burst_ms: int) -> str:
    burst = f"start_ms = {period_ms - burst_ms}, length_ms = {burst_ms}, gbps = {LINK_MBIT / 1000}"
    return (
        f'[models.server]\npattern = "parameter-server"\nperiod_ms = {period_ms}\n'
        f"bursts = [{{ {burst} }}]\n"
    )


def switch_on(cluster: Cluster) -> None:
    """The lab's own shaper makes way, and the ration's ceiling takes its place."""
    for name, verb in (("prolog", "start"), ("epilog", "stop")):
        ration = f"{ROOT}/build/bin/stagger ration {verb} --device=eth0"
        conf = f"SLURM_CONF={cluster.folder}/etc/slurm.conf PATH=/usr/sbin:/usr/bin"
        cluster.write(name, f"#!/bin/sh\n[ $SLURMD_NODENAME != {NODE} ] || {conf} {ration}\n")
        (cluster.folder / "etc" / name).chmod(0o755)
    cluster.run("tc qdisc del dev eth0 root", NODE)
    scripts = f"Prolog={cluster.folder}/etc/prolog\nEpilog={cluster.folder}/etc/epilog\n"
    cluster.restart("sched", site=scripts)
    cluster.reconfigure()
