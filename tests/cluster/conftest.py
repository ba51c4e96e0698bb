import pytest

from docker_cluster import docker_cluster
from lab import PRIVATE, installed_release, lab
from layout import Layout

# Files that only make sense in one of the two clusters.
COMPOSE_ONLY = {"test_packages.py", "test_privacy.py"}
LAB_ONLY = {
    "test_container.py",
    "test_differential.py",
    "test_doctor.py",
    "test_frameworks.py",
    "test_gpu_test.py",
    "test_harmless.py",
    "test_history.py",
    "test_hook.py",
    "test_infiniband.py",
    "test_joining.py",
    "test_leader.py",
    "test_lightning.py",
    "test_measured.py",
    "test_memory.py",
    "test_mishaps.py",
    "test_misses.py",
    "test_nccl.py",
    "test_nccl_jobs.py",
    "test_pieces.py",
    "test_pytorch.py",
    "test_rails.py",
    "test_ration.py",
    "test_steps.py",
    "test_topologies.py",
    "test_upgrade.py",
    "test_volumes.py",
    "test_words.py",
    "test_yielding.py",
}
# Files that say nothing about a private Slurm: they start none, test PyTorch and NCCL, or need the
# last release's plugins.
SYSTEM_ONLY = {
    "test_frameworks.py",
    "test_gpu_test.py",
    "test_hook.py",
    "test_leader.py",
    "test_lightning.py",
    "test_misses.py",
    "test_nccl.py",
    "test_nccl_jobs.py",
    "test_pieces.py",
    "test_pytorch.py",
    "test_ration.py",
    "test_steps.py",
    "test_upgrade.py",
    "test_volumes.py",
}


def pytest_addoption(parser):
    parser.addoption("--compose", action="store_true", help="use the Compose cluster, not the lab")


def pytest_ignore_collect(collection_path, config):
    left_out = LAB_ONLY if config.option.compose else COMPOSE_ONLY
    return collection_path.name in left_out | (SYSTEM_ONLY if PRIVATE else set()) or None


def pytest_collection_modifyitems(config, items):
    """Tests that need another Slurm than the lab's are left out, and counted as deselected."""
    if config.option.compose:
        return
    release = installed_release()

    def fits(item):
        marks = item.iter_markers("slurm")
        return all(it.args[0] <= release != it.kwargs.get("but") for it in marks)

    config.hook.pytest_deselected(items=[item for item in items if not fits(item)])
    items[:] = filter(fits, items)


@pytest.fixture(scope="session")
def site(pytestconfig):
    """One cluster for all tests: the leaves a to d, with three nodes each."""
    with docker_cluster() if pytestconfig.option.compose else lab(Layout()) as running:
        yield running


@pytest.fixture
def form():
    return "sched"


@pytest.fixture
def cluster(site, form):
    """The cluster, idle and with its usual files, whatever the last test did to it."""
    usual = site.layout.stagger_toml()
    if site.setup != (form, "", "") or (site.folder / "etc/stagger.toml").read_text() != usual:
        site.write("stagger.toml", usual)
        site.restart(form)
    site.mark_log()
    yield site
    site.clear()
