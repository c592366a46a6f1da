"""Each row of cases/*.txt means what it does in NumPy, whatever the layout of its arguments."""

from pathlib import Path

import pytest
from support.array_programs import LAYOUTS, Program

from adsil.passes.base import Level

ROWS = {
    f"{path.stem}:{number}": row.replace("\\n", "\n")
    for path in sorted(Path(__file__).parent.glob("cases/*.txt"))
    for number, row in enumerate(path.read_text().splitlines(), start=1)
}
FAILING = [name for name in ROWS if name.startswith("errors")]


@pytest.mark.parametrize("name", ROWS)
def test_values(name):
    assert bool(Program(ROWS[name]).in_numpy().error) == (name in FAILING)
    for layout in LAYOUTS:
        Program(ROWS[name], layout).check_values(keep_named=layout == "F")


@pytest.mark.parametrize("name", [name for name in ROWS if name not in FAILING])
def test_derivative(name):
    Program(ROWS[name]).check_derivative(Level.O2)
