"""Forward mode: each active value gets a twin, which is its tangent."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import has_rule
from adsil.ir.build import arrays
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Instruction, Module, Value, absent
from adsil.passes.autodiff import rules
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.derivatives import any_present, no_derivative, rule_result
from adsil.passes.autodiff.forward import ordered
from adsil.passes.autodiff.reverse.differentiate import derive_replay
from adsil.passes.autodiff.shadows import Fields, Shadows
from adsil.passes.autodiff.terms import Linear, Term, total
from adsil.passes.autodiff.workspace import Workspace, prepared, rename_frames
from adsil.passes.autodiff.written_rules import require_rule
from adsil.passes.base import Level
from adsil.passes.debuginfo.names import TANGENT
from adsil.passes.debuginfo.tangent_variables import show_tangents

# Of these, `Shadows` gives views their tangents, `Activity` refuses an active callback, and to
# settle an array leaves its derivative alone.
HAS_RULE = frozenset(
    {*rules.RULES, *ops.ACCESSES, *ops.ORDERED, ops.call, ops.matmul}
    | {ops.view, ops.reshape, ops.callback, ops.settle_array}
)

_SCALED_QUOTIENTS = {(ops.scale, ops.scale_down, 0), (ops.mul, ops.div, 0), (ops.mul, ops.div, 1)}


class Pushforward(NamedTuple):
    """function(arguments, tangents of `params`) -> results, tangents of `results`."""

    function: Function
    params: list[int]
    results: list[int]


def push_forward(
    module: Module, requests: Mapping[Function, Request], level: Level
) -> dict[Function, Pushforward]:
    """Add the functions in forward mode to the module."""
    workspace = Workspace(module, requests, level)
    activity, fields = workspace.activity, Fields(module)
    copies = workspace.active_copies()
    derived = {name: declare(module, copy, activity) for name, copy in copies.items()}
    for name, copy in copies.items():
        tangents = Tangents(copy, activity, fields, module, derived)
        tangents.rewrite(derived[name].results)
        show_tangents(copy, tangents.twins, complete=level is not Level.O2)
        derived[name].function.blocks = copy.blocks
        rename_frames(derived[name].function, "_jvp")
    return {function: derived[function.name] for function in requests}


def _derive_worker(module: Module, worker: Function, level: Level, request: Request) -> Function:
    """(arguments, tangents of the inputs) -> results, tangents of the outputs."""
    with prepared(module, worker, TANGENT, level) as root:
        derived = push_forward(module, {root: request}, level)[root]
    builder = wrapper(module, worker, "tangents", worker.params, request.inputs)
    count, results = len(worker.params), len(worker.result_types)
    args = builder.function.params[:count]
    given = dict(zip(request.inputs, builder.function.params[count:], strict=True))
    twins = [given.get(n) or no_derivative(builder, args[n]) for n in derived.params]
    values = builder.call(derived.function, args + twins)
    found = dict(zip(derived.results, values[results:], strict=True))
    pushed = [found.get(n) or no_derivative(builder, values[n]) for n in request.outputs]
    return finish(builder, values[:results] + pushed)


def declare(module: Module, function: Function, activity: Activity) -> Pushforward:
    params, results = activity.params(function), activity.results(function)
    types = function.result_types + [function.result_types[n] for n in results]
    declared = Function(f"{function.name}_jvp", (), types, function.frame)
    kept = ("noinline", "recomputed", "shared")
    declared.attrs = {key: True for key in kept if key in function.attrs}
    return Pushforward(module.add(declared), params, results)


class Tangents(Shadows):
    """The forward-mode rewrite of one function, in place."""

    kind = TANGENT

    def __init__(
        self,
        function: Function,
        activity: Activity,
        fields: Fields,
        module: Module,
        derived: Mapping[str, Pushforward],
    ) -> None:
        super().__init__(function, activity, fields)
        self._module = module
        self._derived = derived

    def wants_twin(self, value: Value) -> bool:
        return self.activity.is_active(value)

    def visit(self, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        if op is ops.call:
            self._call(instruction)
            return
        if op in ops.ORDERED:
            ordered.push_forward(self, instruction, _derive_worker)
            return
        if op is ops.on_adjoint and "pure" in instruction.attrs:
            if operands[0] in self.twins or operands[0].type.is_float:
                observer = self._module.functions[instruction.attrs["observer"]]
                self.builder.call(observer, [self.twin(operands[0]), *operands[1:]])
            return
        super().visit(instruction)
        if op in rules.RULES:
            self._scalar(instruction)
        elif op is ops.get or op is ops.set_ or op is ops.accumulate:
            content = instruction.result if op is ops.get else operands[-1]
            if content.type.is_float and self.activity.is_active_access(instruction):
                self.mirror_access(instruction)
        elif op is ops.matmul:
            self._matmul(instruction)
        elif op is ops.undo and operands[1] in self.twins and operands[-1].type.is_float:
            tape, array, *index, old = operands
            self.builder.emit(op, tape, self.twins[array], *index, self.twin(old))
        elif op is ops.shrink and operands[0] in self.twins:
            self.builder.emit(op, self.twins[operands[0]], operands[1])
        elif op not in HAS_RULE:
            self.activity.require_inactive(instruction, "forward")

    def _scalar(self, instruction: Instruction) -> None:
        if not self.wants_twin(instruction.result):
            return
        tangent: Value = absent(instruction.result.type)
        overflows = instruction in self.activity.overflowing
        for position, operand in rules.inputs(instruction):
            if (incoming := self.twin(operand)) is not absent(operand.type):
                term = self._through_quotient(instruction, position)
                if term is None:
                    term = rules.apply_rule(
                        self.builder, instruction, position, incoming, overflows
                    )
                tangent = total(self.builder, tangent, term)
        self.twins[instruction.result] = tangent

    def _through_quotient(self, product: Instruction, position: int) -> Value | None:
        """The tangent of (d / y) p by d and y, though that of d / y alone may be out of range.

        This is how a complex quotient's slope comes about, and the curvature of x log(y).
        """
        quotient = product.operands[position].definition
        if quotient is None or (product.op, quotient.op, position) not in _SCALED_QUOTIENTS:
            return None
        (d, y), factor = quotient.operands, Term(self.builder, product.operands[1 - position])
        if quotient.op is ops.div and self.twin(y) is absent(y.type):
            return None
        by_d, by_y = (Linear(self.builder, self.twin(v)) / Term(self.builder, y) for v in (d, y))
        result = Term(self.builder, product.result)
        falling = -by_y.times_derivative(result) if product.op is ops.scale else by_y * -result
        if quotient in self.activity.overflowing:
            falling = falling.unless(abs(Term(self.builder, y)).compare("eq", math.inf))
        return total(self.builder, (by_d * factor).value, falling.value)

    def _matmul(self, matmul: Instruction) -> None:
        product, left, right = matmul.operands
        twins, emit = self.twins, self.builder.emit
        if product not in twins:
            return
        if left in twins:
            kind = rules.product_kind(matmul, kept="right", derivative="left")
            emit(ops.matmul, twins[product], twins[left], right, derivative=kind)
        if right in twins:
            kind = rules.product_kind(matmul, kept="left", derivative="right")
            emit(ops.matmul, twins[product], left, twins[right], derivative=kind)

    def _call(self, call: Instruction) -> None:
        name, args, results = call.attrs["callee"], call.operands, list(call.results)
        callee, is_needed = self._module.functions[name], self.activity.is_needed
        if derived := self._derived.get(name):
            tangents = [self.twin(args[n]) for n in derived.params]
            twins = self.redirect(call, derived.function, args + tangents)
            self.twins.update(zip((results[n] for n in derived.results), twins, strict=True))
        elif has_rule(callee) and any(map(is_needed, args)) and any(map(is_needed, results)):
            self._call_rule(call, callee)
        else:
            self.builder.block.instructions.append(call)
            for result in results:
                self.allocate_like([result])

    def _call_rule(self, call: Instruction, callee: Function) -> None:
        require_rule(self._module, call, "tangent", self.activity.level, derive_replay)
        builder, args = self.builder, call.operands
        results = [result for result in call.results if result.type.holds_floats]
        given = [self.twin_or_zero(builder, arg) for arg in args if arg.type.holds_floats]
        rule = self._module.functions[callee.attrs["tangent"]]
        present = any_present(builder, given)

        def as_derivative(number: Value) -> Value:
            return rule_result(builder, present, number)

        for result, tangent in zip(results, self.redirect(call, rule, args + given), strict=True):
            if result.type.is_float:
                self.twins[result] = as_derivative(tangent)
            elif self.wants_twin(result):
                self.allocate_like([result])
                arrays.transfer(builder, ops.set_, self.twins[result], tangent, as_derivative)
