"""A call's context: how it fails, polls and watches its stack."""

from __future__ import annotations

from adsil.backend.support.blocks import free_all
from adsil.backend.support.language import WORD, Words, exported, stack
from adsil.backend.support.pool import MAX_BYTES, empty_pool
from adsil.backend.support.primitives import (
    call_hook,
    calloc,
    free,
    pthread_attr_destroy,
    pthread_attr_getstack,
    pthread_getattr_np,
    pthread_getcpuclockid,
    pthread_self,
)
from adsil.backend.support.records import (
    CALLER_SHIFT,
    FUEL,
    MAX_DETAILS,
    SITE_MASK,
    SIZE_CLASSES,
    Context,
)

_UNCHECKED_STACK = 1 << 13  # recursion may use this much before the stack is measured
_STACK_MARGIN = 1 << 18  # left for the last frame, and for the Python that it may call
_MAX_STACK = 1 << 28
_ATTRIBUTE_BYTES = 128


@exported
def open_context() -> Context:
    """A context for one call at a time, or zero."""
    context = Context(calloc(1, Context.BYTES + (MAX_DETAILS + SIZE_CLASSES) * WORD))
    if context:
        context.previous, context.next, context.tape_room = context, context, MAX_BYTES
        context.details = Words(context + Context.BYTES)
        context.free_lists = Words(context.details + MAX_DETAILS * WORD)
    return context


@exported
def close_context(context: Context) -> None:
    free_all(context)
    empty_pool(context)
    free(context)


@exported
def begin_call(context: Context) -> None:
    """To be called on the thread that will run the compiled code."""
    context.fuel, context.work, context.threads = FUEL, 0, 0
    context.stack_limit = stack(WORD) - _UNCHECKED_STACK


@exported
def fail(context: Context, site: int, first: int, second: int) -> None:
    context.site, context.details[0], context.details[1] = site, first, second


@exported
def note_caller(context: Context, place: int) -> None:
    if context.site >= 0:
        context.site = context.site & SITE_MASK | (place + 1) << CALLER_SHIFT


@exported
def fail_first_outside(context: Context, table: Words, sizes: Words) -> None:
    """Each row of the table is a site, an index and which size it must be below. One is not."""
    while table[1] < sizes[table[2]]:
        table = Words(table + 3 * WORD)
    fail(context, table[0], sizes[table[2]], table[1])


@exported
def poll(context: Context) -> int:
    """Called whenever the fuel runs out. True if the call must end."""
    return call_hook(context.poll_hook, context) if context.poll_hook else False


@exported
def spend(context: Context, work: int) -> None:
    """Announce work that does not poll, so that other threads need not wait for it."""
    context.work += max(0, min(work, FUEL))
    if context.work >= FUEL and context.pause_hook:
        call_hook(context.pause_hook, context)


@exported
def out_of_stack(context: Context) -> int:
    # Unlike a pthread_t, which is soon reused, a thread's clock tells it from earlier threads.
    answers = Words(stack(2 * WORD))
    answers[0] = 0
    pthread_getcpuclockid(pthread_self(), answers)
    thread = answers[0]
    if thread != context.thread:
        attributes = stack(_ATTRIBUTE_BYTES)
        if pthread_getattr_np(pthread_self(), attributes):
            return True
        pthread_attr_getstack(attributes, answers, answers + WORD)
        pthread_attr_destroy(attributes)
        size = min(answers[1], _MAX_STACK)
        context.thread = thread
        context.stack_end = answers[0] + answers[1] - size + min(_STACK_MARGIN, size // 2)
    context.stack_limit = context.stack_end
    return answers < context.stack_end
