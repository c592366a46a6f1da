"""Places the faults that the parser and the verifier find at tokens of the .sil text."""

from __future__ import annotations

import re

from lark import Token

from adsil.ir.errors import Diagnostic
from adsil.ir.module import Instruction
from adsil.ir.syntax import TextError
from adsil.ir.verifier import Fault


def diagnostic_in(error: TextError, file: str, lines: list[str]) -> Diagnostic:
    line, column = position_of(error.token)
    width, text = max(len(error.token), 1), "".join(lines[line - 1 : line])
    return Diagnostic(error.message, file, line, column, width, help=error.help, text=text)


def position_of(token: Token) -> tuple[int, int]:
    return token.line or 1, token.column or 1


def fault_in_text(fault: Fault, token: Token, text: str) -> TextError:
    if fault.value is None:
        return TextError(token, fault.message, fault.help)
    name, start = f"%{fault.value.name}", token.start_pos or 0
    if use := re.compile(rf"{re.escape(name)}(?![\w.])").search(text, start):
        line, column = position_of(token)
        token = Token("VALUE", name, use.start(), line, column + use.start() - start)
    return TextError(token, f"{name} {fault.message}", fault.help)


def signature_error(word: Token, instruction: Instruction, message: str) -> TextError:
    spellings = {str(value.type) for value in instruction.operands}
    if word in ("load", "store") and not str(instruction.operands[0].type).startswith("ref"):
        return TextError(
            word, f"'{word}' takes a ref, but was given {instruction.operands[0].type}"
        )
    help = ""
    if instruction.op.is_pure and "i64" in spellings and spellings <= {"f64", "i64"}:
        help = "1 is an i64 and 1.0 an f64; to_float converts a value"
    return TextError(word, message.replace(f"'{instruction.op.name}'", f"'{word}'", 1), help)
