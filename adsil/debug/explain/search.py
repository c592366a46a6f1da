"""Finds the fault of a gradient that is known not to be finite, by running it again with a log.

The logging code adds in another order than optimised code, so it may find the gradient finite.
Near ties are then rounded each way in turn, and failing that the steepest slope is blamed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adsil.debug.explain.fault import Fault, blamed_operations, describe_fault
from adsil.ir.errors import diagnostic_of
from adsil.passes.instrument.blame.columns import NEAR_TIES, Place, Probe, Site

_SLACKS = (2.0**-44, 2.0**-32)  # the rounding of a short sum, and of a very long one
_BIASES = (0.0, -0.5, 0.5)
_CEILINGS = (1e300, 1e100, 1e12, 1e6, 1e3)
_SPARE_TIES = 1e5

# Runs the logging gradient from the state on entry. Gives its sites, the function's start, the log
# and the gradients.
LoggedRun = Callable[[Probe], tuple[Sequence[Site], Place, Any, Sequence[Any]]]


class _Outcome:
    """One run. `operations` are those that spoilt its gradient, the first to blame first."""

    def __init__(self, run: LoggedRun, probe: Probe) -> None:
        self.sites, self.start, self.table, gradients = run(probe)
        self.is_finite = all(np.isfinite(gradient).all() for gradient in gradients)
        is_clean = self.is_finite and probe.ceiling == np.inf
        self.operations = {} if is_clean else blamed_operations(self.table, self.sites)


def find_fault(run: LoggedRun, affected: tuple[str, ...]) -> Fault:
    """`affected` are the paths of the inputs whose real gradient is not finite."""
    errors: list[Exception] = []

    def attempt(probe: Probe) -> _Outcome | None:
        try:
            return _Outcome(run, probe)
        except Exception as error:  # such as math.sqrt's, at a rounding below 0
            if diagnostic_of(error) is None:
                raise
            errors.append(error)
            return None

    def fault(outcome: _Outcome, rounding: bool, is_steepest: bool = False) -> Fault:
        log = outcome.table, outcome.sites, outcome.start
        return describe_fault(*log, outcome.operations, affected, rounding, is_steepest)

    plain = attempt(Probe(_SLACKS[-1]))
    ties = plain.table[0, NEAR_TIES] if plain else 1.0
    budget = 2 * ties + _SPARE_TIES
    probes = [Probe(slack, bias, budget) for slack in _SLACKS for bias in _BIASES if ties]
    if plain and plain.operations:
        culprit = next(iter(plain.operations))
        others = filter(None, (attempt(probe) for probe in probes if probe.bias))
        return fault(plain, rounding=any(culprit not in other.operations for other in others))
    for outcome in filter(None, map(attempt, probes)):
        if outcome.operations:
            return fault(outcome, rounding=True)
    if plain is None:
        raise errors[0]
    for outcome in filter(None, (attempt(Probe(0.0, ceiling=limit)) for limit in _CEILINGS)):
        if outcome.operations:
            return fault(outcome, rounding=plain.is_finite, is_steepest=True)
    return fault(plain, rounding=plain.is_finite)
