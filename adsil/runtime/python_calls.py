"""The host of a call that compiled code leaves to Python.

The code after such a call depends on its *outcome*: the types of its result, or the exception that
it raised. So it is compiled for the outcomes that are foreseen or have been seen, and the host
answers first with which of them came. Any other is learnt, and the code is compiled again.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar
from functools import cached_property, partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, ClassVar

import numpy as np

from adsil.ir.errors import CompileError, Diagnostic
from adsil.ndarrays import is_complex, unsupported
from adsil.runtime import call_state, treedefs, trees
from adsil.runtime.assembly import assemble, take_apart
from adsil.runtime.copies import Copy, Kept
from adsil.runtime.kept_code import Items, lend_function
from adsil.runtime.treedefs import TreeDef
from adsil.runtime.variants import Outdated
from adsil.structs import dataclass

MAX_OUTCOMES = 16
MAX_TUPLE = 32  # a longer one stays in Python
_SITES_KEPT = 100_000
WATCHED = 4  # the latest copies that Python has kept, which are checked after each call


@dataclass(frozen=True)
class Outcome:
    """`parts` are the result, or an exception and its text; then the arguments that `changed`."""

    parts: TreeDef
    changed: tuple[int, ...] = ()
    raised: bool = False
    read_only: bool = False  # its arrays belong to somebody else
    kept: tuple[int, ...] = ()  # the arguments that Python may go on using; `parts` ends with a
    # ticket for each

    @property
    def leaves(self) -> list[treedefs.Leaf]:
        return treedefs.leaves(self.parts)


seen: dict[str, list[Outcome]] = {}  # by site
# While the call that learnt it lasts: an outcome and its leaves, to foresee the calls that follow.
examples: dict[str, tuple[Outcome, list[Any]]] = {}


class Describer:
    """Takes a result apart. What compiled code cannot own is held by `hold`."""

    def __init__(self, hold: Callable[[Any], Any]) -> None:
        self._hold = hold
        self.leaves: list[Any] = []
        self.read_only = False

    def describe(self, box: list[Any]) -> TreeDef:
        """Of the box's last item, which is taken out so that its references can be counted."""
        value = box.pop()
        cls = type(value)
        if (cls is tuple or trees.is_named_tuple(cls)) and len(value) <= MAX_TUPLE:
            box, value = [*value[::-1]], None
            children = tuple(self.describe(box) for _ in range(len(box)))
            return treedefs.Node(cls, tuple(range(len(children))), children)
        if value is NotImplemented:  # by which an operator's method declines
            return treedefs.Constant(value)
        is_plain = value is None or cls in (float, bool) or (cls is int and abs(value) < 2**63)
        if is_complex(value) and cls is not np.ndarray:
            is_plain = True
        if cls is np.ndarray and (is_complex(value) or not unsupported(value)):
            # One that somebody else may write to stays where it is, to be read at each use.
            self.read_only |= not value.flags.writeable
            is_plain = not value.flags.writeable or _is_unshared(value)
        if is_plain or (isinstance(value, np.generic) and not unsupported(value)):
            return take_apart(value, self.leaves)
        self.leaves.append(self._hold(value))
        return treedefs.Held(cls)


def _is_unshared(array: Any) -> bool:
    """Whether nothing but the caller's one variable leads to its memory."""
    local = object()
    own = sys.getrefcount(local) + 1  # the caller's, or that of the view before it
    while sys.getrefcount(array) <= own and type(array) is np.ndarray:
        if array.base is None:
            return True
        array = array.base
    return False


def perform(
    call: TreeDef,
    values: Sequence[Any],
    hold: Callable[[Any], Any],
    catches: bool = False,
    uses_result: bool = True,
    keep: Callable[[Kept], int] | None = None,
    temporary: Collection[int] = (),
    originals: Mapping[int, Any] | None = None,
) -> tuple[Outcome, list[Any]]:
    """Make the call that is defined as (function, arguments, keywords) over flat values.

    `keep` gives a ticket for each argument that Python still refers to afterwards. `originals` are
    the caller's own objects, by position, which serve for copies that are just like them.
    """
    function, given, keywords = assemble(call, iter(values))
    given, copies, lent = list(given), {}, {}
    twins = assemble(call, iter(values))[1] if _copied(call) else ()
    for n in _copied(call):
        copies[n] = Copy(given[n], twins[n], n in temporary)
        if originals and n in originals and copies[n].contents(originals[n]) == copies[n].before:
            given[n], lent[n] = originals[n], _shallow(originals[n])
            copies[n] = Copy(given[n], twins[n])
    for each in copies.values():
        each.count_references()
    count, raised = len(given) - len(keywords), False
    try:
        parts = [function(*given[:count], **dict(zip(keywords, given[count:], strict=True)))]
    except Exception as error:
        if not catches:
            raise
        parts, raised = [(error, str(error))], True
    if not (uses_result or raised):
        parts = [None]
    for each in copies.values():
        each.count_references()
    changed = tuple(n for n in copies if copies[n].contents(given[n]) != copies[n].before)
    results = {n: _private(given[n], lent.get(n)) for n in changed if n in lent}
    tickets = {}
    for n in copies if keep and not raised else ():
        if keep and (kept := copies[n].kept(given[n], n in changed)):
            tickets[n] = keep(kept)
    parts += [results.pop(n) if n in lent else _private(given[n]) for n in changed]
    parts += tickets.values()
    del given, copies
    describer = Describer(hold)
    parts.reverse()
    definition = treedefs.tuple_of([describer.describe(parts) for _ in range(len(parts))])
    outcome = Outcome(definition, changed, raised, describer.read_only, tuple(tickets))
    return outcome, describer.leaves


def _shallow(original: Any) -> Any:
    return original.copy() if isinstance(original, np.ndarray | list) else None


def _private(argument: Any, before: Any = None) -> Any:
    """Its contents. An original is set back, since it is for compiled code to make the change."""
    after = _shallow(argument)
    if before is not None:
        argument[... if isinstance(argument, np.ndarray) else slice(None)] = before
    return argument if after is None else after


def _copied(call: TreeDef) -> list[int]:
    definitions = treedefs.children(treedefs.children(call)[1])
    return [n for n, definition in enumerate(definitions) if _is_mutable_copy(definition)]


def _is_mutable_copy(definition: TreeDef) -> bool:
    if isinstance(definition, treedefs.Node) and issubclass(definition.cls, tuple):
        return any(map(_is_mutable_copy, definition.children))
    if isinstance(definition, treedefs.Applied):
        is_compiled = definition.function is make_worker
        has_cells = definition.function in (make_function, Items)
        return has_cells or (not is_compiled and any(map(_is_mutable_copy, definition.children)))
    return isinstance(
        definition, treedefs.Array | treedefs.Complex | treedefs.Node | treedefs.Stream
    )


@dataclass(frozen=True)
class PythonCall:
    """`place` names the call in the source, and `site` adds the kinds of its arguments."""

    place: str
    site: str
    call: TreeDef
    outcomes: tuple[Outcome, ...]
    is_pure: bool
    acts: bool
    catches: bool
    uses_result: bool
    if_stale: Diagnostic
    temporary: tuple[int, ...]  # the arguments that are written out in the call
    originals: tuple[tuple[int, int], ...]  # for an argument, its place in the state's `originals`
    errors: tuple[tuple[str, Any], ...]  # the settings of the `np.errstate`s around it
    watches_copies: ClassVar[bool] = True

    @cached_property
    def _blanks(self) -> list[list[Any]]:
        """What is given for the leaves of each outcome when another has come."""
        return [
            [np.zeros([0] * leaf.rank) if type(leaf) is treedefs.Array else 0 for leaf in leaves]
            for leaves in (outcome.leaves for outcome in self.outcomes)
        ]

    def __call__(self, *values: Any) -> list[Any]:
        state = call_state.current.get()
        digest = None if self.is_pure else _digest(values)
        answer = None if self.is_pure else state.replay(self.place, digest)
        if answer is None:
            state.has_acted |= self.acts
            state.in_python = object()
            try:
                answer = self._perform(state, values)
            except Exception as error:
                self._record_failure(state, digest, error)
                raise
            finally:
                state.in_python = None
        outcome, leaves = answer
        if outcome.raised and not self.catches:  # as it was replayed
            raise state.objects[leaves[0]]
        if not self.is_pure:
            state.record(self.place, digest, answer, sum(getattr(a, "nbytes", 0) for a in leaves))
        if state.is_overtaken:
            state.is_overtaken, state.was_overtaken = False, True
            if reason := state.why_not_again():
                raise RuntimeError(f"another thread has changed the same object, and {reason}")
            raise Outdated
        if outcome not in self.outcomes:
            self._learn(outcome, leaves, state)
        index = self.outcomes.index(outcome)
        groups = [*self._blanks[:index], leaves, *self._blanks[index + 1 :]]
        return [index, *(leaf for group in groups for leaf in group)]

    def _record_failure(
        self, state: call_state.CallState, digest: Hashable, error: Exception
    ) -> None:
        """The run that recovers from an error must not make this call again."""
        if self.acts and state.can_rerun and not isinstance(error, CompileError):
            describer = Describer(state.hold)
            parts = treedefs.tuple_of([describer.describe([(error, str(error))])])
            state.record(self.place, digest, (Outcome(parts, raised=True), describer.leaves), 0)

    def _perform(
        self, state: call_state.CallState, values: Sequence[Any]
    ) -> tuple[Outcome, list[Any]]:
        def keep(kept: Kept) -> int:
            kept.where = self.if_stale
            state.kept.append(kept)
            return len(state.kept) - 1

        originals = {n: state.originals[k] for n, k in self.originals if state.originals}
        options = self.catches, self.uses_result, keep if self.watches_copies else None
        with np.errstate(**dict(self.errors)) if self.errors else nullcontext(), self._shown(state):
            answer = perform(self.call, values, state.hold, *options, self.temporary, originals)
        for kept in state.kept[-WATCHED:] if self.acts else ():
            kept.require_unchanged()
        return answer

    def _shown(self, state: call_state.CallState) -> AbstractContextManager[Any]:
        if not state.shown or type(self) is UnwatchedCall:
            return nullcontext()
        shown, state.shown = state.shown, []
        with ExitStack() as stack:
            for each in shown:
                stack.enter_context(each)
            return stack.pop_all()

    def _learn(self, outcome: Outcome, leaves: list[Any], state: call_state.CallState) -> None:
        if len(seen) > _SITES_KEPT:
            seen.clear()
        known = seen.setdefault(self.site, [])
        if outcome not in known:
            if len(known) == MAX_OUTCOMES:
                raise TypeError(f"this call has given results of more than {MAX_OUTCOMES} types")
            known.append(outcome)
            state.learnt.append(partial(known.remove, outcome))
        if reason := state.why_not_again():
            raise TypeError(f"this call gave a result of a new type, and {reason}")
        pairs = zip(outcome.leaves, leaves, strict=True)
        things = [state.objects[leaf] if type(of) is treedefs.Held else leaf for of, leaf in pairs]
        examples[self.site] = outcome, things
        weakref.finalize(state, examples.pop, self.site, None)
        raise Outdated


@dataclass(frozen=True)
class UnwatchedCall(PythonCall):
    """One of our own, which sees to the copies that it keeps."""

    watches_copies = False


@dataclass(frozen=True)
class StillAlike:
    """The host that is shown, as compiled code ends, the original of a copy that was kept."""

    call: TreeDef

    def __call__(self, *values: Any) -> tuple[()]:
        _, (ticket, original), _ = assemble(self.call, iter(values))
        call_state.current.get().kept[ticket].require_like(original)
        return ()


_workers: ContextVar[Sequence[Callable[..., Any]]] = ContextVar("workers")


@dataclass(frozen=True)
class SolverCall(PythonCall):
    """One that is given compiled functions, which the call's definition makes by `make_worker`."""

    watches_copies = False

    def __call__(self, workers: Any, *values: Any) -> list[Any]:
        token = _workers.set(workers)
        try:
            return super().__call__(*values)
        finally:
            _workers.reset(token)


def make_worker(index: int, *captures: Any) -> Callable[..., Any]:
    """A function of floats and float arrays, with one result."""
    worker = _workers.get()[index]

    def call(*args: Any) -> Any:
        given = [np.array(a, float, order="C") if np.ndim(a) else float(a) for a in args]
        return worker(*given, *captures)[0]

    return call


def _digest(values: Sequence[Any]) -> Hashable:
    return tuple(hash(v.tobytes()) if type(v) is np.ndarray else v for v in values)


def make_function(
    home: FunctionType,
    path: tuple[int, ...],
    captured: Sequence[tuple[str, Any]],
    given_defaults: Sequence[tuple[str, Any]],
) -> Callable[..., Any]:
    """A function that compiled code defined. `path` leads to its code among those of `home`."""
    cells, defaults = dict(captured), dict(given_defaults)
    code: CodeType = home.__code__
    for index in path:
        code = code.co_consts[index]
    outer = dict(zip(home.__code__.co_freevars, home.__closure__ or (), strict=True))
    closure = tuple(
        CellType(cells[name]) if name in cells else outer.get(name, CellType())
        for name in code.co_freevars
    )
    positional = code.co_varnames[: code.co_argcount]
    given = tuple(defaults[name] for name in positional if name in defaults)
    function = FunctionType(code, home.__globals__, None, given, closure)
    function.__kwdefaults__ = {n: value for n, value in defaults.items() if n not in positional}
    return lend_function(function, cells | defaults)


def make_method(function: Callable[..., Any], receiver: object) -> MethodType:
    return MethodType(function, receiver)
