"""`stagger topology` on what the real ibnetdiscover says about a simulated fabric."""

import json

import pytest

import ibsim
from lab import lab
from layout import Layout, even_leaves

GROUPS = even_leaves("abc", 4)
RAILS, SPINES, CABLES = 2, 2, 2
CABLING = ibsim.Cabling(GROUPS, RAILS, SPINES, CABLES)
LEAF_GBPS = SPINES * CABLES * ibsim.CABLE_GBPS


@pytest.fixture
def subnet():
    with (
        lab(Layout(even_leaves("a", 1)), slurmds=False) as cluster,
        ibsim.subnet(cluster, CABLING) as running,
    ):
        yield running


def topology(subnet, options=""):
    subnet.cluster.write("dump", subnet.discover(options))
    return json.loads(subnet.cluster.run("stagger topology ../etc/dump --json"))


def switch(found, device):
    [only] = (each for each in found["switches"] if each["guid"] == f"{device.guid:016x}")
    return only


def uplinks(found):
    return {name: switch(found, leaf)["uplink_gbps"] for name, leaf in CABLING.leaves.items()}


def test_the_dump_gives_the_fabric_as_it_was_cabled(subnet):
    found = topology(subnet)
    assert (found["nodes"], found["rails"], found["unnamed"]) == (12, RAILS, 0)
    assert len({each["name"] for each in found["switches"]}) == len(GROUPS) * RAILS + SPINES
    for group, nodes in GROUPS.items():
        for name in (f"leaf-{group}{rail}" for rail in range(RAILS)):
            leaf = switch(found, CABLING.leaves[name])
            assert (leaf["name"], leaf["children"], leaf["nodes"]) == (name, [], nodes)
    for spine in (switch(found, device) for device in CABLING.spines):
        assert (sorted(spine["children"]), spine["nodes"]) == (list(CABLING.leaves), [])


@pytest.mark.parametrize("option", ["-g", "-f"])
def test_grouping_and_full_information_change_nothing(subnet, option):
    assert topology(subnet, option) == topology(subnet)


def test_a_cut_cable_lowers_the_capacity_of_its_leaf_alone(subnet):
    whole = dict.fromkeys(CABLING.leaves, LEAF_GBPS)
    assert uplinks(topology(subnet)) == whole
    subnet.unlink(CABLING.port(CABLING.leaves["leaf-b1"], CABLING.spines[0]))
    assert uplinks(topology(subnet)) == whole | {"leaf-b1": LEAF_GBPS - ibsim.CABLE_GBPS}
