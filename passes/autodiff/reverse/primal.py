"""The forward half of reverse mode: the function itself, with shadows and with what its
pullback's rules will ask for. `records.py` adds the tape's contents afterwards.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set

from adsil.ir import ops
from adsil.ir.analysis.memory import Region, has_rule
from adsil.ir.analysis.stability import Stability
from adsil.ir.build import arrays
from adsil.ir.module import Function, Instruction, Module, Value
from adsil.ir.types import TAPE
from adsil.passes.autodiff.activity import Activity
from adsil.passes.autodiff.launches import DeriveWorker
from adsil.passes.autodiff.shadows import Fields, Shadows, read
from adsil.passes.autodiff.written_rules import require_rule
from adsil.structs import dataclass


@dataclass(frozen=True)
class Derivative:
    """A function in reverse mode. `params` and `results` are the positions of the active ones.

    forward(tape, arguments, shadows of active arguments)
        -> results, shadows of active results, position on the tape
    pullback(tape, position, adjoints of active f64 results, `handed`)
        -> adjoints of active f64 arguments

    `handed` are the positions, among the forward function's parameters, of the arrays that a
    recursion hands down unchanged. The pullback is given them again, so no call records them.
    """

    forward: Function
    pullback: Function
    params: list[int]
    results: list[int]
    handed: Sequence[int] = ()


@dataclass(frozen=True)
class Plan:
    """What the functions of one differentiation share."""

    module: Module
    activity: Activity
    fields: Fields
    derivatives: Mapping[str, Derivative]  # by the original's name
    shown: Set[Region]  # memory that the pullback rewinds, for a debugger to see
    keep_variables: bool
    repeatable: bool  # the pullback may run more than once
    derive_worker: DeriveWorker


class Primal(Shadows):
    """The augmented primal: the rewrite of one function into its forward half, in place."""

    def __init__(self, function: Function, plan: Plan, stability: Stability) -> None:
        super().__init__(function, plan.activity, plan.fields)
        self.plan = plan
        self.stability = stability
        self.tape = Value(TAPE, "tape")
        self.originals = set(function.instructions())
        values = [param for block in function.blocks for param in block.params]
        values += [result for instruction in self.originals for result in instruction.results]
        self.active = {v for v in values if v.type.is_float and plan.activity.is_active(v)}
        # For a call, its callee and the results that were added for the pullback's sake.
        self.calls: dict[Instruction, tuple[Derivative | Function, list[Value]]] = {}
        self.factors: dict[tuple[Instruction, int], Value] = {}  # operands, as they were
        self.overwritten: dict[Instruction, Value] = {}

    def visit(self, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        if op is ops.call:
            self._call(instruction)
            return
        if op is ops.matmul and operands[0] in self.twins:
            for kept, other in ((1, 2), (2, 1)):
                if operands[other] in self.twins:
                    factor = operands[kept]
                    if not self.stability.is_stable(instruction, kept):
                        factor = arrays.copy_of(self.builder, factor)
                    self.factors[instruction, kept] = factor
        for n, array in enumerate(operands) if op is ops.launch else ():
            if array.type.is_array and not self.stability.is_stable(instruction, n):
                self.factors[instruction, n] = arrays.copy_of(self.builder, array)
        is_store = (op is ops.set_ or op is ops.accumulate) and not operands[-1].type.is_memory
        if is_store and self.activity.aliasing.region(operands[0]) in self.plan.shown:
            type, attrs = operands[-1].type, arrays.access_attrs(instruction)
            self.overwritten[instruction] = read(self.builder, operands[:-1], type, attrs)
        super().visit(instruction)

    def _call(self, call: Instruction) -> None:
        name, args, results = call.attrs["callee"], call.operands, list(call.results)
        callee = self.plan.module.functions[name]
        if derivative := self.plan.derivatives.get(name):
            shadows = [self.twin(args[n]) for n in derivative.params if args[n].type.is_memory]
            *twins, position = self.redirect(call, derivative.forward, [self.tape, *args, *shadows])
            twinned = [results[n] for n in derivative.results if results[n].type.is_memory]
            self.twins.update(zip(twinned, twins, strict=True))
            self.calls[call] = derivative, [position]
            return
        if has_rule(callee) and self._passes_derivative(call, callee):
            functions = self.plan.module.functions
            residuals = self.redirect(call, functions[callee.attrs["forward"]], args)
            self.calls[call] = functions[callee.attrs["pullback"]], residuals
        else:
            self.builder.block.instructions.append(call)
        for result in results:
            self.allocate_like([result])

    def _passes_derivative(self, call: Instruction, callee: Function) -> bool:
        has_pullback = "pullback" in callee.attrs
        matters = self.activity.is_active if has_pullback else self.activity.is_needed
        passes = any(map(matters, call.operands)) and any(map(matters, call.results))
        if passes:
            plan = self.plan
            require_rule(plan.module, call, "pullback", self.activity.level, plan.derive_worker)
        return passes
