"""Random smooth functions in disguise, judged at points where the disguises are special.

The oracle is the complex step through the plain form, which no branch of the disguise can touch.
"""

import cmath
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from support import disguises

import adsil

SIZE = 3
_COORDINATES = (0.0, 0.0, 0.0, 0.5, 0.5, 1.0, -0.3)
_LEAVES = ("x[{0}]", "x[{0}]", "(x[{0}] - x[{1}])", "(x[{0}] * x[{1}])", "(x[{0}] - 0.5)")
_JOINS = ("({} + {})", "({} - 0.5 * {})", "({} * (1.0 + {}))", "({} * {})", "(np.tanh({}) + {})")
_LIMITS = ("", ", LIMIT", ", LIMITS[1]", ", SETTINGS.limit", ", LIMIT * (1.0 + abs(x[0]))")
_PLAIN = vars(disguises) | {
    function.__name__: lambda u, limit=None, plain=plain: plain(u)
    for function, plain in disguises.SMOOTH.items()
}


def _within_a_loop(f):
    def twice(x):
        total = np.zeros(SIZE)
        for _ in range(2):
            total += 0.5 * adsil.grad(f)(x)
        return total

    return adsil.jit(twice)


def _mapped(mapping):
    return lambda f: lambda x: mapping(adsil.grad(f))(np.stack([x + 0.123, x]))[1]


MODES: dict[str, Callable] = {
    "grad": adsil.grad,
    "jacfwd": adsil.jacfwd,
    "vjp": lambda f: lambda x: adsil.vjp(f, x)[1](2.0)[0] / 2,
    "vmap": _mapped(adsil.vmap),
    "compiled": _within_a_loop,
    "hessian": adsil.hessian,
    "pmap": _mapped(adsil.pmap),
}


class Program(NamedTuple):
    expression: str
    points: list[list[float]]
    accuracy = 1e-6

    @property
    def source(self):
        imports = "import numpy as np\nfrom support.disguises import *\n"
        return f"{imports}\n\ndef f(x):\n    return {self.expression}\n"

    def plain(self, x):
        return eval(self.expression, {**_PLAIN, "np": cmath, "x": x})

    def gradient(self, x):
        return np.array([self.plain(x + 1e-30j * unit).imag * 1e30 for unit in np.eye(SIZE)])

    def hessian(self, x):
        def rows(h):
            return np.array([self.gradient(x + e) - self.gradient(x - e) for e in h * np.eye(SIZE)])

        return (8 * rows(1e-3) - rows(2e-3)) / 12e-3


def generate(seed, depth=2):
    rng = random.Random(seed)

    def expression(depth):
        if depth == 0:
            inner = rng.choice(_LEAVES).format(*rng.sample(range(SIZE), 2))
        else:
            inner = rng.choice(_JOINS).format(
                expression(depth - 1), expression(rng.randrange(depth))
            )
        function = rng.choice(list(disguises.SMOOTH))
        limit = rng.choice(_LIMITS) if function.__defaults__ else ""
        return f"{function.__name__}({inner}{limit})" if rng.random() < 0.6 else inner

    points = [[0.0] * SIZE, *([rng.choice(_COORDINATES) for _ in range(SIZE)] for _ in range(5))]
    return Program(expression(depth), points)


def verdicts(program, f, mode):
    """For each point "right", "refused" or "wrong", and the evidence. `f` is of the source."""
    derivative = MODES[mode](f)
    for point in map(np.array, program.points):
        wanted = program.hessian(point) if mode == "hessian" else program.gradient(point)
        try:
            found = derivative(point)
        except (adsil.DerivativeError, adsil.CompileError) as error:
            yield "refused", f"at {point}: {error}"
            continue
        floor = 0.1 * max(1, abs(wanted).max())
        is_right = np.allclose(found, wanted, program.accuracy, program.accuracy * floor)
        yield "right" if is_right else "wrong", f"at {point}: {found}, not {wanted}"
