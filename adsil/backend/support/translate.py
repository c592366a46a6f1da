"""Turns the support code into LLVM text. `language.py` says what it may contain.

Every variable is a stack slot, which LLVM then promotes. Our own source is the only input, so a
construct outside the language is an internal error.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterable
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

from adsil.backend import machine
from adsil.backend.support import cpython, language
from adsil.backend.support.language import OFFSETS, WORD, Static
from adsil.backend.text import double, quote

_ARITHMETIC = {
    ast.Add: ("add", "fadd"),
    ast.Sub: ("sub", "fsub"),
    ast.Mult: ("mul", "fmul"),
    ast.Div: ("", "fdiv"),
    ast.FloorDiv: ("sdiv", ""),
    ast.Mod: ("srem", ""),
    ast.BitAnd: ("and", ""),
    ast.BitOr: ("or", ""),
    ast.LShift: ("shl", ""),
    ast.RShift: ("ashr", ""),
}
_COMPARISONS = {
    ast.Eq: ("icmp eq", "fcmp oeq"),
    ast.NotEq: ("icmp ne", "fcmp une"),
    ast.Lt: ("icmp slt", "fcmp olt"),
    ast.LtE: ("icmp sle", "fcmp ole"),
    ast.Gt: ("icmp sgt", "fcmp ogt"),
    ast.GtE: ("icmp sge", "fcmp oge"),
}
_BUILT_IN = {"min": "smin", "max": "smax"}
_LOOP_SETTINGS = (  # vectors are written out, and only constant trip counts are worth unrolling
    "!0 = distinct !{!0, !1, !2}",
    '!1 = !{!"llvm.loop.unroll.runtime.disable"}',
    '!2 = !{!"llvm.loop.isvectorized", i32 1}',
)


class _Typed(NamedTuple):
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def _type(annotation: str) -> str:
    lanes = f"<{machine.vector_lanes()} x double>"
    return {"float": "double", "None": "void", "CInt": "i32", "Lanes": lanes}.get(annotation, "i64")


def _symbol(function: Callable[..., Any]) -> str:
    if hasattr(function, "external"):
        return f"@{function.__name__}"
    return f"@adsil{'_' if hasattr(function, 'exported') else '.'}{function.__name__}"


@cache
def _definitions(module: ModuleType) -> dict[str, ast.FunctionDef]:
    body = ast.parse(inspect.getsource(module)).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


def translate(modules: Iterable[ModuleType]) -> str:
    """The functions that these modules export. Other modules' exports are only declared."""
    own = {module.__name__ for module in modules}
    pending: list[Any] = [
        value
        for module in modules
        for value in vars(module).values()
        if hasattr(value, "exported") and value.__module__ in own
    ]
    texts: dict[object, str] = {}
    while pending:
        item = pending.pop()
        if item in texts:
            continue
        if isinstance(item, Static):
            texts[item] = _static(item)
        elif hasattr(item, "external") or (
            hasattr(item, "exported") and item.__module__ not in own
        ):
            # Their addresses go in the code: on ARM, a table of them may be linked out of reach.
            local = "dso_local " * (item.__module__ == cpython.__name__)
            texts[item] = f"declare {local}{_heading(item)} nounwind"
        else:
            texts[item] = _define(item, pending)
    return "\n".join([*texts.values(), *_LOOP_SETTINGS])


def _static(item: Static) -> str:
    if item.text:
        text = quote(item.text + "\0")
        return f"@adsil.{item.name} = internal constant [{len(item.text) + 1} x i8] c{text}"
    return f"@adsil.{item.name} = internal global [{item.size} x i8] zeroinitializer, align 64"


def _heading(function: Callable[..., Any]) -> str:
    types = {name: _type(annotation) for name, annotation in function.__annotations__.items()}
    result = types.pop("return")
    return f"{result} {_symbol(function)}({', '.join(f'{t} %{n}' for n, t in types.items())})"


def _define(function: Any, referred: list[Any]) -> str:
    if hasattr(function, "body"):
        body = "\n".join(function.body).replace("$V", _type("Lanes"))
        body = body.replace("$N", str(machine.vector_lanes()))
        referred += [function.needs] if function.needs else []
    else:
        body = _Body(function, referred).text()
    linkage = "" if hasattr(function, "exported") else "internal "
    inlining = "alwaysinline " if hasattr(function, "inline") else ""
    attributes = f"{inlining}nounwind uwtable {machine.tuning()}"
    return f"define {linkage}{_heading(function)} {attributes} {{\n{body}\n}}"


class _Body:
    """One function's statements. It adds the functions and statics that they name to `referred`."""

    def __init__(self, function: Any, referred: list[Any]) -> None:
        self._function, self._referred = function, referred
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._variables: dict[str, str] = {}
        self._arrays: set[str] = set()
        self._loops: list[tuple[str, str]] = []  # where `continue` and `break` go
        self._count = 0

    def text(self) -> str:
        module = inspect.getmodule(self._function)
        assert module is not None
        definition = _definitions(module)[self._function.__name__]
        annotations = self._function.__annotations__
        for name in (argument.arg for argument in definition.args.args):
            self._assign(ast.Name(name), _Typed(_type(annotations[name]), f"%{name}"))
        self._run(definition.body[bool(ast.get_docstring(definition)) :])
        end = "ret void" if annotations["return"] == "None" else "unreachable"
        return "\n".join([*self._slots, *self._lines, end])

    def _name(self) -> str:
        self._count += 1
        return f"t.{self._count}"

    def _let(self, type: str, text: str) -> _Typed:
        name = self._name()
        self._lines.append(f"%{name} = {text}")
        return _Typed(type, f"%{name}")

    def _end(self, terminator: str, following: str = "") -> None:
        self._lines += [terminator, f"{following or self._name()}:"]

    def _run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([ast.Name(name)], ast.BinOp(ast.List([item]), ast.Mult(), length)):
                self._local_array(name, self._value(item), int(self._value(length).text))
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)):
                values = [self._value(source) for source in sources]
                for target, value in zip(targets, values, strict=True):
                    self._assign(target, value)
            case ast.Assign([target], source):
                self._assign(target, self._value(source))
            case ast.AugAssign(target, op, source):
                self._assign(target, self._value(ast.BinOp(target, op, source)))
            case ast.Expr(source):
                self._value(source)
            case ast.Return(result):
                self._end(f"ret {self._value(result) if result else 'void'}")
            case ast.If(test, body, otherwise):
                yes, no, after = self._name(), self._name(), self._name()
                self._branch(test, yes, no, yes)
                self._run(body)
                self._end(f"br label %{after}", no)
                self._run(otherwise)
                self._end(f"br label %{after}", after)
            case ast.While(test, body):
                self._loop(test, body, [])
            case ast.For(target, ast.Call(ast.Name("range"), bounds), body):
                start, stop, *step = bounds if bounds[1:] else [ast.Constant(0), *bounds]
                limit = ast.Name(self._name())
                self._run([ast.Assign([limit], stop), ast.Assign([target], start)])
                assert isinstance(target, ast.Name)
                advance = ast.AugAssign(target, ast.Add(), step[0] if step else ast.Constant(1))
                self._loop(ast.Compare(target, [ast.Lt()], [limit]), body, [advance])
            case ast.Continue() | ast.Break():
                self._end(f"br label %{self._loops[-1][isinstance(node, ast.Break)]}")
            case _:
                raise NotImplementedError(ast.dump(node))

    def _local_array(self, name: str, item: _Typed, length: int) -> None:
        self._slots.append(f"%{name}.slot = alloca [{length} x {item.type}]")
        self._variables[name] = item.type
        self._arrays.add(name)
        for index in range(length):
            self._assign(ast.Subscript(ast.Name(name), ast.Constant(index)), item)

    def _loop(self, test: ast.expr, body: list[ast.stmt], advance: list[ast.stmt]) -> None:
        head, inside, latch, after = (self._name() for _ in range(4))
        self._end(f"br label %{head}", head)
        self._branch(test, inside, after, inside)
        self._loops.append((latch, after))
        self._run(body)
        self._loops.pop()
        self._end(f"br label %{latch}", latch)
        self._run(advance)
        self._end(f"br label %{head}, !llvm.loop !0", after)

    def _branch(self, test: ast.expr, yes: str, no: str, following: str) -> None:
        truth = self._let("i1", f"icmp ne {self._value(test)}, 0")
        self._end(f"br {truth}, label %{yes}, label %{no}", following)

    def _assign(self, target: ast.expr, value: _Typed) -> None:
        if isinstance(target, ast.Name) and target.id not in self._variables:
            self._variables[target.id] = value.type
            self._slots.append(f"%{target.id}.slot = alloca {value.type}")
        place = self._place(target)
        assert place.type == value.type, ast.dump(target)
        self._lines.append(f"store {value}, ptr {place.text}")

    def _place(self, node: ast.expr) -> _Typed:
        """Where a variable, field or item is, with the type of what it holds."""
        match node:
            case ast.Name(name):
                return _Typed(self._variables[name], f"%{name}.slot")
            case ast.Subscript(ast.Name(name), index) if name in self._arrays:
                type, at = self._variables[name], self._value(index)
                return self._let(type, f"getelementptr {type}, ptr %{name}.slot, {at}")
            case ast.Attribute(base, field):
                index = ast.Constant(OFFSETS[field] // WORD)
                return self._place(ast.Subscript(base, index))
            case ast.Subscript(base, index):
                pointer = self._let("ptr", f"inttoptr {self._value(base)} to ptr")
                return self._let("i64", f"getelementptr i64, {pointer}, {self._value(index)}")
        raise NotImplementedError(ast.dump(node))

    def _global(self, node: ast.expr) -> Any:
        """What a global name, or a class's constant, stands for. None for anything else."""
        if isinstance(node, ast.Name) and node.id not in self._variables:
            return self._function.__globals__[node.id]
        if isinstance(node, ast.Attribute) and isinstance(owner := self._global(node.value), type):
            return getattr(owner, node.attr)
        return None

    def _constant(self, value: Any) -> _Typed:
        if isinstance(value, float):
            return _Typed("double", double(value))
        if isinstance(value, int):
            return _Typed("i64", str(int(value)))
        self._referred.append(value)
        symbol = f"@adsil.{value.name}" if isinstance(value, Static) else _symbol(value)
        return self._let("i64", f"ptrtoint ptr {symbol} to i64")

    def _choose(self, test: ast.expr, yes: ast.expr, no: ast.expr) -> _Typed:
        result = ast.Name(self._name())
        self._statement(ast.If(test, [ast.Assign([result], yes)], [ast.Assign([result], no)]))
        return self._value(result)

    def _value(self, node: ast.expr) -> _Typed:
        if (known := self._global(node)) is not None:
            return self._constant(known)
        match node:
            case ast.Constant(value):
                return self._constant(value)
            case ast.BinOp(left, op, right):
                a, b = self._value(left), self._value(right)
                return self._let(a.type, f"{_ARITHMETIC[type(op)][a.type != 'i64']} {a}, {b.text}")
            case ast.Compare(left, [comparison], [right]):
                a, b = self._value(left), self._value(right)
                compare = _COMPARISONS[type(comparison)][a.type != "i64"]
                return self._let(
                    "i64", f"zext {self._let('i1', f'{compare} {a}, {b.text}')} to i64"
                )
            case ast.UnaryOp(ast.Not(), operand):
                return self._value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.UnaryOp(ast.USub(), operand):
                a = self._value(operand)
                return self._let(a.type, f"sub i64 0, {a.text}" if a.type == "i64" else f"fneg {a}")
            case ast.BoolOp(op, [first, *rest]):  # gives a truth value, not an operand
                others = ast.BoolOp(op, rest) if rest else ast.Constant(isinstance(op, ast.And))
                if isinstance(op, ast.And):
                    return self._choose(first, others, ast.Constant(False))
                return self._choose(first, ast.Constant(True), others)
            case ast.Subscript(table, index) if isinstance(floats := self._global(table), tuple):
                items = ", ".join(str(self._constant(item)) for item in floats)
                vector = f"<{len(floats)} x double> <{items}>"
                return self._let("double", f"extractelement {vector}, {self._value(index)}")
            case ast.IfExp(test, yes, no):
                return self._choose(test, yes, no)
            case ast.Call(ast.Name("stack"), [size]):
                count, slot = eval(ast.unparse(size), self._function.__globals__), self._name()
                self._slots.append(f"%{slot} = alloca i8, i64 {count}, align 16")
                return self._let("i64", f"ptrtoint ptr %{slot} to i64")
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, [self._value(argument) for argument in arguments])
        place = self._place(node)
        return self._let(place.type, f"load {place.type}, ptr {place.text}")

    def _call(self, name: str, arguments: list[_Typed]) -> _Typed:
        listed = ", ".join(map(str, arguments))
        if name in _BUILT_IN:
            return self._let("i64", f"call i64 @llvm.{_BUILT_IN[name]}.i64({listed})")
        callee = self._function.__globals__[name]
        if isinstance(callee, type) or callee is language.address_of:
            return arguments[0]
        *parameters, result = map(_type, callee.__annotations__.values())
        assert parameters == [argument.type for argument in arguments], name
        self._referred.append(callee)
        call = f"call {result} {_symbol(callee)}({listed})"
        if result == "void":
            self._lines.append(call)
            return _Typed(result, "")
        value = self._let(result, call)
        return self._let("i64", f"sext {value} to i64") if result == "i32" else value
