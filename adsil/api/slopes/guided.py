"""The machine code of a remedy: its subject, guided and differentiated."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from adsil.backend import machine
from adsil.backend.artifact import Artifact
from adsil.ir.errors import Diagnostic
from adsil.passes.autodiff.slopes.sites import is_nested
from adsil.runtime.cache import CacheBucket
from adsil.runtime.native import load

_LONGEST_WITHOUT_DRAFT = 500  # lines of a subject, which take about a second to optimise


class Layout(NamedTuple):
    """What a caller has to know of the guided function. It is plain data, for the disk cache."""

    entry: str  # the gradient or the jvp
    arity: int
    twinned: list[int]  # the arguments that hold floats
    written: list[int]
    outputs: int
    sites: list[tuple[str, str, int, int, list[str]]]  # kind, file, line, column and callers
    is_plain: bool  # no rule or `stop_gradient` makes its derivative differ from its differences
    is_nested: bool
    is_draft: bool  # it is not optimised, and so compiles in a third of the time


class Guided(NamedTuple):
    layout: Layout
    inputs: Sequence[int]
    is_reverse: bool
    function: Callable[..., Any]

    def diagnostic(self, site: int, message: str, help: str) -> Diagnostic:
        _, file, line, column, notes = self.layout.sites[site]
        return Diagnostic(message, file, line, column, notes=tuple(notes), help=help)


def guided(
    subject: str,
    is_reverse: bool,
    inputs: Sequence[int],
    hosts: Mapping[str, Callable[..., Any]],
    may_be_draft: bool,
) -> Guided:
    bucket = CacheBucket(f"remedy {is_reverse} {inputs} {machine.host_key()}\n{subject}")
    with machine.LOCK:
        for _, description, code in bucket.entries():
            if may_be_draft or not Layout(*description).is_draft:
                layout, artifact = Layout(*description), Artifact.from_bytes(code)
                break
        else:
            is_draft = may_be_draft and subject.count("\n") > _LONGEST_WITHOUT_DRAFT
            layout, artifact = _compile(subject, is_reverse, inputs, is_draft)
            bucket.add(layout, artifact.to_bytes())
    return Guided(layout, inputs, is_reverse, load(artifact, hosts).function(layout.entry))


def _compile(
    subject: str, is_reverse: bool, inputs: Sequence[int], is_draft: bool
) -> tuple[Layout, Artifact]:
    from adsil.backend.compiler import Entry, Options, compile_module
    from adsil.ir import gc_pause
    from adsil.ir.analysis.memory import written_parameters
    from adsil.ir.build.clone import clone_function
    from adsil.ir.parser import parse_module
    from adsil.passes.autodiff.slopes.dependence import adopt, functions_entered
    from adsil.passes.autodiff.slopes.guide import add_guide, weighted
    from adsil.passes.autodiff.slopes.lanes import of_all_lanes
    from adsil.passes.autodiff.slopes.notebook import with_own_log
    from adsil.passes.autodiff.slopes.subject import is_replayed
    from adsil.passes.autodiff.transforms import add_gradient, add_jvp
    from adsil.passes.base import Level
    from adsil.passes.pipelines import optimise

    with gc_pause.paused():
        module = parse_module(subject)
        *_, root = module.functions.values()
        root = of_all_lanes(module, root)
        # The guide changes signatures, and a rule may name a function that is also called.
        root, *_ = copies = [clone_function(each) for each in functions_entered(module, root)]
        adopt(module, copies)
        module.functions = {function.name: function for function in module.reachable([root.name])}
        root.attrs["distinct"] = True  # the probe sees to that, for any array that is written
        arity, outputs = len(root.params), range(len(root.result_types))
        twinned = [n for n, param in enumerate(root.params) if param.type.holds_floats]
        written = written_parameters(module, root)
        sites, is_plain = add_guide(module, root, inputs)
        if is_reverse:
            entry = add_gradient(module, weighted(module, root), Level.O2, inputs)
        else:
            entry = add_jvp(module, root, Level.O2, inputs, outputs)
        if not is_replayed(subject):  # whose failed runs are blamed by their logs
            entry = with_own_log(module, entry, len(root.params) - 1)
        optimise(module, [entry], Level.Og if is_draft else Level.O2)
        entry.attrs.pop("distinct", None)  # the lanes read the same data, which is no misfit
        native = [Entry(entry.name, [n for n, p in enumerate(entry.params) if p.type.is_array])]
        artifact = compile_module(module, native, Options("0" if is_draft else "2"))
    places = [(site.kind, Diagnostic.at(site.loc, "")) for site in sites]
    described = [(kind, at.file, at.line, at.column, list(at.notes)) for kind, at in places]
    kinds = is_plain, is_nested(subject), is_draft
    return Layout(entry.name, arity, twinned, written, len(outputs), described, *kinds), artifact
