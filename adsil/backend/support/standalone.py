"""Calls from a C program into compiled code, with no Python in the process."""

from __future__ import annotations

from adsil.backend.support.contexts import begin_call, close_context, open_context
from adsil.backend.support.language import WORD, Words, exported, static
from adsil.backend.support.primitives import (
    call_compiled,
    load_float,
    memcpy,
    print_float,
    print_word,
    strlen,
)
from adsil.backend.support.records import ERROR_BYTES, FLOAT, SITE_MASK, Context

_TEXT: int = static("text_format", text="%s")
_INTEGER: int = static("integer_format", text="%lld")
_FLOAT: int = static("float_format", text="%g")
_NO_MEMORY: int = static("no_memory", text="error: no memory")


def _describe(context: Context, pieces: Words, error: int) -> None:
    """`pieces` holds a text, then which detail follows it and that one's kind, or -1 to end."""
    print_word(error, ERROR_BYTES, _TEXT, pieces[0])
    at = 1
    while pieces[at] >= 0:
        used = strlen(error)
        if pieces[at + 1] == FLOAT:
            number = load_float(context.details + pieces[at] * WORD)
            print_float(error + used, ERROR_BYTES - used, _FLOAT, number)
        else:
            print_word(error + used, ERROR_BYTES - used, _INTEGER, context.details[pieces[at]])
        used = strlen(error)
        print_word(error + used, ERROR_BYTES - used, _TEXT, pieces[at + 2])
        at += 3


@exported
def run_alone(code: int, inputs: int, outputs: int, messages: Words, error: int) -> Context:
    """The context that holds the results, for the caller to close. Zero on failure."""
    context = open_context()
    if not context:
        if error:
            print_word(error, ERROR_BYTES, _TEXT, _NO_MEMORY)
        return context
    begin_call(context)
    if not call_compiled(code, context, inputs, outputs):
        return context
    if error:
        _describe(context, Words(messages[context.site & SITE_MASK]), error)
    close_context(context)
    return Context(0)


@exported
def deliver(target: int, source: int, size: int) -> None:
    if target:
        memcpy(target, source, size)
