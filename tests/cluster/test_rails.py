"""Jobs with pipeline stages on two rails: their order, and the bytes on every uplink."""

import json

import pytest

import stages
import trial
from cluster import wait_for
from lab import lab
from layout import LINK_MBIT


def burst_bytes(mbit, ms):
    """What the busiest rank sends. mimic leaves 5% of a burst's rate to TCP's headers."""
    return 0.95 * mbit * ms * 1000 / 8


RING = burst_bytes(stages.GRADIENTS_MBIT, stages.GRADIENTS_MS)
PIPELINE = burst_bytes(stages.ACTIVATIONS_MBIT, stages.ACTIVATIONS_MS)


@pytest.fixture(scope="module")
def site():
    with lab(stages.LAYOUT) as running:
        yield running


def on_both_rails(**leaves):
    """Half of each leaf's bytes, in each direction on each rail."""
    links = {
        f"{way}-{leaf}{rail}": count / 2
        for leaf, count in leaves.items()
        for way in ("up", "down")
        for rail in ("", "-r1")
    }
    return pytest.approx(links, rel=0.03)


def test_in_leaf_order_both_stages_rings_cross_the_middle_leafs_uplinks(cluster):
    result, sent = stages.run(cluster, rank_order=False, iterations=6)
    assert result.nodes == ["a1", "a2", "b1", "b2", "b3", "b4", "c1", "c2"]
    small = RING + 2 * PIPELINE
    assert sent == on_both_rails(a=small, b=2 * RING + 4 * PIPELINE, c=small)


def test_stagger_gives_one_stage_the_large_leaf_and_only_activations_leave_it(cluster):
    result, sent = stages.run(cluster, rank_order=True, iterations=6)
    assert sorted(result.nodes[:4]) == ["a1", "a2", "c1", "c2"]
    assert sorted(result.nodes[4:]) == ["b1", "b2", "b3", "b4"]
    small = RING + 2 * PIPELINE
    assert sent == on_both_rails(a=small, b=4 * PIPELINE, c=small)


def test_a_job_that_measured_both_its_rails_in_a_poor_order_gets_the_better_one_next(cluster):
    # The other tests' jobs must not learn from this one.
    model = stages.MODEL.replace("models.stages", "models.learned")
    cluster.configure(more=model + "[placement]\nrank_order = false\n")
    trial.start(cluster, [trial.Job("learned", "-N8", iterations=500)], seed=1, lead_s=0)
    show = f"cat {cluster.folder}/state/stagger/profiles.json"
    profiles = wait_for("a profile", lambda: cluster.run(show, "ctl", check=False), 240)
    cluster.clear()
    [learned] = (it["profile"] for it in json.loads(profiles)["profiles"])
    sent = sum(burst["gbps"] * burst["length_ms"] for burst in learned["bursts"]) * 1e6 / 8
    assert sent == pytest.approx(RING + PIPELINE, rel=0.25)
    result, _ = stages.run(cluster, rank_order=True, iterations=2, model=model, name="learned")
    assert sorted(result.nodes[4:]) == ["b1", "b2", "b3", "b4"]


def test_a_pipeline_sends_to_both_neighbours_and_not_from_its_end_to_its_start(cluster):
    burst = f"start_ms = 50, length_ms = 50, gbps = {LINK_MBIT / 1000}, pattern = 'pipeline'"
    model = f"[models.stages]\nperiod_ms = 100\nbursts = [{{ {burst} }}]\n"
    _, sent = stages.run(cluster, rank_order=False, iterations=6, model=model)
    each_way = burst_bytes(LINK_MBIT, 50) / 2
    assert sent == on_both_rails(a=each_way, b=2 * each_way, c=each_way)


@pytest.mark.parametrize(
    "gpus",
    [
        "--gpus-per-node=2",
        "--gpus=6",
        "-n3 --gpus-per-task=2",
        "--ntasks-per-node=1 --gpus-per-task=2",
    ],
)
def test_a_job_whose_settings_do_not_divide_its_gpus_runs_and_is_told_why(cluster, gpus):
    options = f"-N3 {gpus} --comment=model:llama3-8b,tp=2,pp=2"
    job = cluster.start(options, "srun --ntasks-per-node=1 stagger run printenv STAGGER_MODEL")
    lines = cluster.output(job).splitlines()
    [why] = (line for line in lines if "runs as model:auto" in line)
    assert "take 4 GPUs, which does not divide the job's 6" in why
    assert lines.count("auto") == 3
