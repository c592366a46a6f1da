"""Functions that a C program can call: their header, and the LLVM text that defines them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from string import Formatter
from typing import NamedTuple

from adsil.backend.lowering.unit import Output, symbol_of
from adsil.backend.lowering.writer import Writer, word_count
from adsil.backend.support.language import WORD
from adsil.backend.support.records import ERROR_BYTES
from adsil.backend.switch import TWIN_SUFFIX, read_sentinel
from adsil.backend.text import quote
from adsil.ir.module import Function, Value
from adsil.ir.types import I1, Type

_OPENING = f"""\
/* Written by adsil-opt. Link with the object that --emit obj makes of the same input, and -lm.
 *
 * Each function returns 0, or 1 if it failed; then `error` says where and why. Arrays are dense and
 * in row order, and a derivative has its array's sizes. Any output, and `error`, may be NULL.
 * A gradient returns 2 at a tie or a shortcut: its outputs are then those of the path taken.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef ADSIL_ERROR_DEFINED
#define ADSIL_ERROR_DEFINED
typedef struct {{ char message[{ERROR_BYTES}]; }} adsil_error;
#endif
"""
_CLOSING = "#ifdef __cplusplus\n}\n#endif\n"


class Export(NamedTuple):
    """A function of no tapes, whose array results are dense and as large as its caller expects."""

    name: str  # in C
    function: Function
    parameters: Sequence[str]  # what the header calls them
    results: Sequence[str]
    written: Sequence[bool]  # for each parameter
    doubt: str = ""  # the message for status 2, which a last result of the function then asks for

    @property
    def result_types(self) -> Sequence[Type]:
        return self.function.result_types[: len(self.results)]


def identifier(name: str) -> str:
    return re.sub(r"^(?=\d)|[^A-Za-z0-9_]", "_", name)


def header(exports: Sequence[Export]) -> str:
    return "\n".join([_OPENING, *map(_prototype, exports), _CLOSING])


def _prototype(export: Export) -> str:
    """Names go in comments, where no keyword or macro can meet them."""
    rows = [*_declarations(export), ("adsil_error *", "error")]
    types = [f"{type}," for type, _ in rows[:-1]] + [rows[-1][0]]
    names = [re.sub(r"[^\w .,\[\]'-]", "_", name) for _, name in rows]
    lines = [f"    {type:<17}/* {name} */" for type, name in zip(types, names, strict=True)]
    arrays = sum(param.type.is_array for param in export.function.params)
    is_strict = arrays > 1 and "distinct" in export.function.attrs
    notes = ["/* The arrays may not overlap. */"] * is_strict
    return "\n".join([*notes, f"int {export.name}(", *lines, ");\n"])


def _declarations(export: Export) -> Iterator[tuple[str, str]]:
    for n, name in enumerate(export.parameters):
        type = export.function.params[n].type
        form = "{}" if not type.is_array else "{} *" if export.written[n] else "const {} *"
        yield form.format(type.scalar.c), name
        yield from (("int64_t", f"size {axis} of {name}") for axis in range(type.rank))
    for type, name in zip(export.result_types, export.results, strict=True):
        yield f"{type.scalar.c} *", f"out, {name}"


def define(output: Output, exports: Sequence[Export], sentinel_rows: int = 0) -> None:
    """To be called once the functions are lowered, when all their ways to fail are known.

    With a sentinel, each export leaves a call to its twin while there is a breakpoint.
    """
    if not exports:
        return
    output.definitions += [_definition(output, export, sentinel_rows) for export in exports]
    places = output.unit.describe_places()
    tables = [
        _message(output, places[p], pattern, kinds) for p, _, pattern, kinds in output.unit.sites
    ]
    _table(output, "@adsil.messages", tables)


def _definition(output: Output, export: Export, sentinel_rows: int) -> str:
    function = export.function
    writer = Writer(output, function)
    heading = [part for param in function.params for part in _receive(writer, param)]
    targets = [writer.fresh() for _ in export.results]
    heading += [f"ptr {target}" for target in (*targets, "%error")]
    if sentinel_rows:
        twin = f"i32 @{export.name}{TWIN_SUFFIX}({', '.join(heading)})"
        output.globals[twin] = f"declare {twin}"
        writer.lines += read_sentinel(output, sentinel_rows)
        with writer.rarely("%at_breakpoint"):
            writer.do(f"ret i32 {writer.let(f'call {twin}')}")
    inputs, outputs = (
        writer.alloca(f"[{sum(map(word_count, types))} x i64]")
        for types in ([param.type for param in function.params], function.result_types)
    )
    writer.store_values(inputs, function.params)
    code = f"@{quote(symbol_of(function.name))}"
    passed = (f"ptr {pointer}" for pointer in (code, inputs, outputs, "@adsil.messages", "%error"))
    context = writer.support("ptr", "run_alone", *passed, part="standalone")
    writer.leave_if(writer.let(f"icmp eq ptr {context}, null"))
    for target, type in zip(targets, export.result_types, strict=True):
        _deliver(writer, target, outputs, type)
        outputs = writer.offset(outputs, word_count(type) * WORD)
    writer.support("void", "close_context", f"ptr {context}")
    if export.doubt:
        writer.load_values(outputs, [is_doubtful := Value(I1)])
        text = export.doubt.encode(errors="backslashreplace")[1 - ERROR_BYTES :].decode(
            errors="ignore"
        )
        with writer.rarely(writer.scalar(is_doubtful)):
            arguments = "ptr %error", _text(output, text), f"i64 {len(text.encode()) + 1}"
            writer.support("void", "deliver", *arguments, part="standalone")
            writer.do("ret i32 2")
    start = f"define i32 @{export.name}({', '.join(heading)}) nounwind uwtable {{"
    ending = ["ret i32 0", *writer.cold, "failed:", "ret i32 1", "}"]
    return "\n".join([start, "entry:", *writer.allocas, *writer.lines, *ending])


def _receive(writer: Writer, param: Value) -> list[str]:
    """Bind a parameter to the C parameters that carry it, and declare those."""
    name, type = writer.fresh(), param.type
    if not type.is_array:
        writer.receive(param, [name])
        return [f"{type.scalar.llvm} {'zeroext ' * (type is I1)}{name}"]
    sizes = [writer.fresh() for _ in range(type.rank)]
    writer.receive(param, [writer.no_owner(), name, *sizes, *writer.dense_strides(sizes)])
    return [f"ptr {name}", *(f"i64 {size}" for size in sizes)]


def _deliver(writer: Writer, target: str, words: str, type: Type) -> None:
    source, size = words, str(type.scalar.size)
    if type.is_array:
        writer.load_values(words, [result := Value(type)])
        source = writer.array(result).data
        for length in writer.array(result).sizes:
            size = writer.times(size, length)
    arguments = f"ptr {target}", f"ptr {source}", f"i64 {size}"
    writer.support("void", "deliver", *arguments, part="standalone")


def _message(output: Output, place: Sequence[object], pattern: str, kinds: Sequence[int]) -> str:
    """In the form that `support.standalone` reads."""
    words: list[str] = []
    text = "{}:{}:{}: error: ".format(*place)
    unnumbered = iter(range(len(kinds)))
    for literal, field, _, _ in Formatter().parse(pattern):
        text += literal
        if field is not None:
            detail = int(field) if field.isdecimal() else next(unnumbered, 0)
            words += _text(output, text), f"i64 {detail}", f"i64 {kinds[detail]}"
            text = ""
    name = f"@adsil.message{len(output.globals)}"
    return _table(output, name, [*words, _text(output, text), "i64 -1"])


def _text(output: Output, text: str) -> str:
    name, size = f"@adsil.text{len(output.globals)}", len(text.encode(errors="backslashreplace"))
    output.globals[name] = f"{name} = private constant [{size + 1} x i8] c{quote(text + chr(0))}"
    return f"ptr {name}"


def _table(output: Output, name: str, words: Sequence[str]) -> str:
    types = ", ".join(word.split()[0] for word in words)
    output.globals[name] = f"{name} = private constant {{{types}}} {{{', '.join(words)}}}"
    return f"ptr {name}"
