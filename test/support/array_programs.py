"""Small NumPy programs, staged and run in the strict interpreter, and held against NumPy itself.

A program is statements, the last of which is its result. The names of `INPUTS` that it uses are its
arguments.
"""

import ast
import os
import traceback
from typing import NamedTuple
from unittest import mock

import numpy as np
from support.library_cases import assert_same, flat, is_float, leaves, slope
from support.sources import define

import adsil
from adsil.api.boundary.known import Known
from adsil.backend.interpreter import interpret
from adsil.frontend import arrays
from adsil.frontend.core.values import scalar_of
from adsil.frontend.staging import stage
from adsil.ir.errors import diagnostic_of
from adsil.ir.types import OF_NUMPY, array_type
from adsil.ir.verifier import verify
from adsil.ndarrays import stride_order
from adsil.passes.autodiff.transforms import add_vjp
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise

_rng = np.random.default_rng(1)
INPUTS = {
    "x": 0.6,
    "n": 3,
    "z": np.array(1.25),
    "e": np.zeros(0),
    "v": np.array([0.31, -0.72, 0.86, -0.13, 0.57]),
    "w": np.array([1.3, 0.4, 2.2, 0.9, 1.6]),
    "k": np.array([3, 0, 4, 1, 1]),
    "b": np.array([True, False, True, True, False]),
    "r": np.array([0.7, -0.2, -1.1, 0.45]),
    "c": np.array([[0.5], [-1.4], [0.8]]),
    "m": _rng.uniform(-1, 1, (3, 4)),
    "s": _rng.uniform(-1, 1, (4, 4)),
    "t": _rng.uniform(-1, 1, (2, 3, 4)),
}
ERRORS = (ArithmeticError, IndexError, TypeError, ValueError)
_WEIGHED = """
def weighed(weights, *args):
    result = f(*args)
    parts = result if isinstance(result, tuple) else (result,)
    floats = [part for part in parts if np.result_type(part) == float]
    return sum([np.sum(weight * part) for weight, part in zip(weights, floats)]), result
"""


def strided(array):
    """The same elements, backwards along every other place of a larger array."""
    view = np.zeros([2 * size for size in array.shape], array.dtype)
    view = view[(*[slice(None, None, -2)] * array.ndim, ...)]
    view[...] = array
    return view


def resized(random):
    """Inputs like `INPUTS`, but for the numbers and a few sizes."""

    def resize(array):
        sizes = [size if random.random() < 0.8 else random.randrange(7) for size in array.shape]
        return np.resize(array, sizes)

    arrays = {name: resize(a) for name, a in INPUTS.items() if isinstance(a, np.ndarray)}
    return (
        INPUTS
        | arrays
        | {"x": random.choice([0.6, -0.4, 1.5]), "n": random.choice([3, 3, 0, 1, 4])}
    )


LAYOUTS = {"C": np.ndarray.copy, "F": lambda array: array.copy("F"), "strided": strided}


class Outcome(NamedTuple):
    result: object
    arguments: list
    error: tuple = ()  # its class and its line


class Program:
    def __init__(self, text, layout="C", inputs=INPUTS):
        self.text, self.lay_out = text, LAYOUTS[layout]
        tree = ast.parse(text)
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self.inputs = {name: value for name, value in inputs.items() if name in used}
        if isinstance(tree.body[-1], ast.Expr):
            tree.body[-1] = ast.Return(tree.body[-1].value)
        body = "".join(f"    {line}\n" for line in ast.unparse(tree).splitlines())
        self.function = define(f"def f({', '.join(self.inputs)}):\n{body}", {"np": np})["f"]

    def arguments(self, direction=None, distance=0.0):
        values = list(self.inputs.values())
        for place, step in (direction or {}).items():
            values[place] = values[place] + distance * step
        return [
            self.lay_out(np.asarray(value)) if isinstance(given, np.ndarray) else value
            for value, given in zip(values, self.inputs.values(), strict=True)
        ]

    def in_numpy(self, *move):
        arguments = self.arguments(*move)
        try:
            with np.errstate(all="ignore"):
                return Outcome(self.function(*arguments), arguments)
        except ERRORS as error:
            frames = traceback.extract_tb(error.__traceback__)
            line = next(frame.lineno for frame in frames if frame.name == "f")
            return Outcome(None, arguments, (type(error), line))

    def staged(self, keep_named=False):
        """Its `extra` holds what staging asked about the arguments, with the answers."""

        answers = {}

        def body(ctx):
            passed, staged = {}, []
            for name, value in zip(self.inputs, self.arguments(), strict=True):
                type = OF_NUMPY[np.asarray(value).dtype.name]
                if isinstance(value, np.ndarray):
                    param = ctx.parameter(array_type(type, value.ndim), name)
                    dense, order = value.flags.c_contiguous, stride_order(value)
                    staged.append(arrays.from_ir(ctx, param, dense, order=order))
                else:
                    param = ctx.parameter(type, name)
                    staged.append(scalar_of(param))
                passed[param] = value
            known = Known(ctx.output.origins, passed.get)
            ctx.reads.oracle = lambda value: answers.setdefault(value, known(value))
            ctx.function.attrs["distinct"] = True
            result = ctx.call(self.function, staged)
            return [_ir(ctx, leaf) for leaf in leaves(result) if leaf is not None], None

        program = stage(body, self.function, variables=keep_named, keep_named=keep_named)
        verify(program.module)
        program.extra = answers
        return program

    def passes_guards_of(self, program):
        """Whether code that was staged for other arguments claims to serve these too."""
        known = Known({}, dict(zip(program.function.params, self.arguments(), strict=True)).get)
        return all(answer in (None, known(value)) for value, answer in program.extra.items())

    def check_values(self, keep_named=False, program=None):
        """The result or the error and its line, and the effects on the arguments."""
        program = program or self.staged(keep_named)
        wanted, arguments = self.in_numpy(), self.arguments()
        try:
            found = interpret(program.module, program.function.name, arguments, program.hosts)
        except ERRORS as error:
            if not wanted.error:
                raise
            kinds = (
                [issubclass(cls, kind) for kind in ERRORS] for cls in (type(error), wanted.error[0])
            )
            assert next(kinds) == next(kinds), self.text
            assert diagnostic_of(error).line == wanted.error[1], self.text
        else:
            assert not wanted.error, f"{self.text} should raise {wanted.error}"
            assert_same(found, _present(wanted.result), self.text)
        assert_same(arguments, wanted.arguments, f"the arguments of {self.text}")

    def check_derivative(self, level=Level.O2):
        def vjp(wrt, cotangents):
            program = self.staged(keep_named=level is not Level.O2)
            module = program.module
            forward, pullback = add_vjp(module, program.function, level, wrt)
            optimise(module, [forward, pullback], level)
            *found, tape = interpret(module, forward.name, self.arguments(), program.hosts)
            return found, interpret(module, pullback.name, [tape, *cotangents], program.hosts)

        self._check_vjp(vjp)

    def check_compiled(self, level="2"):
        """The same of machine code, through the public functions."""

        def vjp(wrt, cotangents):
            scope = define(_WEIGHED, {"np": np, "f": self.function})
            gradient = adsil.grad(scope["weighed"], tuple(k + 1 for k in wrt), has_aux=True)
            with mock.patch.dict(os.environ, ADSIL_OPT=level):
                gradients, found = gradient(tuple(cotangents), *self.arguments())
            return _present(found), gradients

        self._check_vjp(vjp)

    def _check_vjp(self, vjp):
        """A random cotangent's pullback along a random direction, against finite differences."""
        rng, results = np.random.default_rng(0), _present(self.in_numpy().result)
        values = enumerate(self.inputs.values())
        direction = {place: _random(rng, value) for place, value in values if is_float(value)}
        cotangents = [_random(rng, leaf) for leaf in results if is_float(leaf)]
        if not direction or not cotangents:
            return
        found, gradients = vjp(list(direction), cotangents)
        assert_same(found, results, self.text)
        wanted = slope(lambda h: flat(self.in_numpy(direction, h).result) @ flat(cotangents))
        along = flat(gradients) @ flat(list(direction.values()))
        np.testing.assert_allclose(along, wanted, rtol=1e-6, atol=1e-7, err_msg=self.text)


def _ir(ctx, leaf):
    return leaf.value if isinstance(leaf, arrays.Array) else ctx.ir(leaf)


def _present(result):
    return [leaf for leaf in leaves(result) if leaf is not None]


def _random(rng, like):
    return np.asarray(rng.normal(size=like.shape)) if isinstance(like, np.ndarray) else rng.normal()
