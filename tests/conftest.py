import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real climate files."""
    folder = os.environ.get("SPATIALPCA_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set SPATIALPCA_TEST_DATA to their folder")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def cluster():
    """A scheduler and two worker processes on loopback."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as active:
        yield active
