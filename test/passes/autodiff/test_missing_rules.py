"""An operation has a rule or declares that it has none. Otherwise it is an error, never a zero."""

import dataclasses

import pytest

from adsil.ir import ops
from adsil.ir.errors import CompileError
from adsil.ir.ops.table import Op, fixed
from adsil.ir.parser import parse_module
from adsil.ir.types import F64, TAPE, array_type
from adsil.passes.autodiff.forward.tangents import HAS_RULE
from adsil.passes.autodiff.reverse.transpose import REVERSES
from adsil.passes.autodiff.transforms import add_gradient, add_jvp
from adsil.passes.base import Level

VECTOR = array_type(F64, 1)
MODES = {"reverse": add_gradient, "forward": add_jvp}

# Each new operation, and code in which the derivative of %y in %x and %a depends on it.
NEW = [
    (Op("cube", fixed([F64], F64)), "%y = cube %x"),
    (Op("total", fixed([VECTOR], F64), reads=(0,)), "%y = total %a"),
    (Op("fill", fixed([VECTOR, F64]), writes=(0,)), "fill %new, %x\n%y = get %new[0]"),
    (Op("clear", fixed([VECTOR]), writes=(0,)), "clear %a\n%y = get %a[0]"),
    (Op("twice", fixed([VECTOR], VECTOR), allocates=True), "%b = twice %a\n%y = get %b[0]"),
    (Op("flip", fixed([VECTOR], VECTOR), is_view=True), "%b = flip %a\n%y = get %b[0]"),
    (Op("shuffle", fixed([VECTOR]), opaque=True), "shuffle %a\n%y = get %a[0]"),
    (
        Op("wipe", fixed([TAPE]), writes=(0,)),
        "%t = alloc_tape\n%p = grow %t, 1\nset %t[%p], %x {field=0}\nwipe %t\n"
        "%y = get %t[%p] {field=0, type=f64}",
    ),
]


def differentiate(monkeypatch, mode, level, op, body):
    monkeypatch.setitem(ops.OPS, op.name, op)
    head = "func @f(%x: f64, %a: array<f64>) -> f64 {\nentry:\n%new = alloc_array f64, 1"
    module = parse_module(f"{head}\n{body}\nreturn %y\n}}")
    return MODES[mode](module, module.functions["f"], level, [0, 1])


def test_every_operation_has_a_rule_in_both_modes_or_declares_none():
    wanting = {op for op in ops.OPS.values() if op.differentiable and not op.is_terminator}
    # `resolve_forks` removes each fork before any pass runs.
    assert wanting - set(REVERSES) == wanting - HAS_RULE == {ops.fork}
    assert all(op.differentiable for op in HAS_RULE)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("level", [Level.O0, Level.O2], ids=str)
@pytest.mark.parametrize(("op", "body"), NEW, ids=[op.name for op, _ in NEW])
def test_an_active_operation_with_no_rule_is_refused(monkeypatch, mode, level, op, body):
    with pytest.raises(CompileError, match=f"'{op.name}': it has no rule for {mode} mode"):
        differentiate(monkeypatch, mode, level, op, body)


@pytest.mark.parametrize("mode", MODES)
def test_no_rule_is_needed_where_no_derivative_passes(monkeypatch, mode):
    cube = NEW[0][0]
    declared = dataclasses.replace(cube, differentiable=False)
    for op, body in [
        (cube, "%c = cube 2.0\n%y = mul %c, %x"),
        (cube, "%c = cube %x\n%y = mul %x, %x"),
        (declared, "%c = cube %x\n%y = mul %c, %x"),
    ]:
        assert differentiate(monkeypatch, mode, Level.O0, op, body).result_types[:2] == [F64, F64]
