import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("cluster", "container", "support")

from cluster import Cluster, Namespace  # noqa: E402
from support import DEPLOY, Host, run  # noqa: E402


@pytest.fixture
def host() -> Iterator[Host]:
    with ExitStack() as cleanup:
        yield Host(cleanup)


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    with ExitStack() as cleanup:
        yield Cluster(Host(cleanup))


@pytest.fixture
def namespace(cluster: Cluster) -> Namespace:
    return Namespace(cluster)


@pytest.fixture
def example(host: Host) -> Path:
    """A copy of the example service's chart, with the Lockside chart as its dependency."""
    shutil.copytree(DEPLOY / "chart", host.folder / "chart")
    copy = host.folder / "example"
    shutil.copytree(DEPLOY / "example", copy, ignore=shutil.ignore_patterns("charts", "Chart.lock"))
    run("helm", "dependency", "update", "--skip-refresh", copy, env={"HOME": str(host.folder)})
    return copy
