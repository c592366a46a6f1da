"""From optimised IR to the variant of code that the settings ask for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adsil.api.driver.dispatch import Specialisation
from adsil.api.driver.settings import Settings
from adsil.backend.compiler import Entry, Options, compile_module
from adsil.backend.dwarf.sentinel import SourceFunction, derived_functions
from adsil.ir import ops
from adsil.ir.analysis.memory import returned
from adsil.ir.module import Const, Module, Value
from adsil.ir.types import I64
from adsil.passes.loops.parallelise import Parallelise
from adsil.runtime.plan import Hosts, Plan
from adsil.runtime.variants import CHECKPOINTED, EXACT, MISS
from adsil.runtime.widening import is_wide, overlapping

_BRIEF = 1000  # elements of an array, or iterations of a loop


def specialise(
    plan: Plan,
    module: Module,
    entries: Sequence[Entry],
    settings: Settings,
    *,
    can_be_fast: bool,
    has_gradient: bool,
    sources: Iterable[SourceFunction],
    constants: Sequence[object] = (),
    example: Mapping[Value, Any] | None = None,
) -> Specialisation:
    """The code counts as each variant that would not differ from it, so it never asks for those.

    With an `example` of the first entry's arguments, that may miss calls of very different sizes.
    """
    optimises = settings.level == "2"
    if not (optimises and can_be_fast and can_run_twice(module)):
        settings = settings.adding(EXACT)
    if not (optimises and has_gradient):
        settings = settings.adding(CHECKPOINTED)
    if settings.interpret:
        return Specialisation(
            plan, partial(_interpreted, module, {e.name: e for e in entries}), settings, constants
        )
    threads = optimises and not settings.debug
    options = Options(settings.level, settings.debug, EXACT not in settings.variants, threads)
    watched = derived_functions(sources, module) if settings.has_twin else ()
    if threads and example is not None and _is_one_brief_run(module, entries[0], example):
        options = replace(options, level="0")
    elif threads:
        Parallelise().run_for(module, example or {})
    artifact = compile_module(module, list(entries), options, watched)
    code = (i for function in module.functions.values() for i in function.instructions())
    if any(i.attrs.get("backend") == "mpi" for i in code):
        # Another rank may run other code: fast where this is a twin, or the other way round.
        artifact.description["gives_up"] |= can_be_fast and can_run_twice(module)
        artifact.description["needs_like_ranks"] = module.has_extra_exchanges
    return Specialisation(plan, artifact, settings, constants)


def _is_one_brief_run(module: Module, entry: Entry, example: Mapping[Value, Any]) -> bool:
    """Whether it cannot return, and shows no sign of much work.

    It then ends in an error, or at a call in Python whose outcome has it compiled again.
    """
    if any(True for _ in returned(module.functions[entry.name])):
        return False
    sizes = [
        np.size(v) if p.type.is_array else v for p, v in example.items() if not p.type.is_float
    ]
    for i in (i for function in module.functions.values() for i in function.instructions()):
        if i.op is ops.alloc_array or (i.op is ops.cmp and i.operands[0].definition is None):
            sizes += [v.value or 0 for v in i.operands if isinstance(v, Const) and v.type is I64]
    return all(size <= _BRIEF for size in sizes)


def _interpreted(
    module: Module,
    entries: Mapping[str, Entry],
    name: str,
    hosts: Hosts,
    classes: Sequence[type | None],
    numpy_results: Collection[int],
) -> Callable[..., Any]:
    """It checks its arguments as a native entry does."""
    from adsil.backend.interpreter import interpret

    function, entry = module.functions[name], entries[name]
    types = function.result_types

    def fits(n: int, given: Any) -> bool:
        wanted = function.params[n].type
        if classes[n]:
            return type(given) is classes[n]
        return (
            type(given) is np.ndarray
            and (given.dtype, given.ndim) == (wanted.scalar.numpy, wanted.rank)
            and is_wide(given)
            and (given.flags.c_contiguous or n not in entry.dense)
            and (given.flags.writeable or n not in entry.written)
        )

    def call(*flat: Any) -> Any:
        if not all(map(fits, range(len(classes)), flat)):
            return MISS
        arrays = [given for given in flat if type(given) is np.ndarray]
        if classes and function.attrs.get("distinct") and overlapping(arrays):
            return MISS
        results = list(interpret(module, name, list(flat), hosts))
        for n in numpy_results:
            results[n] = np.dtype(types[n].scalar.numpy).type(results[n])
        return tuple(results)

    return call


def can_run_twice(module: Module) -> bool:
    """Whether a run that is abandoned half way leaves no trace that cannot be undone."""
    return not any(
        instruction.op is ops.tap
        or (instruction.op is ops.callback and not instruction.attrs.keys() & {"pure", "observes"})
        for function in module.functions.values()
        for instruction in function.instructions()
    )
