import pytest


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    """Whatever the machine has, so that devices really meet across threads."""
    monkeypatch.setenv("ADSIL_NUM_THREADS", "2")
