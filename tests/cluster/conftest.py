import pytest

from lab import lab
from layout import Layout


@pytest.fixture(scope="session")
def site():
    """One cluster for all tests: the leaves a to d, with three nodes each."""
    with lab(Layout()) as running:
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
