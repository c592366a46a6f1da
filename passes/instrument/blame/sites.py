"""The operations that may be blamed, described in the words of the source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.module import Const, Function, Instruction, Value
from adsil.ir.source import Frame, Location
from adsil.passes.debuginfo.iterations import open_loops
from adsil.passes.instrument.blame.columns import Place, Site

MAX_NAMED = 4  # variables shown beside an operation's own operands
MAX_DEPTH = 4  # of an operand that is spelled out as an expression

_INFIX = {ops.add: ("+", 1), ops.sub: ("-", 1), ops.mul: ("*", 2), ops.div: ("/", 2)}
_ATOM = 3
_ROLES = {"div": ("numerator", "denominator"), "pow": ("base", "exponent"), "atan2": ("y", "x")}


class _Label(NamedTuple):
    name: str
    value: Value
    indices: Sequence[Value] = ()


def place_of(location: Location) -> Place:
    return Place(*location[:3], location.scope.frame.written_name)


class SiteDescriber:
    """Describes one function's instructions. It must be shown them in order, to learn names."""

    def __init__(self, function: Function) -> None:
        self._loops = open_loops(function)
        self._names: dict[tuple[Value, Frame], str] = {}
        self.written: dict[Value, Value] = {}  # for an operand that has been replaced

    def see(self, instruction: Instruction) -> None:
        if variable := instruction.attrs.get("variable"):
            for value in instruction.results or instruction.operands:
                if not isinstance(value, Const):
                    self._names[value, variable.frame] = variable.name

    def describe(
        self, instruction: Instruction, operation: str, operands: Sequence[Value], deep: bool
    ) -> tuple[Site, list[Value]]:
        """A site and its numbers. With `deep`, these include what the operands are made of."""
        at, markers = instruction.loc, self._loops[instruction]
        roles = _ROLES.get(operation, ("left", "right")) if len(operands) == 2 else ()
        labels, parts = [], list[_Label]()
        for n, operand in enumerate(operands):
            spelled = self._spell(operand, at, MAX_DEPTH, parts)
            name = spelled[0] if spelled else operand.name or (roles[n] if roles else "operand")
            labels.append(self._variable(operand, at) or _Label(name, operand))
        if deep:
            shown = {label.value for label in labels}
            others = {part.value: part for part in parts if part.value not in shown}
            labels += list(others.values())[:MAX_NAMED]
        site = Site(
            operation,
            [place_of(location) for location in (at, *at.callers())],
            [(place_of(marker.loc), marker.attrs.get("axis", "loop")) for marker in markers],
            [(label.name, len(label.indices)) for label in labels],
            len(operands),
        )
        numbers = [marker.operands[0] for marker in markers]
        return site, numbers + [v for label in labels for v in (*label.indices, label.value)]

    def _variable(self, value: Value, at: Location) -> _Label | None:
        """The variable, or the element of one, that holds the value."""
        if name := self._names.get((value, at.scope.frame)):
            return _Label(name, value)
        made = value.definition
        if made is not None and made.op is ops.get:
            array, *indices = made.operands
            if name := self._names.get((array, at.scope.frame)):
                return _Label(name, value, indices)
        return None

    def _spell(
        self, value: Value, at: Location, depth: int, parts: list[_Label]
    ) -> tuple[str, int] | None:
        """The value as an expression with its precedence. Its variables are added to `parts`."""
        value = self.written.get(value, value)
        if isinstance(value, Const):
            return repr(value), _ATOM
        if label := self._variable(value, at):
            parts += [label] if value.type.is_float else []
            return label.name + ("[…]" if label.indices else ""), _ATOM
        made = value.definition
        if made is None or not depth or made.loc[:2] != at[:2] or not made.op.is_pure:
            return None
        spelled = [self._spell(operand, at, depth - 1, parts) for operand in made.operands]
        terms = [term for term in spelled if term is not None]
        if len(terms) < len(spelled) or not terms:
            return None
        if made.op in (ops.copy, ops.to_float):
            return terms[0]
        if made.op not in _INFIX:
            return f"{made.op.name}({', '.join(text for text, _ in terms)})", _ATOM
        sign, level = _INFIX[made.op]
        left, right = (
            text if own >= level + side else f"({text})" for side, (text, own) in enumerate(terms)
        )
        return f"{left} {sign} {right}", level
