"""The host of a call that compiled code leaves to Python.

The code after such a call depends on its *outcome*: the types of its result, or the exception that
it raised. So it is compiled for the outcomes that are foreseen or have been seen, and the host
answers first with which of them came. Any other is learnt, and the code is compiled again.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, ClassVar

import numpy as np

from adsil.ndarrays import is_complex, unsupported
from adsil.runtime import call_state, treedefs, trees
from adsil.runtime.assembly import assemble, take_apart
from adsil.runtime.treedefs import TreeDef
from adsil.runtime.variants import Outdated
from adsil.structs import dataclass

MAX_OUTCOMES = 16
MAX_TUPLE = 32  # a longer one stays in Python
_SITES_KEPT = 100_000
_CHANGED_LATER = (
    "this changes a list or an array that an earlier call in Python kept, which was only a copy"
)


@dataclass(frozen=True)
class Outcome:
    """`parts` are the result, or an exception and its text; then the arguments that `changed`."""

    parts: TreeDef
    changed: tuple[int, ...] = ()
    raised: bool = False
    read_only: bool = False  # its arrays belong to somebody else
    kept: tuple[int, ...] = ()  # the arguments, copies, that Python may go on using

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
    keep: Callable[[Any], object] | None = None,
) -> tuple[Outcome, list[Any]]:
    """Make the call that is defined as (function, arguments, keywords) over flat values.

    `keep` is given each copy of an argument that Python still refers to afterwards.
    """
    function, given, keywords = assemble(call, iter(values))
    count, raised = len(given) - len(keywords), False
    references = list(map(sys.getrefcount, given))
    try:
        parts = [function(*given[:count], **dict(zip(keywords, given[count:], strict=True)))]
    except Exception as error:
        if not catches:
            raise
        parts, raised = [(error, str(error))], True
    if not (uses_result or raised):
        parts = [None]
    kept: tuple[int, ...] = ()
    if keep and not raised:
        now = list(map(sys.getrefcount, given))
        kept = tuple(n for n in _copied(call) if now[n] > references[n])
        for position in kept:
            keep(given[position])
    changed = _changed(call, values, given)
    parts += [_private(given[position]) for position in changed]
    del given
    describer = Describer(hold)
    parts.reverse()
    definition = treedefs.tuple_of([describer.describe(parts) for _ in range(len(parts))])
    outcome = Outcome(definition, changed, raised, describer.read_only, kept)
    return outcome, describer.leaves


def _private(argument: Any) -> Any:
    return argument.copy() if isinstance(argument, np.ndarray) else argument


def _copied(call: TreeDef) -> list[int]:
    definitions = treedefs.children(treedefs.children(call)[1])
    return [n for n, definition in enumerate(definitions) if _is_mutable_copy(definition)]


def _changed(call: TreeDef, values: Sequence[Any], given: Sequence[Any]) -> tuple[int, ...]:
    """The positions of the arguments, copies of compiled code's own, that the call has changed."""
    copied = _copied(call)
    if not copied:
        return ()
    before = assemble(call, iter(values))[1]
    return tuple(n for n in copied if not _same(before[n], given[n]))


def _is_mutable_copy(definition: TreeDef) -> bool:
    if isinstance(definition, treedefs.Node) and issubclass(definition.cls, tuple):
        return any(map(_is_mutable_copy, definition.children))
    if isinstance(definition, treedefs.Applied):
        is_compiled = definition.function is make_worker
        return not is_compiled and any(map(_is_mutable_copy, definition.children))
    return isinstance(
        definition, treedefs.Array | treedefs.Complex | treedefs.Node | treedefs.Stream
    )


def _same(before: Any, after: Any, depth: int = 0) -> bool:
    if before is after or depth > trees.MAX_DEPTH:
        return True
    if type(before) is not type(after):
        return False
    if isinstance(before, np.ndarray | np.generic | float):
        return np.shape(before) == np.shape(after) and _bytes(before) == _bytes(after)
    if isinstance(before, FunctionType) and before.__module__ != __name__:
        return _same(_captured(before), _captured(after), depth + 1)
    if isinstance(before, MethodType):
        return _same(before.__self__, after.__self__, depth + 1)
    if not trees.is_node(type(before)):
        return not isinstance(before, int | str | set) or bool(before == after)
    old, new = trees.parts(before), trees.parts(after)
    return list(old) == list(new) and all(_same(old[key], new[key], depth + 1) for key in old)


def _captured(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]


def _bytes(numbers: Any) -> bytes:
    return np.asarray(numbers).tobytes()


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
            keep = partial(_keep, state) if self.watches_copies else None
            answer = perform(self.call, values, state.hold, self.catches, self.uses_result, keep)
            if self.acts and not all(_same(*pair) for pair in state.kept):
                raise NotImplementedError(_CHANGED_LATER)
        outcome, leaves = answer
        if not self.is_pure:
            state.record(self.place, digest, answer, sum(getattr(a, "nbytes", 0) for a in leaves))
        if outcome not in self.outcomes:
            self._learn(outcome, leaves, state)
        index = self.outcomes.index(outcome)
        groups = [*self._blanks[:index], leaves, *self._blanks[index + 1 :]]
        return [index, *(leaf for group in groups for leaf in group)]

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


def _keep(state: call_state.CallState, given: Any) -> None:
    if isinstance(given, np.ndarray | list | dict):
        state.kept.append((given.copy(), given))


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
) -> FunctionType:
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
    return function


def make_method(function: Callable[..., Any], receiver: object) -> MethodType:
    return MethodType(function, receiver)
