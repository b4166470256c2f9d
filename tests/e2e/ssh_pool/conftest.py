import pytest


@pytest.fixture
def lab(ssh_pool):
    """In this directory, the three hosts of rigs/ssh_hosts.py, which are the default pool `lab`."""
    return ssh_pool
