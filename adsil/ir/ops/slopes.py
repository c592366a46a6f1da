"""Marks that a derivative leaves for its remedy, and for any derivative taken of it in turn."""

from __future__ import annotations

from adsil.ir.ops.attributes import flags
from adsil.ir.ops.table import Op, alike, fixed
from adsil.ir.types import F64, FLOATS, I1

# Whether a count of close decisions, or with `search` of doubtful searches, is at least 1.
# With `scan` it counts events that were found to a fine step, which are close decisions.
# With `solved` the search has the derivative of its root, unless it is doubtful.
# With `inner` it is the total of a whole derivative, and guards the call of its remedy.
alarm = Op(
    "alarm",
    fixed((F64,), I1),
    attributes=flags("search", "scan", "solved", "inner"),
    differentiable=False,
    python="{0} >= 1.0",
    llvm={"f": "fcmp oge {t} {0}, 1.0"},
)
# The same number: an input of an inner derivative, which an outer one's remedy has to nudge too.
# It has no `evaluate`, since it must not fold.
inner_input = Op(
    "inner_input",
    alike(1, *FLOATS),
    cost=0,
    llvm={"f": "bitcast {t} {0} to {t}"},
)
