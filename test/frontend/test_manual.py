"""docs/python.md lists no function that does not compile."""

import importlib
import re
from pathlib import Path

from adsil.frontend.core import registry

MANUAL = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
# These are used where a class is defined, or are classes like the user's own.
NOT_CALLED = {
    "cached_property",
    "partialmethod",
    "singledispatchmethod",
    "singledispatch",
    "total_ordering",
    "SimpleNamespace",
}


def test_every_listed_name_is_registered():
    rows = MANUAL.partition("| Module | Names |\n|---|---|\n")[2].partition("\n\n")[0].splitlines()
    assert len(rows) > 5
    for row in rows:
        _, heading, names, _ = row.split("|")
        modules = re.findall(r"`(\w+)`", heading) or ["builtins"]
        for module, listed in zip(modules, re.findall(r"`([^`]+)`", names), strict=False):
            for path in listed.split():
                home, _, name = path.rpartition(".")
                target = getattr(importlib.import_module(home or module), name)
                assert name in NOT_CALLED or registry.lookup(target), path
