"""Every scalar operation gives in machine code what it gives in the interpreter."""

import itertools
import math

import numpy as np
import pytest
from support.native import Program, assert_same

from adsil.ir import ops
from adsil.ir.ops.table import SignatureError
from adsil.ir.types import F32, F64, I1, I8, I64, U32, U64

SAMPLES = {
    F64: [0.0, -0.0, 0.3, -2.5, 7.0, 1e300, -(2.0**63), 2.0**63, math.inf, math.nan],
    I64: [0, 1, -1, 2, -7, 64, 2**32, 2**63 - 1, -(2**63)],
    I1: [False, True],
    F32: [0.0, -0.0, 0.3, -2.5, 1e38, math.inf, math.nan],
    U64: [0, 1, 7, 2**63 + 2**39 + 1, 2**64 - 1],
    I8: [0, -1, 127, -128],
    U32: [0, 3, 2**32 - 1],
}


def forms():
    """Each operation with each list of scalar types that it takes."""
    free = [op for op in ops.OPS.values() if op is not ops.tanh_slope]  # whose operands are related
    spellings = [(op, op.name, {}) for op in free if op.evaluate]
    spellings += [(ops.cmp, f"cmp {name}", {"predicate": name}) for name in ops.PREDICATES]
    spellings += [(ops.convert, "convert", {"type": type}) for type in SAMPLES]
    for (op, spelling, attrs), count in itertools.product(spellings, (1, 2, 3)):
        for types in itertools.product(SAMPLES, repeat=count):
            try:
                (result,) = op.signature(types, attrs)
            except SignatureError:
                continue
            yield spelling, types, result


@pytest.mark.parametrize("level", "02")
def test_every_operation_on_edge_values(level):
    table = list(forms())
    assert len(table) > 80
    text = ""
    for n, (spelling, types, result) in enumerate(table):
        params = ", ".join(f"%a{k}: {type}" for k, type in enumerate(types))
        operands = ", ".join(f"%a{k}" for k in range(len(types)))
        attribute = f" {{type={result}}}" * (spelling == "convert")
        text += f"func @f{n}({params}) -> {result} {{\nentry:\n"
        text += f"  %r = {spelling} {operands}{attribute}\n  return %r\n}}\n"
    program = Program(text, level)
    for n, (_, types, _) in enumerate(table):
        for arguments in itertools.product(*(SAMPLES[type] for type in types)):
            program.agrees(f"f{n}", *arguments)


@pytest.mark.parametrize("divisor", [1, 2, 8, 3, -1, -4, 0])
def test_division_by_a_literal(divisor):
    program = Program(
        f"""func @quotient(%a: i64) -> i64 {{
        entry:
          %r = floor_div %a, {divisor}
          return %r
        }}
        func @rest(%a: i64) -> i64 {{
        entry:
          %r = floor_mod %a, {divisor}
          return %r
        }}"""
    )
    for name, a in itertools.product(("quotient", "rest"), SAMPLES[I64]):
        program.agrees(name, a)


def test_the_users_arithmetic_is_not_fused():
    program = Program(
        """func @f(%a: f64, %b: f64, %c: f64, %d: f64) -> f64 {
        entry:
          %p = mul %a, %b
          %q = mul %c, %d
          %r = sub %p, %q
          return %r
        }""",
        fast=True,
    )
    assert program.f(0.1, 0.7, 0.1, 0.7) == (0.0,)


def loop(name, start, body):
    """A function that folds `%s` over the elements `%v` of an array, which `body` may replace."""
    return f"""func @{name}(%x: array<f64>) -> f64 {{
    entry:
      %n = len %x
      br head(0, {start})
    head(%i: i64, %s: f64):
      %more = cmp lt %i, %n
      cond_br %more, body, done
    body:
      %v = get %x[%i] {{unchecked}}
      {body}
      %j = add %i, 1 {{unchecked}}
      br head(%j, %t)
    done:
      return %s
    }}
    """


def test_reductions_keep_nan_wherever_it_is():
    text = loop("top", "-inf", "%t = max %s, %v") + loop("low", "inf", "%t = min %v, %s")
    text += loop("sum", "0.0", "%t = add %s, %v {reorder}")
    program = Program(text, dense={name: [0] for name in ("top", "low", "sum")})
    x = np.random.default_rng(0).normal(size=203)
    for name, expected in (("top", x.max()), ("low", x.min()), ("sum", math.fsum(x))):
        function = program.library.function(name)
        assert function(x)[0] == pytest.approx(expected, rel=1e-13)
        for at in range(len(x)):
            spoilt = x.copy()
            spoilt[at] = math.nan
            assert math.isnan(function(spoilt)[0])


def test_the_fast_variant_gives_way_to_the_exact_one_on_nan():
    text = """func @f(%d: f64, %p: f64) -> f64 {
    entry:
      %s = seed %d
      %t = scale %s, %p
      %r = settle %t
      return %r
    }
    func @g(%a: array<f64>) {
    entry:
      settle_array %a
      return
    }"""
    fast = Program(text, fast=True).library
    f = fast.function("f", exact=Program(text).f)
    assert f(2.0, 3.0) == (6.0,)
    assert_same(f(0.0, math.inf)[0], 0.0)
    g = fast.function("g", exact=lambda a: "exact")
    assert g(np.ones(2000)) == ()
    assert g(np.r_[np.ones(1999), math.nan]) == g(np.array([1, 1, math.nan])[::2]) == "exact"
