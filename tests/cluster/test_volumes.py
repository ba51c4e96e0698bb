"""Real PyTorch jobs send the bytes that stagger computes from a transformer's dimensions."""

import json

import pytest

import pytorch
from lab import lab
from layout import Layout, even_leaves

# Each node has a leaf to itself, so an uplink carries all that one rank sends.
LAYOUT = Layout(even_leaves("abcd", 1))
DIMENSIONS = {"layers": 4, "width": 64, "heads": 2, "vocabulary": 512, "seq": 64}
STEPS = 5


@pytest.fixture(scope="module")
def site():
    with lab(LAYOUT, "stock") as running:
        keys = "".join(f"{key} = {value}\n" for key, value in DIMENSIONS.items())
        model = f"[models.small.transformer]\n{keys}tied = false\n"
        running.write(
            "stagger.toml", LAYOUT.stagger_toml(more=model + "[placement]\nnode_gpus = 1\n")
        )
        yield running


def computed(site, settings):
    shown = site.run(f"stagger profile show small,{settings} --nodes 4 --json")
    return json.loads(shown)["traffic"]


def sent(site, settings):
    """The bytes that leave each rank's leaf in a step."""
    options = [f"{key}={value}" for key, value in DIMENSIONS.items()] + settings.split(",")
    arguments = " ".join(f"--{option}" for option in [*options, f"steps={STEPS}"])
    program = pytorch.SCRIPT.with_name("transformer_train.py")
    before = site.uplink_payloads()
    site.output(site.start("-N4", pytorch.script(arguments, "srun", "", program)), seconds=300)
    payloads = site.uplink_payloads() - before
    return [payloads[f"up-{leaf}"] / STEPS for leaf in LAYOUT.leaves]


def test_ddp(site):
    # gloo all-reduces on a ring (gloo/allreduce.cc), as the formula assumes.
    settings = "zero=0,accum=2"
    assert sent(site, settings) == pytest.approx([computed(site, settings)["dp"]] * 4, rel=0.1)


def test_fsdp2(site):
    # A parameter is gathered twice at 2 bytes, on a ring (gloo/allgather.cc), and its gradient is
    # scattered once at 4. But ProcessGroupGloo::reduce_scatter_tensor_coalesced all-reduces the
    # whole buffer and then keeps one chunk, which sends the gradients twice.
    allowance = (2 * 2 + 2 * 4) / (2 * 2 + 4)
    settings = "zero=3,accum=2"
    expected = allowance * computed(site, settings)["dp"]
    assert sent(site, settings) == pytest.approx([expected] * 4, rel=0.1)


def test_a_pipeline_whose_end_stages_have_one_neighbour(site):
    settings = "zero=0,pp=4,micro=2,accum=12,grad_bytes=2"
    busiest = computed(site, settings)["pp"]
    expected = [busiest / 2, busiest, busiest, busiest / 2]
    assert sent(site, settings) == pytest.approx(expected, rel=0.1)


def test_two_stages_of_two_replicas(site):
    settings = "zero=0,pp=2,micro=2,accum=12,grad_bytes=2"
    traffic = computed(site, settings)
    # Neither kind is so small that the tolerance would hide it.
    assert 0.5 < traffic["pp"] / traffic["dp"] < 2
    assert sent(site, settings) == pytest.approx([traffic["dp"] + traffic["pp"]] * 4, rel=0.1)
