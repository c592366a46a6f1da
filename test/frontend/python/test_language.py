"""Compiled functions mean what Python means: values, errors, and slopes by finite differences."""

import math

import numpy as np
import pytest
from support import aliasing
from support.python_cases import CASES
from support.sources import define

from adsil.backend.interpreter import interpret
from adsil.frontend.core.scalars import as_float
from adsil.frontend.core.values import Scalar
from adsil.frontend.staging import stage
from adsil.ir.types import F64, I64
from adsil.ir.verifier import verify
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level

POINTS = [(0.73, 3), (-1.31, 1), (2.17, 0), (1.09, 5)]
STEP = 1e-6


def staged(function, variables):
    def body(ctx):
        x, n = ctx.parameter(F64, "x"), ctx.parameter(I64, "n")
        result = ctx.call(function, [Scalar(x), Scalar(n)])
        return [ctx.ir(as_float(ctx, ctx.number(result)))], None

    program = stage(body, function, variables=variables, keep_named=variables)
    verify(program.module)
    return program


def run(program, function, x, n):
    outer = {read.parameter: read.value for read in program.reads}
    arguments = [x, n, *(outer[parameter] for parameter in program.function.params[2:])]
    return interpret(program.module, function.name, arguments, program.hosts)


@pytest.mark.parametrize("seed", range(25))
def test_random_sharing_of_lists_and_objects(seed):
    function = define(aliasing.program(seed))["f"]
    test_agrees_with_python(function, variables=seed % 5 > 0)


@pytest.mark.parametrize("variables", [False, True], ids=["plain", "named"])
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_agrees_with_python(function, variables):
    program = staged(function, variables)
    compiled = program.function
    if compiled.result_types and not variables:
        compiled = add_gradient(program.module, compiled, Level.O2, (0,))
        verify(program.module)
    for x, n in POINTS:
        try:
            with np.errstate(all="ignore"):
                value = float(function(x, n))
                slope = (function(x + STEP, n) - function(x - STEP, n)) / (2 * STEP)
        except Exception as error:
            with pytest.raises(type(error)) as raised:
                run(program, compiled, x, n)
            if function.__name__ in ("assertion", "raising", "own_exception"):
                assert str(raised.value) == str(error)
            continue
        got, *gradient = run(program, compiled, x, n)
        assert math.isclose(got, value, rel_tol=1e-12, abs_tol=1e-12), (x, n)
        for found in gradient:
            assert math.isclose(found, slope, rel_tol=1e-5, abs_tol=1e-6 * (1 + abs(value))), (x, n)
