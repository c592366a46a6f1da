"""Files that the first release printed keep their meaning. Never regenerate those in format1/.

Between them they hold each attribute that its front end and passes write. `_staged` files are as
the front end left them, and the others as the back end got them.
"""

import math
from pathlib import Path

import numpy as np
import pytest

from adsil.backend.interpreter import interpret
from adsil.ir.parser import parse_module
from adsil.ir.printer import print_module

CORPUS = Path(__file__).with_name("format1")
A = np.array([2.0, 3.0, 5.0])


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*.sil")), ids=lambda path: path.stem)
def test_nothing_is_lost(path):
    text = path.read_text(encoding="utf-8")
    assert print_module(parse_module(text)) == text


@pytest.mark.parametrize(
    ("file", "function", "arguments", "wanted"),
    [
        ("squares_O2", "squares_entry", [A], 2 * A),
        ("recurrence_O0", "recurrence_entry", [A], [0.0, 5.0, 4.0]),  # (a[1] + 1) * a[2] + 1
        ("jvp_Og", "named_entry", [3.0, 1.0], [9.0, 6.0]),
        ("checkpoints_O2", "steps_entry", [1.0, 2], math.cos(math.sin(1.0)) * math.cos(1.0)),
    ],
)
def test_derivatives_are_still_right(file, function, arguments, wanted):
    module = parse_module((CORPUS / f"{file}.sil").read_text(encoding="utf-8"))
    assert np.ravel(interpret(module, function, arguments)) == pytest.approx(np.ravel(wanted))
