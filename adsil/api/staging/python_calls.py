"""Stages a call that Python makes: as its result, if that is a constant, or else as a callback.

`adsil.runtime.python_calls` is the other side. An outcome that cannot be foreseen is learnt by
running the code as far as the call.
"""

from __future__ import annotations

import ast
import copy
import hashlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextvars import copy_context
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from adsil.api.staging import kept_code
from adsil.api.staging.kept_copies import compare_at_end, show_changes
from adsil.api.staging.packing import Packed
from adsil.api.staging.python_arguments import CallPacker
from adsil.api.staging.transforms import job_of
from adsil.api.staging.unpacking import leaf_type
from adsil.frontend.arrays import Array, from_ir
from adsil.frontend.core import flow, traps
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import Raised, raise_, while_handling
from adsil.frontend.core.functions import Bound, Closure
from adsil.frontend.core.opaque import NO_EXAMPLE, Held, Request
from adsil.frontend.core.sources import has_source
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import (
    BAD,
    Choice,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    is_constant,
    python_type,
    scalar_of,
)
from adsil.frontend.foreign import folding
from adsil.frontend.foreign.primitive import end_path, regroup
from adsil.frontend.foreign.purity import Effect, Instance, effect_of, is_generator
from adsil.frontend.python.objects import containers
from adsil.frontend.python.objects.data import leaves_of
from adsil.frontend.python.objects.unsupported import name_of, no_derivative
from adsil.frontend.python.syntax.generators import Generator
from adsil.introspection import peek
from adsil.ir import ops
from adsil.ir.module import Value
from adsil.ir.source import Location
from adsil.ir.types import I64
from adsil.runtime import call_state, python_calls, treedefs
from adsil.runtime.assembly import assemble
from adsil.runtime.kept_code import Lent
from adsil.runtime.python_calls import Outcome, PythonCall, UnwatchedCall
from adsil.runtime.treedefs import TreeDef

Example = tuple[Outcome, list[Any]]

_DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_STALE = Refusal(
    "this call runs in Python and keeps a copy of an argument, but one of the two is changed later",
    "give the call a copy of its own, or make the object outside the compiled function",
)


def stage_call(ctx: Context, request: Request) -> PyValue:
    given = [*request.args, *request.kwargs.values()]
    if request.function is BAD or any(value is BAD for value in given):
        return BAD
    for choice in (value for value in given if type(value) is Choice):
        return flow.split(ctx, choice, lambda one: stage_call(ctx, _with(request, choice, one)))  # noqa: B023
    if request.function in folding.INSPECTING and len(given) == 1 and type(given[0]) is Bound:
        method = given[0].function  # whose parameters do not depend on its receiver
        request = request._replace(args=[MethodType(method, ...)] if has_source(method) else given)
    if ctx.control.handling and _asks_for_the_error(request):
        args = [ctx.control.handling[-1], request.function, *request.args]
        return stage_call(ctx, request._replace(function=while_handling, args=args))
    job_of(ctx).sets_traps |= _sets_traps(request)
    packer = CallPacker(ctx, request)
    effect = _effect(request, packer)
    result = _folded(ctx, request, packer, effect)
    if result is not NotImplemented:
        return result
    callback = Callback(ctx, request, packer, effect)
    if peek(request.function, "__module__") == Lent.__module__:
        callback.host = UnwatchedCall
    elif effect is Effect.ACTS or packer.held:
        kept_code.send(ctx)
        show_changes(ctx)
    return callback.stage()


def _asks_for_the_error(request: Request) -> bool:
    function = request.function
    if function is while_handling or not is_constant(function):
        return False
    is_log = peek(function, "__name__") == "exception" or "exc_info" in request.kwargs
    return is_log or function is sys.exc_info or peek(function, "__module__") == "traceback"


def _sets_traps(request: Request) -> bool:
    modes = [value for value in (*request.args, *request.kwargs.values()) if type(value) is str]
    if peek(request.function, "__module__") in ("warnings", "_py_warnings"):
        return "error" in modes or "record" in request.kwargs
    return "raise" in modes and peek(request.function, "__name__") == "_exchange_settings"


def fold_only(ctx: Context, request: Request) -> PyValue:
    packer = CallPacker(ctx, request)
    result = _folded(ctx, request, packer, _effect(request, packer))
    if result is NotImplemented:
        raise request.why or Refusal("this must run in Python")
    return result


def _folded(ctx: Context, request: Request, packer: CallPacker, effect: Effect) -> PyValue:
    if packer.packed.values or not folding.may_fold(ctx, request.function, effect, packer.objects):
        return NotImplemented
    function, given, keywords = assemble(packer.packed.treedef, iter(()))
    count = len(request.args)
    named = dict(zip(keywords, given[count:], strict=True))
    return folding.fold(ctx, function, given[:count], named)


def _with(request: Request, choice: Choice, option: PyValue) -> Request:
    args = [option if value is choice else value for value in request.args]
    kwargs = {name: option if value is choice else value for name, value in request.kwargs.items()}
    return request._replace(args=args, kwargs=kwargs)


def _effect(request: Request, packer: CallPacker) -> Effect:
    function = request.function
    things = [*packer.objects, *(Instance(held.cls) for held in packer.held.values())]
    if packer.has_functions:
        return Effect.ACTS
    if not hasattr(function, "__name__"):
        things += [Instance(python_type(function))]
        function = python_type(function).__call__
    return effect_of(function, len(request.args), request.kwargs, things)


class Callback:
    host = PythonCall

    def __init__(self, ctx: Context, request: Request, packer: CallPacker, effect: Effect) -> None:
        self.ctx, self.request, self.packer, self.effect = ctx, request, packer, effect
        self.packed: Packed = packer.packed
        self.attrs: dict[str, Any] = {}
        self.given = [*request.args, *request.kwargs.values()]
        self.temporary = tuple(n for n, value in enumerate(self.given) if _is_display(ctx, value))
        stack = [
            site for start in (ctx.builder.loc, *ctx.position.callers) for site in start.stack()
        ]
        name = name_of(request.function) if is_constant(request.function) else ""
        self.place = _digest(
            [name, *dict.fromkeys(site[:3] for site in stack if not _starts_frame(site))]
        )
        self.site = _digest([self.place, treedefs.spell(self.packed.treedef, _kind)])

    def stage(self) -> PyValue:
        ctx = self.ctx
        job_of(ctx).calls_python = True
        ctx.output.errors_have_links |= bool(ctx.control.handling)
        example = python_calls.examples.get(self.site)
        if not example or example[0] not in python_calls.seen.get(self.site, ()):
            example = self._foresee()
        outcomes = self._outcomes(example)
        index, *values = self._emit(outcomes)
        ctx.attempt.is_partial |= all(outcome.raised for outcome in outcomes)
        if not outcomes:
            end_path(ctx)
        groups = regroup(values, [outcome.leaves for outcome in outcomes])

        def carry_on(case: int) -> PyValue:
            like = example[1] if example and example[0] == outcomes[case] else ()
            return self._after(outcomes[case], groups[case], like)

        if len(outcomes) == 1:
            return carry_on(0)
        return flow.usable(ctx, flow.switch(ctx, index, range(len(outcomes)), carry_on))

    def _outcomes(self, example: Example | None) -> list[Outcome]:
        request = self.request
        outcomes = list(python_calls.seen.get(self.site, ()))
        if not outcomes and example:
            outcomes = [example[0]]
        if not outcomes and not request.uses_result:
            outcomes = [Outcome(treedefs.tuple_of([treedefs.Constant(None)]))]
        if request.may_raise:
            error = treedefs.tuple_of([treedefs.Held(request.may_raise), treedefs.Held(str)])
            likely = Outcome(treedefs.tuple_of([error]), raised=True)
            outcomes += [likely] * (likely not in outcomes)
        return outcomes

    def _foresee(self) -> Example | None:
        """The outcome on examples of the arguments, where trying that leaves no trace."""
        packer, call = self.packer, self.packed.treedef
        if make := peek(self.request.function, "__adsil_example__"):
            describer = python_calls.Describer(lambda held: held)
            return Outcome(treedefs.tuple_of([describer.describe([make()])])), describer.leaves
        if any(held.example is NO_EXAMPLE for held in packer.held.values()):
            return None
        receiver = next(iter(self.request.args), None)
        name = getattr(self.request.function, "__name__", "")
        draws = is_generator(python_type(receiver)) and hasattr(python_type(receiver), name)
        if draws and not packer.has_functions:
            call = copy.deepcopy(call, {id(self.request.function): self.request.function})
        elif self.effect is Effect.ACTS:
            return None
        state = call_state.CallState(can_rerun=False)
        values = packer.examples(lambda thing: state.hold(copy.deepcopy(thing) if draws else thing))

        def attempt(values: list[Any]) -> Example:
            call_state.current.set(state)
            with warnings.catch_warnings(action="ignore"):
                options = False, self.request.uses_result, id, self.temporary
                return python_calls.perform(call, values, lambda x: x, *options)

        try:
            return None if values is None else copy_context().run(attempt, values)
        except Exception:  # the real arguments may do better
            return None

    def _emit(self, outcomes: Sequence[Outcome]) -> Sequence[Value]:
        ctx, request, effect = self.ctx, self.request, self.effect
        leaves = [leaf for outcome in outcomes for leaf in outcome.leaves]
        holds = self.packer.held or any(type(leaf) is treedefs.Held for leaf in leaves)
        is_pure = effect is Effect.NONE and bool(outcomes) and not holds
        acts = effect is Effect.ACTS
        if acts:
            self.packer.detach_messages()
            start = ctx.loops.open[0].clock if ctx.loops.open else ctx.state.tick()
            start = ctx.output.unit.clock if ctx.output.unit.is_recursive else start
            job_of(ctx).acts_since = min(start, job_of(ctx).acts_since)
        catches = ctx.control.try_scope is not None or ctx.output.unit.try_outside is not None
        host = self.host(
            *(self.place, self.site, self.packed.treedef, tuple(outcomes)),
            *(is_pure, acts, catches, request.uses_result),
            *(ctx.diagnose(_STALE), self.temporary, self._originals() if acts else ()),
            tuple(traps.settings(ctx).items()),
        )
        why = no_derivative(request.function, request.args, request.why, acts, ctx.builder.loc.file)
        attrs = self.attrs | {"why": why.message, "help": why.help, "readonly": True}
        attrs |= {"pure": True} if is_pure else {} if acts else {"observes": True}
        arguments = [self.given[position] for outcome in outcomes for position in outcome.kept]
        kept = {id(leaf) for argument in arguments for leaf in leaves_of(ctx, argument)}
        if keeps := tuple(n for n, leaf in enumerate(self.packed.leaves) if id(leaf) in kept):
            attrs["keeps"] = keeps
        types = (I64, *map(leaf_type, leaves))
        operands, name = self.packed.values, ctx.output.host(host)
        return ctx.builder.emit(ops.callback, *operands, host=name, types=types, **attrs).results

    def _originals(self) -> tuple[tuple[int, int], ...]:
        """Python may keep what the caller has passed in, and see the caller's later changes."""
        known, found = job_of(self.ctx).originals, []
        for position, value in enumerate(self.given if self.host.watches_copies else ()):
            if (original := _original(self.ctx, value)) is not None:
                found.append((position, len(known)))
                known.append(original)
        return tuple(found)

    def _after(self, outcome: Outcome, values: Sequence[Value], like: Sequence[Any]) -> PyValue:
        ctx = self.ctx
        examples = like or [NO_EXAMPLE] * len(values)
        flat = zip(values, examples, strict=True)
        result, *contents = _rebuild(ctx, outcome.parts, flat, not outcome.read_only)
        for position, ticket in zip(outcome.kept, contents[len(outcome.changed) :], strict=True):
            original = self.given[position]
            if position in outcome.changed and python_type(original) is list:
                original = ctx.call(list, [original])  # the items that are about to be replaced
            if isinstance(original, Closure | Generator):
                kept_code.follow(ctx, original, ticket, f"{self.site} {position}")
            elif not _has_only_arrays(original):
                compare_at_end(ctx, original, ticket, f"{self.site} {position}")
        for position, new in zip(outcome.changed, contents, strict=False):
            _write_back(ctx, self.given[position], new, self.request.function)
        if outcome.raised:
            error, message = result
            raise_(ctx, Raised(error.cls, message, error))
        return result


def _is_display(ctx: Context, value: PyValue) -> bool:
    """Whether a list or a dict is written out in the call, and so has no other name."""
    written = getattr(ctx.position.node, "args", ())
    nodes = [n for n in written if type(n) in _DISPLAYS] if type(written) is list else ()
    return isinstance(value, Store) and any(value.site == (ctx.position.path, n) for n in nodes)


def _original(ctx: Context, value: PyValue) -> Any:
    """The real object that a staged one began as or, for an array, the root's parameter."""
    if isinstance(value, Array):
        array = value.value
        while array in ctx.output.origins:
            array = ctx.output.origins[array]
        return array if array in ctx.output.root.function.params else None
    staged = value
    while id(value) in ctx.reads.originals:
        value = ctx.reads.originals[id(value)][1]
    return None if value is staged or isinstance(value, Staged) else value


def _has_only_arrays(value: PyValue) -> bool:
    if isinstance(value, tuple):
        return all(map(_has_only_arrays, value))
    return not isinstance(value, Staged) or isinstance(value, Array | Complex | Scalar | Held)


def _write_back(ctx: Context, argument: PyValue, contents: PyValue, function: PyValue) -> None:
    cls = python_type(argument)
    if cls is np.ndarray:
        containers.set_item(ctx, argument, ..., contents)
    elif cls is list:
        containers.set_item(ctx, argument, slice(None), ctx.call(list, [contents]))
    else:
        message = f"{name_of(function)} runs in Python, and changes a {cls.__name__} made here"
        raise Refusal(message, "pass it an array or a list to change, or make the object outside")


def _rebuild(
    ctx: Context, definition: TreeDef, flat: Iterator[tuple[Value, Any]], writable: bool
) -> Any:
    match definition:
        case treedefs.Node(cls, _, children):
            return tuple.__new__(cls, [_rebuild(ctx, child, flat, writable) for child in children])
        case treedefs.Constant(constant):
            return constant
        case treedefs.Scalar(cls):
            return scalar_of(next(flat)[0], issubclass(cls, np.generic))
        case treedefs.Array():
            return from_ir(ctx, next(flat)[0], True, writable)
        case treedefs.Complex(real, imag):
            return Complex(*(_rebuild(ctx, part, flat, writable) for part in (real, imag)))
        case treedefs.Held(cls):
            value, example = next(flat)
            return Held(value, cls, example)
    treedefs.unexpected(definition)


def _starts_frame(site: Location) -> bool:
    """Whether this is where a transform calls a function, and no call in the source."""
    return site[1:3] == (site.scope.frame.line, site.scope.frame.column)


def _kind(thing: object) -> str:
    """Of a constant: what the types of a result may depend on."""
    if isinstance(thing, str | int | None):
        return repr(thing)
    return thing.__name__ if isinstance(thing, type | FunctionType) else type(thing).__name__


def _digest(parts: Sequence[object]) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:16]
