"""The order of the keys of a dict or a set that the compiler holds."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from adsil.structs import dataclass


@dataclass(frozen=True)
class Edit:
    """A call of a set's method. The `argument` is told from others by its `members`."""

    method: str
    members: tuple[Any, ...]
    argument: Any = field(compare=False)


POP, CLEAR = Edit("pop", (), None), Edit("clear", (), None)  # these take no argument


class Order:
    """A sequence of steps. There is one object for each, so paths that agree merge.

    A dict's steps are its keys. A set's order depends on its whole history, so its steps are the
    keys that were added and the `Edit`s between them, which a real set goes through again.
    """

    __slots__ = ("before", "longer", "step")

    def __init__(self, before: Order | None = None, step: Any = None) -> None:
        self.before, self.step = before, step
        self.longer: dict[Any, Order] = {}

    def then(self, *steps: Any) -> Order:
        order = self
        for step in steps:
            if (type(step), step) not in order.longer:
                order.longer[type(step), step] = Order(order, step)
            order = order.longer[type(step), step]
        return order

    def steps(self) -> list[Any]:
        order, steps = self, []
        while order.before is not None:
            steps.append(order.step)
            order = order.before
        return steps[::-1]

    def as_set(self) -> set[Any]:
        made: set[Any] = set()
        for step in self.steps():
            if step is POP or step is CLEAR:
                getattr(made, step.method)()
            elif type(step) is Edit:
                getattr(made, step.method)(step.argument)
            else:
                made.add(step)
        return made
