"""Passes by name, and the syntax of a pipeline: `inline,differentiate{func=f wrt=0,1},dce`.

Another package adds a pass by naming its class in the `adsil.passes` entry point group.
"""

from __future__ import annotations

import dataclasses
import pkgutil
import re
import types
import typing
from collections.abc import Iterable
from functools import cache
from typing import Any

from adsil.passes.base import Pass, PipelineError

# Classes are imported only when they are asked for.
BUILT_IN = {
    "inline": "adsil.passes.scalar.inline:Inline",
    "mem2reg": "adsil.passes.scalar.mem2reg:MemoryToRegisters",
    "fold": "adsil.passes.scalar.fold:Fold",
    "cse": "adsil.passes.scalar.cse:CommonSubexpressions",
    "combine": "adsil.passes.scalar.fold:Combine",
    "dce": "adsil.passes.scalar.dce:DeadCode",
    "simplify-cfg": "adsil.passes.scalar.simplify_cfg:SimplifyControlFlow",
    "split": "adsil.passes.scalar.split:Split",
    "resolve-forks": "adsil.passes.scalar.forks:ResolveForks",
    "prune-debug": "adsil.passes.debuginfo.pruning:PruneBindings",
    "strip-debug": "adsil.passes.debuginfo.strip:StripDebugInfo",
    "unroll": "adsil.passes.loops.unroll:Unroll",
    "presize": "adsil.passes.loops.presize:Presize",
    "jam": "adsil.passes.loops.jam.rewrite:UnrollAndJam",
    "bounds": "adsil.passes.loops.bounds:BoundsCheckElimination",
    "hoist": "adsil.passes.loops.hoist:InvariantCodeMotion",
    "promote": "adsil.passes.loops.promote:ScalarPromotion",
    "products": "adsil.passes.loops.products:MatrixProducts",
    "contract": "adsil.passes.loops.contractions:Contractions",
    "extrema": "adsil.passes.loops.extrema:ExtremumSearch",
    "ascend": "adsil.passes.loops.reversal:LoopReversal",
    "fuse": "adsil.passes.loops.fuse:LoopFusion",
    "peel": "adsil.passes.loops.peel:BoundaryPeeling",
    "gather": "adsil.passes.loops.store_commoning:StoreCommoning",
    "temporaries": "adsil.passes.loops.dead_stores:DeadStoreElimination",
    "precompute": "adsil.passes.loops.call_distribution:CallDistribution",
    "settling": "adsil.passes.loops.settle_fusion:SettleFusion",
    "postpone": "adsil.passes.loops.tail_distribution:TailDistribution",
    "widen": "adsil.passes.loops.widen.marking:Widen",
    "transpose": "adsil.passes.loops.transpose:Transpose",
    "vectorise": "adsil.passes.loops.vectorise:Vectorise",
    "sink": "adsil.passes.loops.sink:TailDuplication",
    "parallelise": "adsil.passes.loops.parallelise:Parallelise",
    "loops": "adsil.passes.loops.pipeline:LoopPipeline",
    "name-derivatives": "adsil.passes.debuginfo.passes:NameDerivatives",
    "mark-iterations": "adsil.passes.debuginfo.passes:MarkIterations",
    "differentiate": "adsil.passes.autodiff.passes:Differentiate",
    "jvp": "adsil.passes.autodiff.passes:ForwardMode",
    "checkpoint": "adsil.passes.autodiff.passes:Checkpoint",
    "gradient": "adsil.passes.autodiff.passes:Gradient",
    "vjp": "adsil.passes.autodiff.passes:Vjp",
    "tangents": "adsil.passes.autodiff.passes:TangentsPass",
    "jacobian": "adsil.passes.autodiff.jacobians.passes:JacobianPass",
    "batch": "adsil.passes.batch.mapping:BatchPass",
    "serialise-devices": "adsil.passes.batch.serial:SerialiseDevices",
    "blame": "adsil.passes.instrument.passes:Blame",
    "collect": "adsil.passes.instrument.passes:Collect",
    "profile": "adsil.passes.instrument.passes:Profile",
}

_ITEM = re.compile(r"\s*([\w.-]+)\s*(?:\{([^{}]*)\}\s*)?(?:,|\Z)")
_BOOLEANS = {"true": True, "false": False}


@cache
def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow, so only for a name that is not ours

    return {point.name: point.value for point in entry_points(group="adsil.passes")}


def pass_names() -> list[str]:
    return list(BUILT_IN | _installed())


def find_pass(name: str) -> type[Pass]:
    path = BUILT_IN.get(name) or _installed().get(name)
    if path is None:
        raise PipelineError(f"unknown pass '{name}'{_suggestion(name, pass_names())}")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise PipelineError(f"cannot load the pass '{name}' from {path}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Pass)):
        raise PipelineError(f"cannot load the pass '{name}': {path} is not a subclass of Pass")
    return found


def describe_passes() -> str:
    """A line for each pass: its name, its options, and the first line of its docstring."""
    rows = []
    for name in pass_names():
        found = find_pass(name)
        options = " ".join(f"{option}=" for option in _options(found))
        summary = (found.__doc__ or "").partition("\n")[0]
        rows.append((f"{name}{{{options}}}" if options else name, summary))
    width = max(len(usage) for usage, _ in rows)
    return "\n".join(f"{usage:<{width}}  {summary}" for usage, summary in rows)


def parse_pipeline(text: str) -> list[Pass]:
    passes, position = [], 0
    while text[position:].strip():
        item = _ITEM.match(text, position)
        if item is None:
            raise PipelineError(f"expected NAME or NAME{{OPTION=VALUE ...}} at '{text[position:]}'")
        passes.append(_make_pass(item[1], (item[2] or "").split()))
        position = item.end()
    return passes


def _options(pass_class: type[Pass]) -> dict[str, dataclasses.Field[Any]]:
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(pass_class)}


def _make_pass(name: str, settings: list[str]) -> Pass:
    pass_class = find_pass(name)
    options, values = _options(pass_class), {}
    for setting in settings:
        key, has_value, text = setting.partition("=")
        if key not in options:
            raise PipelineError(
                f"the pass '{name}' has no option '{key}'{_suggestion(key, options)}"
            )
        hint = typing.get_type_hints(pass_class)[options[key].name]
        try:
            values[options[key].name] = _convert(text if has_value else "true", hint)
        except (KeyError, ValueError):
            wanted = options[key].type
            raise PipelineError(f"'{setting}': the pass '{name}' wants {wanted} there") from None
    try:
        return pass_class(**values)
    except (TypeError, ValueError) as error:
        raise PipelineError(f"cannot set up the pass '{name}': {error}") from None


def _convert(text: str, hint: Any) -> object:
    """An option's value, by the annotation of its field."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return _convert(text, arguments[0])
    if origin is not None:
        return tuple(_convert(part, arguments[0]) for part in text.split(","))
    if issubclass(hint, Pass):
        if not issubclass(found := find_pass(text), hint):
            raise ValueError(text)
        return found()
    return _BOOLEANS[text] if hint is bool else hint(text)


def _suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    near = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean '{near[0]}'?" if near else ""
