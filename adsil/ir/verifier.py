"""Checks all that a pass or a back end may assume of a module, in time linear in its size.

Blocks
- A block ends with a terminator and has no other. `br` has one edge, `cond_br` two, others none.
- An edge leads to a block of the same function, never to the entry, and has an argument of the
  right type for each of that block's parameters.
- No block or instruction appears twice. A block may be unreachable.
Values
- A value is defined once, and a result's `definition` is its instruction.
- Every use is of a literal or a value of the same function. In a reachable block, the definition
  dominates the use.
Types
- Operands, attributes and results fit the operation's signature.
- Each attribute is one that the operation, or a function, declares, and of the declared kind.
- `return` gives the function's result types; `call` matches its callee's parameters and results.
- The message of a `raise` or `check` is a pattern that its operands can fill in.
Functions
- A function is filed under its name, and every symbol names a function of the module.
- `forward` and `pullback` come together. They and `tangent` have the types that docs/ir.md gives.
Tapes
- A field is below `Module.field_count`, and at one offset it has one type throughout the module.
Debug information
- Every location and variable lies in the function's own frame or in one inlined into it.
- A variable's scope is in the variable's frame.
- In one frame no two derivatives share a name, and no derivative is an argument.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.errors import CompileError, Diagnostic
from adsil.ir.module import Block, Const, Function, Instruction, Module, Value, symbols_in
from adsil.ir.ops.attributes import OF_FUNCTION, Declared, misfit
from adsil.ir.ops.table import SignatureError
from adsil.ir.printer import FunctionText, symbol, type_list
from adsil.ir.source import Frame, Variable
from adsil.ir.types import TAPE, Type

MAX_FAULTS = 20
EDGE_COUNTS = {ops.br: 1, ops.cond_br: 2}

Place = Function | Block | Instruction


class Fault(NamedTuple):
    """A broken invariant. If there is a `value`, the message goes on from its name."""

    function: Function
    place: Place
    message: str
    value: Value | None = None
    help: str = ""


class InvalidIRError(CompileError):
    """IR that a pass or the front end built is invalid: the fault is not in the user's program."""


def verify(module: Module, after: str = "") -> None:
    """Raise `InvalidIRError`, pointing into the printed IR. `after` names what made the module."""
    texts: dict[Function, FunctionText] = {}
    diagnostics = []
    for function, place, message, value, help in find_faults(module):
        text = texts[function] = texts.get(function) or FunctionText(function)
        row = text.row(place)
        line = text.lines[row]
        note = f"in the IR after {after}" if after else "in the IR as printed"
        diagnostics.append(
            Diagnostic(
                f"{text.value(value)} {message}" if value else message,
                f"<{symbol(function.name)}>",
                row + 1,
                len(line) - len(line.lstrip()) + 1,
                notes=(note,),
                help=help,
                text=line,
            )
        )
    if diagnostics:
        raise InvalidIRError(diagnostics)


def find_faults(module: Module) -> list[Fault]:
    faults: list[Fault] = []
    fields: dict[tuple[int, int], Type] = {}
    for name, function in module.functions.items():
        faults += _Verifier(module, function, fields).run(name)
    return faults[:MAX_FAULTS]


def result_types(op: ops.Op, types: Sequence[Type], attrs: Mapping[str, Any]) -> Sequence[Type]:
    """The operation's signature, applied. Its `SignatureError` is a whole message."""
    try:
        return op.signature(types, attrs)
    except SignatureError as error:
        raise SignatureError(f"'{op.name}' {error}, but was given {type_list(types)}") from None


def _types(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]


def _floats(types: Iterable[Type]) -> list[Type]:
    return [type for type in types if type.holds_floats]


class _Verifier:
    def __init__(
        self, module: Module, function: Function, fields: dict[tuple[int, int], Type]
    ) -> None:
        self.module = module
        self.function = function
        self.fields = fields
        self.faults: list[Fault] = []
        self.homes: dict[Value, Block] = {}
        self.blocks = set(function.blocks)
        self.frames = {function.frame}  # those known to lie in the function's own
        self.variables: set[Variable] = set()
        self.derivatives: dict[tuple[Frame, str], Variable] = {}

    def fail(self, place: Place, message: str, value: Value | None = None, help: str = "") -> None:
        self.faults.append(Fault(self.function, place, message, value, help))

    def run(self, name: str) -> list[Fault]:
        self.check_structure()
        if not self.faults:  # the graph can be walked
            self.check_uses()
            for block in self.function.blocks:
                for instruction in block.instructions:
                    self.check_instruction(instruction)
        if name != self.function.name:
            self.fail(self.function, f"the module files this function under {symbol(name)}")
        self.check_rules()
        return self.faults

    def check_structure(self) -> None:
        homes = self.homes
        seen: set[Block | Instruction] = set()
        for block in self.function.blocks:
            if block in seen:
                self.fail(block, "this block appears twice")
                continue
            seen.add(block)
            for param in block.params:
                if param in homes or isinstance(param, Const):
                    self.fail(block, "is defined twice", param)
                elif param.definition is not None:
                    self.fail(block, "is a parameter, but has a defining instruction", param)
                homes[param] = block
            last = block.instructions[-1] if block.instructions else None
            if last is None or not last.op.is_terminator:
                self.fail(last or block, "a block must end with br, cond_br, return or raise")
            for instruction in block.instructions:
                if instruction in seen:
                    self.fail(instruction, "this instruction appears twice")
                    continue
                seen.add(instruction)
                for result in instruction.results:
                    if result in homes:
                        self.fail(instruction, "is defined twice", result)
                    elif result.definition is not instruction:
                        self.fail(instruction, "has another instruction as its definition", result)
                    homes[result] = block
                if instruction.op.is_terminator or instruction.edges:
                    self.check_terminator(instruction, last)

    def check_terminator(self, instruction: Instruction, last: Instruction | None) -> None:
        name, count = instruction.op.name, EDGE_COUNTS.get(instruction.op, 0)
        if len(instruction.edges) != count:
            self.fail(instruction, f"'{name}' takes {('no', 'one', 'two')[count]} block labels")
        elif instruction.results:
            self.fail(instruction, f"'{name}' has no results")
        elif instruction is not last:
            self.fail(instruction, f"'{name}' ends its block, but more instructions follow")
        for edge in instruction.edges:
            given, wanted = _types(edge.args), _types(edge.block.params)
            if edge.block not in self.blocks:
                self.fail(instruction, "this jumps to a block that is not in the function")
            elif edge.block is self.function.entry:
                help = "start the loop in a block of its own"
                self.fail(instruction, "nothing may jump to the entry block", help=help)
            elif given != wanted:
                takes = f"takes {type_list(wanted)}, but was given {type_list(given)}"
                self.fail(instruction, f"block '{edge.block.name}' {takes}")

    def check_uses(self) -> None:
        flow = ControlFlow(self.function)
        visible: set[Value] = set()
        defined: list[list[Value]] = []
        for block, entering in flow.walk():
            if not entering:
                visible.difference_update(defined.pop())
                continue
            own = list(block.params)
            defined.append(own)
            visible.update(own)
            for instruction in block.instructions:
                for value in instruction.uses():
                    if value not in visible and not isinstance(value, Const):
                        self.fail_use(instruction, block, value)
                own += instruction.results
                visible.update(instruction.results)
        for block in self.function.blocks:
            for instruction in () if block in flow.incoming else block.instructions:
                for value in instruction.uses():
                    if value not in self.homes and not isinstance(value, Const):
                        self.fail_use(instruction, block, value)

    def fail_use(self, instruction: Instruction, block: Block, value: Value) -> None:
        home = self.homes.get(value)
        if home is None:
            self.fail(instruction, "is not defined in this function", value)
        elif home is block:
            self.fail(instruction, "is used before it is defined", value)
        else:
            message = f"is defined in block '{home.name}', which does not dominate this use"
            self.fail(instruction, message, value, "pass it along as a block argument")

    def check_instruction(self, instruction: Instruction) -> None:
        op, attrs = instruction.op, instruction.attrs
        types = [value.type for value in instruction.operands]
        if instruction.loc.scope.frame not in self.frames:
            self.check_frame(instruction, instruction.loc.scope.frame, "location")
        if attrs and not self.check_attributes(instruction, f"'{op.name}'", op.attributes):
            return
        try:
            results = list(result_types(op, types, attrs))
        except SignatureError as error:
            return self.fail(instruction, str(error))
        if results != (found := [value.type for value in instruction.results]):
            gives = f"gives {type_list(results)}, not {type_list(found)}"
            return self.fail(instruction, f"'{op.name}' {gives}")
        if op is ops.return_ and types != self.function.result_types:
            wanted = f"{symbol(self.function.name)} returns {type_list(self.function.result_types)}"
            self.fail(instruction, f"{wanted}, but this returns {type_list(types)}")
        elif op is ops.call:
            self.check_call(instruction, types, results)
        elif not attrs:
            return
        elif op in ops.ACCESSES and types[0] is TAPE:
            self.check_field(instruction, (results or types)[-1])
        elif op is ops.raise_ or op is ops.check:
            self.check_message(instruction, types[op is ops.check :])
        else:
            self.check_symbols(instruction, attrs)
        if "variable" in attrs and attrs["variable"] not in self.variables:
            self.check_variable(instruction, attrs["variable"])

    def check_attributes(
        self, place: Function | Instruction, owner: str, declared: Declared
    ) -> bool:
        for key, value in place.attrs.items():
            if problem := misfit(owner, declared, key, value):
                self.fail(place, problem.message, help=problem.help)
                return False
        return True

    def check_symbols(self, place: Place, attrs: Mapping[str, Any]) -> bool:
        for value in symbols_in(attrs):
            if value not in self.module.functions:
                self.fail(place, f"there is no function {symbol(value)}")
                return False
        return True

    def check_call(self, call: Instruction, types: list[Type], results: list[Type]) -> None:
        if "callee" not in call.attrs:
            self.fail(call, "'call' takes a function and its arguments: call @g(%x)")
        elif self.check_symbols(call, call.attrs):
            callee = self.module.functions[call.attrs["callee"]]
            name, params = symbol(callee.name), _types(callee.params)
            if types != params:
                takes = f"takes {type_list(params)}, but was given {type_list(types)}"
                self.fail(call, f"{name} {takes}")
            elif results != callee.result_types:
                returns = f"returns {type_list(callee.result_types)}, not {type_list(results)}"
                self.fail(call, f"{name} {returns}")

    def check_field(self, access: Instruction, type: Type) -> None:
        field = access.attrs["field"]
        known = self.fields.setdefault((field, access.attrs.get("offset", 0)), type)
        if not 0 <= field < self.module.field_count:
            self.fail(access, f"the module has no tape field {field}")
        elif known is not type:
            self.fail(access, f"tape field {field} holds {known} elsewhere, but {type} here")

    def check_message(self, instruction: Instruction, types: list[Type]) -> None:
        try:
            instruction.attrs["message"].format(*(0.0 if type.is_float else 0 for type in types))
        except (ValueError, LookupError, AttributeError, TypeError):
            message = f"the message is not a pattern for {type_list(types)}"
            self.fail(instruction, message, help="write {} for an operand and {{ for a brace")

    def check_frame(self, instruction: Instruction, frame: Frame, what: str) -> None:
        while frame not in self.frames:
            self.frames.add(frame)
            if frame.caller is None:
                outside = f"frame '{frame.name}', which is not inlined into this function"
                return self.fail(instruction, f"this {what} is in {outside}")
            frame = frame.caller.scope.frame

    def check_variable(self, instruction: Instruction, variable: Variable) -> None:
        self.variables.add(variable)
        name = variable.name
        self.check_frame(instruction, variable.frame, "variable")
        if variable.scope is not None and variable.scope.frame is not variable.frame:
            self.fail(instruction, f'the scope of "{name}" is not in its frame')
        if variable.subject is None and not name.startswith("derivative of '"):
            return
        if variable.argument is not None:
            self.fail(instruction, f'"{name}" is a derivative, so it cannot be an argument')
        if self.derivatives.setdefault((variable.frame, name), variable) != variable:
            frame = variable.frame.name
            self.fail(instruction, f"two derivatives in frame '{frame}' are named \"{name}\"")

    def check_rules(self) -> None:
        function, attrs = self.function, self.function.attrs
        if not self.check_attributes(function, "a function", OF_FUNCTION):
            return
        if not self.check_symbols(function, attrs):
            return
        params, results = _types(function.params), function.result_types
        if ("forward" in attrs) != ("pullback" in attrs):
            self.fail(function, "a rule for reverse mode needs both 'forward' and 'pullback'")
        elif "forward" in attrs:
            given = self.module.functions[attrs["forward"]].result_types
            residuals = given[len(results) :]
            self.check_rule("forward", params, results + residuals)
            self.check_rule("pullback", residuals + _floats(results), _floats(params))
        if "tangent" in attrs:
            self.check_rule("tangent", params + _floats(params), results + _floats(results))

    def check_rule(self, key: str, params: list[Type], results: list[Type]) -> None:
        rule = self.module.functions[self.function.attrs[key]]
        if (_types(rule.params), rule.result_types) != (params, results):
            wanted = f"{type_list(params)} -> {type_list(results)}"
            found = f"{type_list(_types(rule.params))} -> {type_list(rule.result_types)}"
            self.fail(self.function, f"the {key} {symbol(rule.name)} must be {wanted}, not {found}")
