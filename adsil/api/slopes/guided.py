"""The machine code of a remedy: its subject, guided and differentiated."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from adsil.backend import machine
from adsil.backend.artifact import Artifact
from adsil.ir.errors import Diagnostic
from adsil.passes.autodiff.slopes.sites import is_nested
from adsil.runtime.cache import CacheBucket
from adsil.runtime.native import load

Hosts = Callable[[bool], Mapping[str, Callable[..., Any]]]  # given whether it calls remedies


class Recipe(NamedTuple):
    """What to compile."""

    subject: str
    is_reverse: bool
    inputs: tuple[int, ...]
    breaks_ties: bool = False  # the whole remedy for mere ties, in place of the guided function
    is_draft: bool = False  # it need not be optimised, and so compiles in a third of the time
    is_checkpointed: bool = False
    overlaps: bool = False  # it writes to arrays that share memory
    has_remedies: bool = False  # those of its inner derivatives run too


class Layout(NamedTuple):
    """What a caller has to know of the guided function. It is plain data, for the disk cache."""

    entry: str  # empty for a breaker of ties that would never do
    arity: int
    twinned: list[int]  # the arguments that hold floats
    written: list[int]
    outputs: int
    sites: list[tuple[str, str, int, int, list[str]]]  # kind, file, line, column and callers
    is_plain: bool  # no rule or `stop_gradient` makes its derivative differ from its differences
    is_nested: bool
    is_draft: bool
    calls_remedies: bool  # of inner derivatives, as in a solver's search or a rule


class Guided(NamedTuple):
    layout: Layout
    recipe: Recipe
    kinds: list[str]  # of the sites
    function: Callable[..., Any]

    def diagnostic(self, site: int, message: str, help: str) -> Diagnostic:
        _, file, line, column, notes = self.layout.sites[site]
        return Diagnostic(message, file, line, column, notes=tuple(notes), help=help)


class OverBudget(BaseException):
    """A run's tape has grown too long, so the remedy must start again with checkpoints."""


def guided(recipe: Recipe, hosts: Hosts, **fallbacks: Any) -> Guided:
    """The `fallbacks` are those of `Library.function`."""
    name = recipe._replace(subject="", is_draft=False)
    bucket = CacheBucket(f"remedy {name} {machine.host_key()}\n{recipe.subject}")
    with machine.LOCK:
        for _, description, code in bucket.entries():
            if recipe.is_draft or not Layout(*description).is_draft:
                layout, artifact = Layout(*description), Artifact.from_bytes(code)
                break
        else:
            layout, artifact = _compile(recipe)
            bucket.add(layout, artifact.to_bytes())
    if not recipe.is_checkpointed and recipe.is_reverse:
        fallbacks["checkpointed"] = _give_way
    function: Callable[..., Any] = _never
    if layout.entry:
        function = load(artifact, hosts(layout.calls_remedies)).function(layout.entry, **fallbacks)
    return Guided(layout, recipe, [site[0] for site in layout.sites], function)


def _give_way(skipped: int) -> NoReturn:
    raise OverBudget


def _never(*arguments: Any) -> None:
    return None


def _compile(recipe: Recipe) -> tuple[Layout, Artifact]:
    from adsil.backend.compiler import Entry, Options, compile_module
    from adsil.ir import gc_pause
    from adsil.ir.analysis.memory import written_parameters
    from adsil.ir.build.clone import clone_function
    from adsil.ir.parser import parse_module
    from adsil.passes.autodiff.slopes import judges, ties
    from adsil.passes.autodiff.slopes.dependence import adopt, functions_entered
    from adsil.passes.autodiff.slopes.guide import add_guide, weighted
    from adsil.passes.autodiff.slopes.lanes import of_all_lanes
    from adsil.passes.autodiff.slopes.notebook import with_own_log
    from adsil.passes.autodiff.slopes.subject import is_replayed, skip_remedies
    from adsil.passes.autodiff.transforms import add_gradient, add_jvp
    from adsil.passes.base import Level
    from adsil.passes.pipelines import optimise, simplify

    text, is_reverse, inputs, breaks_ties, is_draft, is_checkpointed, overlaps, has_remedies = (
        recipe
    )
    with gc_pause.paused():
        module = parse_module(text)
        *_, subject = module.functions.values()
        for function in () if has_remedies else functions_entered(module, subject):
            skip_remedies(function)
        subject = of_all_lanes(module, subject)
        if not overlaps:  # its callers see to that, for any array that is written
            subject.attrs["distinct"] = True
        # The guide changes signatures, and a rule may name a function that is also called.
        root, *_ = copies = [clone_function(each) for each in functions_entered(module, subject)]
        adopt(module, copies)
        kept = [root.name, subject.name] if breaks_ties else [root.name]
        module.functions = {function.name: function for function in module.reachable(kept)}
        arity, outputs = len(root.params), len(root.result_types)
        twinned = [n for n, param in enumerate(root.params) if param.type.holds_floats]
        written = written_parameters(module, root)
        judge = judges.SharedJudge(module) if is_draft else judges.Judge()
        judge = judges.TieJudge() if breaks_ties else judge
        is_plain = add_guide(module, root, inputs, judge)
        places = [(site.kind, Diagnostic.at(site.loc, "")) for site in judge.sites]
        sites = [(kind, at.file, at.line, at.column, list(at.notes)) for kind, at in places]
        code = (i for function in module.functions.values() for i in function.instructions())
        facts = is_plain, is_nested(text), is_draft, any("subject" in i.attrs for i in code)
        layout = Layout("", arity, twinned, written, outputs, sites, *facts)
        if breaks_ties and any(kind == "convergence" for kind, _ in places):
            return layout, Artifact([], {})  # such a loop always ends in its band
        entry = weighted(module, root) if is_reverse else root
        if breaks_ties:
            entry = ties.one_side(module, entry, outputs if is_reverse else 0)
        if is_reverse:
            entry = add_gradient(module, entry, Level.O2, inputs, is_checkpointed)
        else:
            entry = add_jvp(module, entry, Level.O2, inputs, range(outputs))
        if breaks_ties:
            simplify(module, subject, Level.O2)
            entry = ties.add_tie_breaker(module, subject, entry, inputs, is_reverse)
        elif not (overlaps or is_replayed(text)):  # whose failed runs are blamed by their logs
            entry = with_own_log(module, entry, len(root.params) - 1)
        optimise(module, [entry], Level.Og if is_draft else Level.O2)
        entry.attrs.pop("distinct", None)  # the lanes read the same data, which is no misfit
        dense = [n for n, param in enumerate(entry.params) if param.type.is_array]
        native = [Entry(entry.name, [] if overlaps else dense)]
        artifact = compile_module(
            module, native, Options("0" if is_draft else "2", fast=breaks_ties)
        )
    return layout._replace(entry=entry.name), artifact
