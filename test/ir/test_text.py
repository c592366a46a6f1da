"""Printing then parsing gives the same module; bad text gives only located errors."""

import math
import struct
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.random_sil import generate

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.errors import CompileError
from adsil.ir.module import Const, Function, Module, Symbol, Value, const, unset
from adsil.ir.parser import MAX_CHARACTERS, parse_module
from adsil.ir.printer import print_module
from adsil.ir.source import Frame, Location, Scope, Variable
from adsil.ir.types import F64, I64, array_type
from adsil.ir.verifier import InvalidIRError, verify

SYNTAX = (Path(__file__).parents[1] / "lit/ir/syntax.sil").read_text(encoding="utf-8")
LOCATIONS = (Path(__file__).parents[1] / "lit/ir/locations.sil").read_text(encoding="utf-8")


def structure(module):
    """All of a module but the names of its values and blocks, without asking the printer."""
    numbers = {}

    def number(thing):
        return numbers.setdefault(thing, len(numbers))

    def walk(thing):
        match thing:
            case Const():
                return str(thing.type), walk(thing.value)
            case float():
                return struct.pack("d", thing)
            case Value():
                return number(thing), str(thing.type)
            case Frame() | Scope():
                return number(thing), [walk(getattr(thing, slot)) for slot in thing.__slots__]
            case dict():
                return {key: walk(value) for key, value in thing.items()}
            case tuple() | list():
                return [walk(part) for part in thing]
        return type(thing), thing

    def instruction(i):
        edges = [(number(edge.block), walk(edge.args)) for edge in i.edges]
        return i.op, walk([i.results, i.operands, dict(i.attrs), i.loc]), edges

    return [
        (
            walk([f.name, f.result_types, f.attrs, f.frame]),
            [(number(b), walk(b.params), list(map(instruction, b.instructions))) for b in f.blocks],
        )
        for f in module.functions.values()
    ]


def assert_round_trip(module):
    text = print_module(module)
    again = parse_module(text.encode().decode())
    assert structure(again) == structure(module)
    assert print_module(again) == text


names = st.text(st.characters(exclude_categories=["Cs"]), max_size=5) | st.sampled_from(
    ["0", "1", "x", "x.1", "block0", "inf", "loc", "func", "entry", "\udc80", '") ^0', "a//b"]
)
numbers = st.integers(0, 3)
literals = st.one_of(
    st.floats().map(const),
    st.integers(-(2**63), 2**63 - 1).map(const),
    st.booleans().map(const),
    st.sampled_from([const(-math.nan), unset(F64), unset(array_type(I64, 2))]),
)


@st.composite
def modules(draw):
    """A chain of blocks, with any text in every name and any tangle of frames and scopes."""

    def pick(items):
        return draw(st.sampled_from(items))

    def location():
        scope = pick(scopes)
        file = pick([scope.frame.file, draw(names)])
        return Location(file, draw(numbers), draw(numbers), scope)

    def variable(depth):
        scope = pick(scopes)
        return Variable(
            f"{draw(names)}{len(list(function.instructions()))}",
            scope.frame,
            pick([None, (draw(numbers), 1)]),
            None if depth else pick([None, 1]),
            variable(depth - 1) if depth else None,
            pick([None, scope]),
        )

    def frame(name, caller):
        return Frame(name, draw(names), draw(numbers), 1, caller, pick([None, draw(names)]))

    module, name = Module(), draw(names)
    own = frame(pick([name, draw(names)]), None)
    function = module.add(Function(name, [Value(F64, draw(names))], [], own))
    scopes = [Scope(own, draw(numbers), draw(numbers)) for _ in range(3)]
    for _ in range(draw(numbers)):
        scopes.append(Scope(frame(draw(names), location()), draw(numbers), draw(numbers)))
    build = Builder.at_entry(function)
    for _ in range(draw(numbers)):
        build.loc = location()
        if draw(st.booleans()):  # as in a file without declarations
            build.loc = Location(own.file, 7, 7, Scope(own, 7, 7))
        build.emit(ops.debug_value, draw(literals), variable=variable(draw(numbers)))
        settings = (Symbol(name), variable(1), F64, (1, -0.0), ())
        build.emit(ops.tap, host=draw(names), transforms=settings)
        build.op(ops.neg, function.params[0], unchecked=True).name = draw(names)
        build.loc = location()
        following = function.add_block(draw(names), [F64])
        build.br(following, [1.0])
        build.block = following
    build.return_()
    function.blocks[1:] = draw(st.permutations(function.blocks[1:]))
    return module


@settings(max_examples=150)
@given(modules())
def test_any_names_frames_and_literals_round_trip(module):
    assert_round_trip(module)


@pytest.mark.parametrize("text", [SYNTAX, LOCATIONS, *(generate(seed).text for seed in range(8))])
def test_programs_round_trip(text):
    assert_round_trip(parse_module(text))


def test_the_parser_counts_fields_and_types_calls():
    module = parse_module(SYNTAX)
    (call,) = (i for i in module.functions["f"].instructions() if i.op is ops.call)
    assert (module.field_count, call.attrs["types"]) == (4, (F64, F64))


def test_a_value_may_be_defined_below_its_use():
    text = "func @f() -> i64 {\na:\nbr c\nb:\n%y = neg %x\nreturn %y\nc:\n%x = copy 1\nbr b\n}"
    assert parse_module(text).functions["f"].blocks[1].instructions[0].result.type is I64


@settings(max_examples=300)
@given(st.data())
def test_damaged_text_is_read_or_refused_at_one_of_its_lines(data):
    whole = data.draw(st.sampled_from([SYNTAX, LOCATIONS]))
    words = "\n".join(line for line in whole.split("\n") if "// CHECK" not in line).split(" ")
    position = data.draw(st.integers(0, len(words) - 1))
    words[position] = data.draw(st.sampled_from(words) | st.text(max_size=2))
    text = " ".join(words)
    try:
        module = parse_module(text, "damaged.sil")
    except CompileError as error:
        for diagnostic in error.diagnostics:
            assert diagnostic.file == "damaged.sil"
            assert diagnostic.text == text.split("\n")[diagnostic.line - 1]
    else:
        assert_round_trip(module)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("debug_stop {a=" + "(" * 5000 + ")" * 5000 + "}", "nested more than 50"),
        ("debug_value 1, " + '"x" of(' * 5000 + '"x"' + ")" * 5000, "nested more than 50"),
        ("debug_value unset<" + "array<" * 5000 + "f64" + ">" * 5001, "an element must be"),
        ("%y = neg " + "9" * 5000, "does not fit"),
        (" " * MAX_CHARACTERS, "at most 32 MiB"),
    ],
    ids=range(5),
)
def test_limits(line, message):
    with pytest.raises(CompileError, match=message):
        parse_module(f"func @f() {{\nentry:\n{line}\nreturn\n}}")


def test_a_fault_in_built_ir_points_into_the_printed_text():
    module = parse_module("func @f(%x: f64) -> f64 {\nentry:\n%y = neg %x\nreturn %y\n}")
    del module.functions["f"].entry.instructions[0]
    with pytest.raises(InvalidIRError) as caught:
        verify(module, after="dce")
    first, line, caret, note = str(caught.value).split("\n")
    assert first == "<@f>:4:3: error: %<lost y> is not defined in this function"
    assert line.startswith("  return %<lost y>")
    assert (caret, note) == ("  ^", "note: in the IR after dce")


def test_a_location_from_another_function_is_a_fault():
    module = parse_module(SYNTAX)
    f, other = module.functions.values()
    f.entry.instructions[0].loc = other.start()
    with pytest.raises(InvalidIRError, match="'two words', which is not inlined into"):
        verify(module)


def test_the_docs_name_every_operation():
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    assert [name for name in ops.OPS if f"`{name}`" not in text and f"`{name} " not in text] == []
