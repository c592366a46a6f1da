"""What the tokens for numbers, strings, symbols and types in a .sil file mean."""

from __future__ import annotations

import json
import math
import struct

from lark import Token

from adsil.ir.module import Const, Symbol, const, unset
from adsil.ir.syntax import Generic, TextError, Word, first_token
from adsil.ir.types import F64, I64, SCALARS, TAPE, Type, array_type

MAX_RANK = 64
MAX_POSITION = 2**31 - 1  # of a line, a column or an argument

WORDS = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}
_SIMPLE_TYPES = {str(type): type for type in (*SCALARS, TAPE)}
_LISTED = ", ".join(map(str, SCALARS))


def read_string(token: Token, quoted: str | None = None) -> str:
    try:
        return str(json.loads(quoted or str(token), strict=False))
    except ValueError:
        help = "a backslash is written \\\\"
        raise TextError(token, "this string has an unknown escape", help) from None


def read_symbol(token: Token) -> Symbol:
    return Symbol(read_string(token, token[1:]) if token[1] == '"' else token[1:])


def read_number(token: Token) -> Const:
    text, _, suffix = token.partition(":")
    digits = text.lstrip("+-")
    type = _SIMPLE_TYPES.get(suffix) if suffix else I64 if digits.isdigit() else F64
    if type is None or not (type.is_integer if digits.isdigit() else type.is_float):
        help = "write a float as 1.0:f32, and an integer as 1:u8"
        raise TextError(token, f"this is no literal of type {suffix}", help)
    if type.is_integer:
        if len(digits) > 100 or int(text) not in type.scalar.integers:
            raise TextError(token, f"this integer does not fit in an {type}")
        return const(int(text), type)
    if digits.startswith("0x"):
        number: float = struct.unpack(">d", bytes.fromhex(digits[2:]))[0]
        return const(-number if text[0] == "-" else number, type)
    literal = const(float(text), type)
    if math.isinf(literal.value) and digits != "inf":
        raise TextError(token, f"this number does not fit in an {type}", "infinity is written inf")
    return literal


def read_count(token: Token, most: int = MAX_POSITION, digits: str | None = None) -> int:
    digits = digits or token
    if not digits.isdigit() or len(digits) > 100 or int(digits) > most:
        raise TextError(token, f"expected a whole number from 0 to {most}")
    return int(digits)


def read_type(word: Word) -> Type:
    head = first_token(word)
    if isinstance(word, Token) and word in _SIMPLE_TYPES:
        return _SIMPLE_TYPES[word]
    if isinstance(word, Token) or head not in ("array", "ref"):
        help = f"the types are {_LISTED}, ref<f64>, array<f64>, array<f64, 2> and tape"
        raise TextError(head, f"unknown type '{head}'", help)
    element = _SIMPLE_TYPES.get(word.inner) if isinstance(word.inner, Token) else None
    if element is None or element is TAPE:
        raise TextError(
            first_token(word.inner), f"an element must be {' or '.join(_LISTED.rsplit(', ', 1))}"
        )
    if word.rank is None:
        return array_type(element, int(head == "array"))
    if head == "ref":
        raise TextError(word.rank, "a ref has no rank")
    return array_type(element, read_count(word.rank, MAX_RANK))


def read_literal(word: Word) -> Const:
    head = first_token(word)
    if isinstance(word, Generic):
        if head == "unset" and word.rank is None:
            return unset(read_type(word.inner))
    elif word.type == "NUMBER":
        return read_number(word)
    elif word in WORDS:
        return const(WORDS[word])
    help = "a value's name starts with %"
    raise TextError(head, f"expected a %value or a literal, found '{head}'", help)
