"""Calls the remedy for mere ties, which `passes/autodiff/slopes/ties.py` has compiled whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adsil.api.slopes.guided import Hosts, Recipe, guided
from adsil.api.slopes.probe import dense, epsilon_of, generic_direction
from adsil.api.slopes.sides import ABSORBED, STEPS, TINY, first_step
from adsil.ir.errors import CompileError, diagnostic_of


class TieBreaker:
    def __init__(self, recipe: Recipe, hosts: Hosts, given: Sequence[Any]) -> None:
        recipe = recipe._replace(breaks_ties=True)
        layout, _, _, self._function = guided(
            recipe, hosts, misfit=self._densely, exact=lambda *_: None
        )
        outputs = given[layout.arity :][: layout.outputs]
        step = first_step(epsilon_of([*(given[n] for n in recipe.inputs), *outputs]))
        # A nudge that moves no tie may have been lost in rounding.
        self._tries = (step, ABSORBED), (STEPS[1], TINY)
        self._arrays = [n for n in recipe.inputs if isinstance(given[n], np.ndarray)]
        self._scalars = len(recipe.inputs) - len(self._arrays)

    def __call__(self, given: Sequence[Any], fuel: float) -> Sequence[Any] | None:
        """The function's derivatives, or None if there is more to it than ties."""
        count = self._scalars
        for n in self._arrays:
            count += given[n].size
        for step, tiny in self._tries:
            try:
                results = self._function(*given, generic_direction(count), step, tiny, fuel)
            except BaseException as error:  # from beyond the edge of the function's domain
                if diagnostic_of(error) is None and not isinstance(error, CompileError):
                    raise  # it is not the function's own
                return None
            if results is None or results[0] != results[0]:
                return None
            if results[0]:
                break
        slopes: Sequence[Any] = results[1:]
        return slopes

    def _densely(self, *arguments: Any) -> Any:
        copies = [*map(dense, arguments)]
        is_new = any(copy is not old for copy, old in zip(copies, arguments, strict=True))
        return self._function(*copies) if is_new else None
