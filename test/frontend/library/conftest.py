import os

import pytest


@pytest.fixture
def quick_compiles(monkeypatch):
    """-O0, unless ADSIL_TEST_ALL asks for the tests that take minutes."""
    monkeypatch.setenv("ADSIL_OPT", "2" if os.environ.get("ADSIL_TEST_ALL") else "0")
