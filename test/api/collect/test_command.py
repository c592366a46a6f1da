"""`adsil collect`."""

import json
from pathlib import Path

import pytest
from support.commands import run_command

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("file", ["branch.sil", "branch.py"])
def test_patterns_may_stand_among_the_arguments(file):
    outcome = run_command("adsil", "collect", EXAMPLES / file, "[xy]", "-2e0", 3, "--derivatives")
    assert outcome.out.splitlines() == [
        "name  value  derivative",
        "x     -2     12",
        "y     -8     1",
    ]


def test_json():
    words = EXAMPLES / "branch.sil", 2.0, 3, "y", "--history", "--derivatives", "--json"
    assert json.loads(run_command("adsil", "collect", *words).out) == {
        "value": 8,
        "values": {"y": [4, 8]},
        "derivatives": {"y": [2, 1]},
    }


def test_a_pattern_that_matches_nothing():
    outcome = run_command("adsil", "collect", EXAMPLES / "branch.sil", 2.0, 3, "yy")
    assert (outcome.status, outcome.out) == (1, "")
    assert "branch.py:1:1: error: no variable of f matches 'yy'" in outcome.err
    assert "the nearest names are y, x" in outcome.err
