"""Every test sees an empty cache, this environment's commands, and the same random examples."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("ADSIL_OPT", "ADSIL_DEBUG", "ADSIL_NUM_THREADS"):
            patch.delenv(name, raising=False)
        patch.setenv("ADSIL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield
