import abc
import dataclasses
import enum
import functools
import math
from collections import namedtuple
from dataclasses import InitVar, dataclass, field
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

import numpy as np


@dataclass(frozen=True, order=True)
class Vector:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

    __rmul__ = __mul__

    def __neg__(self):
        return self * -1

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __abs__(self):
        return math.sqrt(self @ self)

    def __iter__(self):
        yield self.x
        yield self.y


def operator_methods(x, n):
    position = Vector(x, 1.0)
    for _ in range(n):
        position += 0.1 * -Vector(position.y, position.x * x)
    a, b = sum([position, Vector(1.0)])
    return abs(position) + a * b + (position == Vector(x, 1.0)) + (position < Vector(1.0))


def frozen(x, n):
    v = Vector(x)
    if n > 2:
        v.x = 1.0
    return v.x


class Shape(abc.ABC):
    density = 2.0
    __secret = 3.0

    def __init__(self, size):
        self._size = size

    @abc.abstractmethod
    def area(self): ...

    def mass(self):
        return self.density * self.area() + self.__secret

    @property
    def size(self):
        return self._size

    @size.setter
    def size(self, value):
        self._size = abs(value)

    @staticmethod
    def half(x):
        return x / 2

    @classmethod
    def unit(cls):
        return cls(1.0)


class Square(Shape):
    def area(self):
        return self.size**2


class Ring(Square):
    density = 0.5

    def __init__(self, size, hole=0.25):
        super().__init__(size)
        self.hole = hole

    def area(self):
        return super().area() - Shape.half(self.hole)

    @functools.cached_property
    def rim(self):
        return self.size - self.hole


def inheritance(x, n):
    shapes = [Square(x), Ring(x, hole=n), Ring.unit()]
    shapes[1].size -= 3
    before = shapes[1].rim
    shapes[1].hole = 0
    total = sum(shape.mass() for shape in shapes) + before + shapes[1].rim
    return (
        total + shapes[n % 3].area() + isinstance(shapes[n % 3], Ring) + (type(shapes[0]) is Ring)
    )


def class_chosen_at_run_time(x, n):
    shape = (Ring if n > 2 else Square)(x)
    shape.size = shape.size * 2
    return shape.mass() + getattr(shape, "hole", x) + hasattr(shape, "hole")


def missing_attribute(x, n):
    return Square(x).hole if n > 2 else Shape(x).size if n else x


@dataclass
class Body:
    position: float
    speed: float = 0.0
    trail: list = field(default_factory=list)
    scale: InitVar[float] = 1.0
    energy: float = field(init=False, default=0.0)
    G: ClassVar[float] = 9.0

    def __post_init__(self, scale):
        self.position *= scale

    def step(self):
        self.speed -= 0.1 * self.position / self.G
        self.position += self.speed
        self.trail.append(self.position)


def object_changed_in_a_loop(x, n):
    body, other = Body(x, scale=2.0), Body(1.0)
    for _ in range(n):
        body.step()
    return sum(body.trail) + len(other.trail) + body.energy


def objects_made_in_a_loop(x, n):
    bodies = [Body(x * k) for k in range(n + 1)]
    first = bodies[0]
    for _ in range(3):
        for a in bodies:
            for b in bodies:
                if a is not b:
                    a.speed += 0.01 * (b.position - a.position)
            a.step()
    return first.position + sum(bodies[-1].trail)


def objects_by_index(x, n):
    bodies = [Body(x), Body(2.0), Body(-x)]
    for k in range(n):
        bodies[k % 3].speed += bodies[(k + 1) % 3].position
    return sum(k * body.speed for k, body in enumerate(bodies, 1))


def objects_trade_places(x, n):
    old, new = SimpleNamespace(u=x), SimpleNamespace(u=0.0)
    kept = old
    for _ in range(n):
        new.u = old.u * x + 1
        old, new = new, old
    return old.u + 2 * kept.u


@dataclass(slots=True, kw_only=True)
class Settings:
    gain: float
    offset: Vector = Vector(1.0, 2.0)


def dataclass_functions(x, n):
    settings = Settings(gain=x)
    for _ in range(n):
        settings = dataclasses.replace(settings, gain=settings.gain * x)
    total = sum(getattr(settings.offset, f.name) for f in dataclasses.fields(Vector))
    return total + dataclasses.asdict(settings)["offset"]["y"] * dataclasses.astuple(settings)[0]


class State(NamedTuple):
    u: float
    v: float = 1.0

    @property
    def energy(self):
        return self.u**2 + self.v**2


Pair = namedtuple("Pair", "first second")


def named_tuples(x, n):
    state = State(u=x)
    for _ in range(n):
        state = state._replace(v=state.v - 0.1 * state[0])
    u, v = Pair._make(state)
    return state.energy + u * v + state._asdict()["v"] + len(State._fields) + Pair(1, x).second


class Phase(enum.Enum):
    SOLID = 1
    LIQUID = 2.5
    GAS = "gas"

    def is_fluid(self):
        return self is not Phase.SOLID


class Gear(enum.IntEnum):
    LOW = 1
    HIGH = 2


def enums(x, n):
    phase = Phase.SOLID
    for k in range(n):
        phase = Phase.GAS if k * x > 3 else Phase.LIQUID if phase == Phase.SOLID else phase
    match phase:
        case Phase.GAS:
            x *= 3
        case _:
            x *= phase.value
    gear = Gear(n % 2 + 1)
    return x * gear + phase.is_fluid() + len(phase.name) + len(list(Phase)) + Gear["LOW"]


def match_classes(x, n):
    match Vector(x, n) if n else State(x):
        case Vector(a, y=3):
            return a * a
        case Vector(x=a):
            return a
        case State(u, v):
            return u * v * 5


class Node:
    def __init__(self, value, rest=None):
        self.value, self.rest = value, rest

    def total(self):
        return self.value + (0.5 * self.rest.total() if self.rest else 0)


def linked_list(x, n):
    head = Node(x)
    for k in range(n):
        head = Node(k * x, head)
    total, node = head.total(), head
    while node is not None:
        total, node = total + node.value**2, node.rest
    return total


@functools.total_ordering
class Polynomial:
    def __init__(self, *coefficients):
        self.coefficients = list(coefficients)

    def __call__(self, x):
        return sum(c * x**k for k, c in enumerate(self.coefficients))

    def __len__(self):
        return len(self.coefficients)

    def __getitem__(self, k):
        return self.coefficients[k]

    def __setitem__(self, k, value):
        self.coefficients[k] = value

    def __getattr__(self, name):
        return self.coefficients[int(name[1:])]

    def __float__(self):
        return self(1.0)

    def __eq__(self, other):
        return self[0] == other[0]

    def __lt__(self, other):
        return self[0] < other[0]


OUTSIDE = Polynomial(1.0, 2.0, np.float64(3.0))
CONFIG = SimpleNamespace(rate=0.5, shape=Ring(2.0), origin=State(1.0, 2.0))


def container_methods(x, n):
    p = Polynomial(n, x, 2.0)
    p[n % 3] += x
    return p(x) + len(p) + p.c1 + math.sin(p) + (p >= OUTSIDE) + (p > OUTSIDE) + (p <= OUTSIDE)


def objects_from_outside(x, n):
    return (
        OUTSIDE(x) + CONFIG.rate * CONFIG.shape.mass() * x + CONFIG.origin.energy + OUTSIDE[n % 3]
    )


class Bunch:
    def __init__(self, **fields):
        self.__dict__.update(fields)


def fields_as_a_dict(x, n):
    bunch = Bunch(a=x, b=2.0)
    fields = vars(bunch)
    for _ in range(n):
        bunch.a *= x
        fields["b"] += 1
    return fields["a"] + bunch.b + sum(Bunch(**bunch.__dict__).__dict__.values())
