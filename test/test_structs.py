import dataclasses
from dataclasses import KW_ONLY, field, replace

import pytest

from adsil import structs


def classes(dataclass):
    @dataclass(frozen=True)
    class Base:
        x: int
        note: str = field(default="", repr=False, compare=False)

    @dataclass(slots=True)
    class Row:
        first: int
        items: list = field(default_factory=list)
        _: KW_ONLY
        scale: int = 2
        total: int = field(init=False)

        def __post_init__(self):
            self.total = self.scale * self.first

    @dataclass(frozen=True)
    class Derived(Base):
        y: int = 3

    return Base, Derived, Row


def observations(dataclass):
    base, derived, row = classes(dataclass)
    made = [
        derived(1),
        base(1, "a"),
        base(1),
        base(2),
        derived(1, y=4),
        row(5),
        row(5, [1], scale=3),
    ]
    made.append(replace(made[-1], first=6))
    with pytest.raises(TypeError):
        row(1, [], 2)
    with pytest.raises(TypeError):
        hash(row(1))
    equal = [[a == b for a in made] for b in made]
    shared = row(1).items is row(1).items
    return [*map(repr, made), equal, len({*made[:5]}), shared, row.__match_args__]


def test_classes_behave_as_the_standard_ones():
    assert observations(structs.dataclass) == observations(dataclasses.dataclass)
