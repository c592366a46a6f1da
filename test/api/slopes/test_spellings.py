"""Shortcuts, ties and solvers, each in a random spelling."""

import runpy

import pytest
from support import random_slopes, random_spellings


@pytest.mark.parametrize("seed", range(12))
def test_a_slope_does_not_depend_on_its_spelling(seed, tmp_path):
    program, file = random_spellings.generate(seed), tmp_path / "spelt.py"
    file.write_text(program.source)
    mode = ("grad", "jacfwd")[seed % 2]
    verdicts = random_slopes.verdicts(program, runpy.run_path(str(file))["f"], mode)
    assert [evidence for verdict, evidence in verdicts if verdict != "right"] == []
