"""Forward mode that counts, for each operation, how often a tangent entered it and was lost there.

Started from an input whose derivative is 0, it shows where that input stops mattering.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import has_rule
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder, Operand
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Instruction, Module, Value, const
from adsil.ir.source import Location, Variable
from adsil.ir.types import F64, I64, TAPE
from adsil.passes.autodiff import rules
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.derivatives import add_into
from adsil.passes.autodiff.forward.tangents import Pushforward, Tangents, declare
from adsil.passes.autodiff.reverse.calling import shadows_of
from adsil.passes.autodiff.shadows import Fields
from adsil.passes.autodiff.workspace import Workspace
from adsil.passes.base import Level
from adsil.passes.instrument.preparation import as_written
from adsil.passes.instrument.table import Table

# A site's row. LATEST orders the sites by when a tangent last entered, and the operands are of the
# first loss. For an assignment, OVERWRITER is a later one that left its variable with no tangent,
# and in a variable's first row HOLDER is the assignment that gave it the tangent that it now has.
RAN, ENTERED, LOST, LATEST, LEFT, RIGHT, OVERWRITER, HOLDER = range(8)

# Sites that are no operation: a variable gets a value that is used, or not, or that was passed in.
ASSIGNED, UNUSED, PASSED = "assigned", "unused", "passed"
RULE = "rule"  # a call of a function that has only a pullback

SATURATING = ("tanh", "erf", "erfc", "exp", "exp2", "expm1", "atan", "div")

_LEFT_OVER = 1e-13  # what may remain of tangents that cancel or saturate, relatively


class LossSite(NamedTuple):
    operation: str
    location: Location
    name: str = ""  # of the variable or the callee
    inputs: Sequence[int] = ()  # the parameters that are its own operands


class Tracing(NamedTuple):
    """function(arguments, a tangent for each of `wrt`) -> a table, with a row for each site.

    The first site is the function's start, and counts whether a tangent entered the result.
    """

    function: Function
    sites: list[LossSite]


def add_losses(module: Module, function: Function, wrt: Sequence[int]) -> Tracing:
    function = as_written(module, function)
    workspace, fields = Workspace(module, {function: Request(wrt, [0])}, Level.Og), Fields(module)
    counter, copies = _Counter(module, function, workspace.roots[0]), workspace.active_copies()
    derived = {name: declare(module, copy, workspace.activity) for name, copy in copies.items()}
    for name, copy in copies.items():
        rewrite = _CountedTangents(copy, workspace.activity, fields, module, derived, counter)
        rewrite.rewrite(derived[name].results)
        derived[name].function.blocks = copy.blocks

    root, count = derived[function.name], len(function.params)
    builder = wrapper(module, function, "losses", function.params, wrt)
    args, given = builder.function.params[:count], builder.function.params[count:]
    twins, tape = shadows_of(builder, function, root.params, wrt), builder.op(ops.alloc_tape)
    counter.table.extend(builder, tape, len(counter.sites), 0.0)
    for n, tangent in zip(wrt, given, strict=True):
        if tangent.type.is_float:
            twins[n] = builder.op(ops.seed, tangent)
        else:
            add_into(builder, twins[n], tangent, ops.seed, "the tangent")
    tangents = [twins.get(n) or const(-0.0, args[n].type) for n in root.params]
    results = builder.call(root.function, [*args, *tangents, tape])
    if 0 in root.results:
        reached = _size(builder, [results[len(function.result_types)]])
        builder.call(counter.count, [tape, 0, reached, reached, 0.0, 0.0])
    return Tracing(finish(builder, [counter.table.matrix(builder, tape)]), counter.sites)


def _size(builder: Builder, tangents: Sequence[Value]) -> Value:
    """The sum of the magnitudes in some floats and arrays."""

    def add(total: Value, number: Value) -> Value:
        return builder.op(ops.add, total, builder.op(ops.abs_, number))

    total: Value = const(0.0)
    for tangent in tangents:
        total = arrays.fold_over(builder, total, tangent, add)
    return total


class _Counter:
    """The sites, their table, and the two IR functions that write it."""

    def __init__(self, module: Module, function: Function, root: Function) -> None:
        self.sites = [LossSite("start", function.start())]
        self.table = Table(module, F64, HOLDER + 1)
        self.inputs = {param: n for n, param in enumerate(root.params)}
        self.count, self.assign = (
            wrapper(module, function, role, [Value(type) for type in (TAPE, I64, *types)]).function
            for role, types in (("count", [F64] * 4), ("assign", [I64, F64]))
        )
        self.count.attrs["noinline"] = self.assign.attrs["noinline"] = True
        self._write_count(Builder.at_entry(self.count), *self.count.params)
        self._write_assign(Builder.at_entry(self.assign), *self.assign.params)

    def _write_count(self, builder: Builder, tape: Value, site: Value, *numbers: Value) -> None:
        entering, leaving, *operands = numbers
        row, clock = self.table.row(builder, tape, site), self.table.row(builder, tape, 0)
        row[RAN] = 1.0
        with builder.when(builder.cmp("gt", entering, 0.0)):
            row[LATEST] = clock[HOLDER] = builder.op(ops.add, clock[HOLDER], 1.0)
            row[ENTERED] = builder.op(ops.add, row[ENTERED], 1.0)
            with builder.when(builder.op(ops.not_, builder.cmp("gt", leaving, 0.0))):
                with builder.when(builder.cmp("eq", row[LOST], 0.0)):
                    row[LEFT], row[RIGHT] = operands
                row[LOST] = builder.op(ops.add, row[LOST], 1.0)
        finish(builder, [])

    def _write_assign(
        self, builder: Builder, tape: Value, site: Value, first: Value, size: Value
    ) -> None:
        builder.call(self.count, [tape, site, size, size, 0.0, 0.0])
        variable, has_tangent = self.table.row(builder, tape, first), builder.cmp("gt", size, 0.0)
        with builder.when(builder.op(ops.not_, has_tangent)):
            holder = builder.op(ops.to_int, variable[HOLDER])
            self.table.row(builder, tape, holder)[OVERWRITER] = site
        variable[HOLDER] = builder.op(ops.select, has_tangent, site, 0)
        finish(builder, [])


class _CountedTangents(Tangents):
    """The rewrite of one function, which takes the table as one more parameter."""

    def __init__(
        self,
        function: Function,
        activity: Activity,
        fields: Fields,
        module: Module,
        derived: Mapping[str, Pushforward],
        counter: _Counter,
    ) -> None:
        super().__init__(function, activity, fields, module, derived)
        self._counter, self._tape = counter, Value(TAPE, "losses")
        self._used = _used_values(function)
        self._first_sites: dict[Variable, int] = {}

    def rewrite(self, twinned_results: Sequence[int]) -> None:
        super().rewrite(twinned_results)
        self.function.params.append(self._tape)

    def visit(self, instruction: Instruction) -> None:
        builder, op, operands = self.builder, instruction.op, instruction.operands
        if op.is_debug:
            if op is ops.debug_value and "joined" not in instruction.attrs:
                self._assignment(instruction, instruction.attrs["variable"], operands[0])
        elif op is ops.tap:  # it shows no tangents
            builder.block.instructions.append(instruction)
        elif op is ops.set_ and operands[0].type.is_float_array and operands[0] in self.twins:
            builder.block.instructions.append(instruction)
            old = builder.read(self.twins[operands[0]], *operands[1:-1])
            self.mirror_access(instruction)
            self._count(instruction, op.name, [old], [self.twin(operands[-1])])
        else:
            given = [value for value in operands if value.type.holds_floats]
            super().visit(instruction)
            self._operation(instruction, given)

    def _operation(self, instruction: Instruction, given: list[Value]) -> None:
        op, results = instruction.op, instruction.results
        if op is ops.matmul:
            product, *factors = given
            self._count(instruction, op.name, self._twins_of(factors), self._twins_of([product]))
        elif op is ops.get and given and given[0] in self._counter.inputs:
            self._count(instruction, op.name, self._twins_of(results), self._twins_of(results))
        elif op.is_pure and not op.is_view and any(value.type.is_float for value in given):
            is_check = op is ops.cmp and results[0] not in self._used
            if op is not ops.copy and not is_check:
                inputs = [v for _, v in rules.inputs(instruction)] if op in rules.RULES else given
                self._count(instruction, op.name, self._twins_of(inputs), self._twins_of(results))

    def _twins_of(self, values: Sequence[Value]) -> list[Value]:
        return [self.twins[value] for value in values if value in self.twins]

    def _site(self, instruction: Instruction, operation: str, name: str = "") -> int:
        inputs, sites = self._counter.inputs, self._counter.sites
        own = [inputs[value] for value in instruction.operands if value in inputs]
        sites.append(LossSite(operation, instruction.loc, name, own))
        return len(sites) - 1

    def _count(
        self,
        instruction: Instruction,
        operation: str,
        entering: Sequence[Value],
        leaving: Sequence[Value],
        name: str = "",
    ) -> None:
        if not entering:
            return
        builder, site = self.builder, self._site(instruction, operation, name)
        before, after = _size(builder, entering), _size(builder, leaving)
        if operation in ("add", "sub", *SATURATING):
            after = builder.op(ops.sub, after, builder.op(ops.mul, before, _LEFT_OVER))
        numbers: list[Operand] = [value for value in instruction.operands if value.type.is_float]
        builder.call(
            self._counter.count, [self._tape, site, before, after, *[*numbers, 0.0, 0.0][:2]]
        )

    def _assignment(self, binding: Instruction, variable: Variable, value: Value) -> None:
        made = value.definition
        is_new_array = made is not None and made.op is ops.alloc_array
        is_passed = binding.loc.line == variable.frame.line
        # Any other array may be large, and be bound again and again.
        if value.type.is_float or (value.type.is_float_array and is_new_array and not is_passed):
            kind = PASSED if is_passed else ASSIGNED if value in self._used else UNUSED
            site = self._site(binding, kind, variable.name)
            first = self._first_sites.setdefault(variable, site)
            size = _size(self.builder, self._twins_of([value]))
            self.builder.call(self._counter.assign, [self._tape, site, first, size])

    def _call(self, call: Instruction) -> None:
        callee = self._module.functions[call.attrs["callee"]]
        entering, results = self._twins_of(call.operands), list(call.results)
        entering = [tangent for tangent in entering if tangent.type.holds_floats]
        if callee.name in self._derived:
            super()._call(call)
            call.operands.append(self._tape)
            return
        is_opaque = has_rule(callee) and "tangent" not in callee.attrs
        if is_opaque:  # so each result may depend on each argument
            self.builder.block.instructions.append(call)
            size = self.builder.op(ops.seed, _size(self.builder, entering))
            for result in (result for result in results if result.type.holds_floats):
                if result.type.is_float:
                    self.twins[result] = size
                else:
                    self.allocate_like([result])
                    arrays.fill(self.builder, self.twins[result], size)
        else:
            super()._call(call)
        leaving = [tangent for tangent in self._twins_of(results) if tangent.type.holds_floats]
        self._count(call, RULE if is_opaque else "call", entering, leaving, callee.frame.name)


def _used_values(function: Function) -> set[Value]:
    """Those that something reads. A test that only guards an error reads nothing."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for instruction in function.instructions():
        op, operands = instruction.op, instruction.operands
        for edge in instruction.edges:
            for param, arg in zip(edge.block.params, edge.args, strict=True):
                sources[param].append(arg)
        raises = any(edge.block.terminator.op is ops.raise_ for edge in instruction.edges)
        if op in (ops.copy, ops.and_, ops.or_, ops.not_):
            sources[instruction.result] += operands
        elif op is ops.set_:
            pending += operands[1:]
        elif not (op.is_debug or op is ops.check or op is ops.len_ or raises):
            pending += operands
    used = set(pending)
    for value in pending:
        fresh = set(sources.get(value, ())) - used
        used |= fresh
        pending += fresh
    return used
