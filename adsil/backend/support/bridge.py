"""Calls from Python into compiled code, and from there back into Python.

A call starts out holding the GIL and lets go of it once it has done a millisecond's work or so.
The GIL also guards the list of idle contexts, which makes that safe across a fork.
"""

from __future__ import annotations

from adsil.backend.support.arrays import element_count, new_array
from adsil.backend.support.blocks import free_all
from adsil.backend.support.contexts import begin_call, open_context
from adsil.backend.support.cpython import (
    Py_DecRef,
    PyBytes_AsString,
    PyBytes_FromStringAndSize,
    PyErr_CheckSignals,
    PyErr_NoMemory,
    PyErr_Occurred,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    PyGILState_Ensure,
    PyGILState_Release,
    PyLong_AsUnsignedLongLongMask,
    PyLong_FromLongLong,
    PyObject_CallObject,
    PyObject_Vectorcall,
    PyTuple_GetItem,
    PyTuple_New,
    PyTuple_SetItem,
)
from adsil.backend.support.language import WORD, Words, address_of, exported, inline, stack
from adsil.backend.support.objects import (
    IDLE,
    any_overlap,
    new_view,
    outlive_call,
    pack_results,
    pack_scalar,
    slot_at,
    unpack,
)
from adsil.backend.support.pool import MAX_BYTES, MAX_CACHED_WHILE_GROWING, empty_pool, give, take
from adsil.backend.support.primitives import call_compiled, memcpy, now
from adsil.backend.support.records import (
    AT_BREAKPOINT,
    BREAKPOINT,
    CHECKPOINTED,
    DROPPABLE,
    EXACT,
    FINAL,
    GAVE_UP,
    HOSTS,
    MAX_DETAILS,
    MISFIT,
    NO_FILL,
    OTHER_SIZES,
    OVER_BUDGET,
    POLL,
    RAISE,
    SCALAR,
    SIGNATURE,
    TAPE_HANDLE,
    THREADS,
    Array,
    Block,
    Context,
    Signature,
)
from adsil.backend.support.tapes import redo

_SIGNAL_INTERVAL = 100_000_000  # nanoseconds; taking the GIL can cost a twentieth of that


def _pause(context: Context) -> int:
    if not context.thread_state:
        context.thread_state, context.last_signal_check = PyEval_SaveThread(), now()
    return False


def _poll(context: Context) -> int:
    _pause(context)
    if now() - context.last_signal_check < _SIGNAL_INTERVAL:
        return False
    PyEval_RestoreThread(context.thread_state)
    context.thread_state = 0
    if PyErr_CheckSignals():
        return True
    answer = PyObject_CallObject(PyTuple_GetItem(context.closure, POLL), 0)
    Py_DecRef(answer)
    return _pause(context) if answer else True


def _count_threads(context: Context) -> int:
    state, count = PyGILState_Ensure(), 0
    answer = PyObject_CallObject(PyTuple_GetItem(context.closure, THREADS), 0)
    if answer:
        count = PyLong_AsUnsignedLongLongMask(answer)
    Py_DecRef(answer)
    PyGILState_Release(state)
    return count


@inline
def _borrow_context() -> Context:
    context = Context(IDLE[0])
    if context:
        IDLE[0] = context.next_idle
        return context
    context = open_context()
    if context:
        context.poll_hook, context.pause_hook = address_of(_poll), address_of(_pause)
        context.threads_hook = address_of(_count_threads)
    return context


@inline
def _return_context(context: Context) -> None:
    if context.next != context:
        free_all(context)
    context.next_idle, IDLE[0] = Context(IDLE[0]), context


@inline
def _fits(signature: Signature, arguments: Words, words: int, spare: Words) -> int:
    at = words
    for index in range(signature.parameter_count):
        slot = slot_at(signature, index)
        if not unpack(arguments[index], slot, Words(at)):
            return False
        at += slot.words * WORD
    return not (signature.distinct and any_overlap(signature, words, spare))


def _restore_tapes(context: Context, signature: Signature, words: int) -> None:
    """A pullback that fails half way must still leave its tape as it found it."""
    for index in range(signature.parameter_count):
        if slot_at(signature, index).kind == TAPE_HANDLE:
            redo(context, Block(Words(words)[0]))
        words += slot_at(signature, index).words * WORD


def _raise(context: Context) -> None:
    pair = Words(stack(2 * WORD))
    pair[0] = PyLong_FromLongLong(context.site)
    pair[1] = PyBytes_FromStringAndSize(context.details, MAX_DETAILS * WORD)
    if pair[0] and pair[1]:
        Py_DecRef(PyObject_Vectorcall(PyTuple_GetItem(context.closure, RAISE), pair, 2, 0))
    Py_DecRef(pair[0])
    Py_DecRef(pair[1])


def _run_checkpointed(closure: int, effects: int, arguments: Words, count: int) -> int:
    number = Words(stack(WORD))
    number[0] = PyLong_FromLongLong(effects)
    variant = PyTuple_GetItem(closure, CHECKPOINTED)
    function = PyObject_Vectorcall(variant, number, 1, 0) if number[0] else 0
    results = PyObject_Vectorcall(function, arguments, count, 0) if function else 0
    Py_DecRef(number[0])
    Py_DecRef(function)
    return results


@exported
def enter(closure: int, arguments: Words, count: int) -> int:
    """The METH_FASTCALL function behind every compiled function."""
    signature = Signature(PyBytes_AsString(PyTuple_GetItem(closure, SIGNATURE)))
    if count != signature.parameter_count:
        return PyObject_Vectorcall(PyTuple_GetItem(closure, MISFIT), arguments, count, 0)
    context = _borrow_context()
    if not context:
        return PyErr_NoMemory()
    scratch = take(context, (2 * signature.parameter_words + signature.result_words) * WORD)
    if not scratch:
        _return_context(context)
        return PyErr_NoMemory()
    inputs = scratch + Block.BYTES
    outputs = inputs + signature.parameter_words * WORD
    results, instead = 0, MISFIT
    if _fits(signature, arguments, inputs, Words(outputs)):
        context.closure, context.site, instead = closure, 0, 0
        begin_call(context)
        context.tape_room, context.effects = signature.budget if signature.budget else MAX_BYTES, 0
        if signature.unlocked:
            _pause(context)
        failed = call_compiled(signature.code, context, inputs, outputs)
        if context.thread_state:
            PyEval_RestoreThread(context.thread_state)
            context.thread_state = 0
        if not failed:
            results = pack_results(context, signature, arguments, outputs)
        else:
            _restore_tapes(context, signature, inputs)
            free_all(context)
            runs_again = context.site == GAVE_UP or context.site == OTHER_SIZES
            if context.cached_bytes > MAX_CACHED_WHILE_GROWING and not runs_again:
                empty_pool(context)  # whoever handles the failure may need the memory
            if context.site == GAVE_UP:
                instead = EXACT
            elif context.site == AT_BREAKPOINT:
                instead = BREAKPOINT
            elif context.site == OTHER_SIZES:
                instead = MISFIT
            elif context.site == OVER_BUDGET:
                instead = CHECKPOINTED
            elif not PyErr_Occurred():
                _raise(context)
    give(context, scratch)
    _return_context(context)
    if instead == CHECKPOINTED:
        return _run_checkpointed(closure, context.effects, arguments, count)
    if instead:
        return PyObject_Vectorcall(PyTuple_GetItem(closure, instead), arguments, count, 0)
    return results


def _keep_views(context: Context, signature: Signature, arguments: int, words: int) -> None:
    """A traceback holds a host's arguments, and debuggers and test runners read them."""
    for index in range(signature.parameter_count):
        slot = slot_at(signature, index)
        if slot.rank != SCALAR:
            outlive_call(context, PyTuple_GetItem(arguments, index), Array(words).owner)
        words += slot.words * WORD


def _call_host(context: Context, host: int, signature: Signature, words: int) -> int:
    arguments, first = PyTuple_New(signature.parameter_count), words
    if not arguments:
        return 0
    for index in range(signature.parameter_count):
        slot = slot_at(signature, index)
        if slot.rank == SCALAR:
            item = pack_scalar(slot, Words(words))
        else:
            item = new_view(slot, Array(words))
        if not item:
            Py_DecRef(arguments)
            return 0
        PyTuple_SetItem(arguments, index, item)
        words += slot.words * WORD
    answers = PyObject_CallObject(host, arguments)
    if not answers:
        _keep_views(context, signature, arguments, first)
    Py_DecRef(arguments)
    return answers


def _accept(context: Context, signature: Signature, answers: int, words: int) -> int:
    """The loader has made the answers fit. Arrays among them are copied. False on an error."""
    for index in range(signature.result_count):
        slot, array = slot_at(signature, signature.parameter_count + index), Array(words)
        unpack(PyTuple_GetItem(answers, index), slot, Words(words))
        if slot.rank != SCALAR:
            count = element_count(array, slot.rank)
            array.owner = new_array(context, 0, count, slot.width, NO_FILL)
            if not array.owner:
                return PyErr_NoMemory()
            array.data = memcpy(array.owner + Block.BYTES, array.data, count * slot.width)
        words += slot.words * WORD
    return True


@exported
def callback(context: Context, index: int, inputs: int, outputs: int) -> int:
    """Call one of the closure's hosts. True if it raised."""
    state = PyGILState_Ensure()
    pair = PyTuple_GetItem(PyTuple_GetItem(context.closure, HOSTS), index)
    signature = Signature(PyBytes_AsString(PyTuple_GetItem(pair, 1)))
    if signature.rerun == FINAL:
        context.tape_room = MAX_BYTES
    context.effects += signature.rerun == DROPPABLE
    answers = _call_host(context, PyTuple_GetItem(pair, 0), signature, inputs)
    done = answers and _accept(context, signature, answers, outputs)
    Py_DecRef(answers)
    PyGILState_Release(state)
    return not done
