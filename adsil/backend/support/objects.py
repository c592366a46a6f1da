"""Python objects to words and back, as a `Signature` directs. All of this needs the GIL."""

from __future__ import annotations

from adsil.backend.support.arrays import edge, sizes_of, strides_of
from adsil.backend.support.blocks import dispose, unlink
from adsil.backend.support.cpython import (
    ALIGNED,
    C_CONTIGUOUS,
    WRITEABLE,
    Float,
    NumpyArray,
    Object,
    Py_DecRef,
    Py_IncRef,
    PyArray_EquivTypes,
    PyArray_NewFromDescr,
    PyArray_Scalar,
    PyArray_SetBaseObject,
    PyArray_Type,
    PyBool_FromLong,
    PyCapsule_GetContext,
    PyCapsule_GetPointer,
    PyCapsule_IsValid,
    PyCapsule_New,
    PyCapsule_SetContext,
    PyFloat_AsDouble,
    PyFloat_FromDouble,
    PyList_Append,
    PyList_New,
    PyLong_AsLongLongAndOverflow,
    PyLong_AsUnsignedLongLongMask,
    PyLong_FromLongLong,
    PyObject_IsTrue,
    PyTuple_New,
    PyTuple_SetItem,
    _Py_NoneStruct,
)
from adsil.backend.support.language import WORD, Words, address_of, inline, stack, static
from adsil.backend.support.primitives import load_float, store_float, store_single
from adsil.backend.support.records import (
    FLOAT,
    INTEGER,
    SCALAR,
    TAPE_HANDLE,
    UNSIGNED,
    Array,
    Block,
    Context,
    Signature,
    Slot,
)

_HALF_WORD = 0xFFFF_FFFF
_STRIDES_BYTES = 64 * WORD  # NumPy's highest rank
_TAPE: int = static("tape_name", text="adsil.tape")
_MEMORY: int = static("memory_name", text="adsil.memory")

IDLE: Words = static("idle", WORD)  # the contexts that no call is using, last used first


@inline
def slot_at(signature: Signature, index: int) -> Slot:
    return Slot(signature + Signature.BYTES + index * Slot.BYTES)


@inline
def unpack(item: int, slot: Slot, words: Words) -> int:
    """Write an object as words. False if it does not fit the slot."""
    if slot.kind == TAPE_HANDLE:
        words[0] = PyCapsule_GetPointer(item, _TAPE) if PyCapsule_IsValid(item, _TAPE) else 0
        return words[0]
    if Object(item).ob_type != slot.accepted and Object(item).ob_type != slot.also_accepted:
        return False
    if slot.rank != SCALAR:
        return _unpack_array(NumpyArray(item), slot, Array(words))
    if slot.kind == INTEGER:
        overflow = Words(stack(WORD))
        words[0] = PyLong_AsLongLongAndOverflow(item, overflow)
        return not overflow[0] & _HALF_WORD
    if slot.kind == UNSIGNED:
        words[0] = PyLong_AsUnsignedLongLongMask(item)
    elif slot.kind != FLOAT:
        words[0] = PyObject_IsTrue(item)
    elif slot.width == WORD:
        words[0] = Float(item).ob_fval
    else:
        store_float(words, PyFloat_AsDouble(item))
    return True


def _unpack_array(source: NumpyArray, slot: Slot, array: Array) -> int:
    needed = ALIGNED | slot.dense * C_CONTIGUOUS | slot.written * WRITEABLE
    if source.nd_int & _HALF_WORD != slot.rank or source.flags_int & needed != needed:
        return False
    if source.descr != slot.dtype and not PyArray_EquivTypes(source.descr, slot.dtype) & 0xFF:
        return False
    array.owner, array.data = Block(source), source.array_data
    for axis in range(slot.rank):
        sizes_of(array)[axis] = source.dimensions[axis]
        stride = source.byte_strides[axis]
        strides_of(array, slot.rank)[axis] = (
            stride // WORD if slot.width == WORD else stride // slot.width
        )
    return True


def any_overlap(signature: Signature, words: int, spans: Words) -> int:
    """Whether the address ranges of two array arguments meet. `spans` has two words for each."""
    end = 0
    for index in range(signature.parameter_count):
        slot = slot_at(signature, index)
        if slot.rank != SCALAR:
            low = edge(Array(words), slot.rank, slot.width, False)
            high = edge(Array(words), slot.rank, slot.width, True)
            for other in range(0, end, 2):
                if spans[other] < high and low < spans[other + 1]:
                    return True
            spans[end], spans[end + 1], end = low, high, end + 2
        words += slot.words * WORD
    return False


@inline
def _new_reference(item: int) -> int:
    Py_IncRef(item)
    return item


@inline
def pack_scalar(slot: Slot, words: Words) -> int:
    if slot.kind == FLOAT and slot.width < WORD:
        single = stack(WORD)
        store_single(single, load_float(words))
        return PyArray_Scalar(single, slot.dtype, 0)
    if slot.dtype:
        return PyArray_Scalar(words, slot.dtype, 0)
    if slot.kind == FLOAT:
        return PyFloat_FromDouble(load_float(words))
    return PyLong_FromLongLong(words[0]) if slot.kind == INTEGER else PyBool_FromLong(words[0])


@inline
def _is_argument(owner: Block) -> int:
    """Whether an owner is a NumPy array, whose class is where a block has its context."""
    return owner.context == address_of(PyArray_Type)


def new_view(slot: Slot, array: Array) -> int:
    """A NumPy array that does not yet keep its memory alive."""
    strides = Words(stack(_STRIDES_BYTES))
    for axis in range(slot.rank):
        strides[axis] = strides_of(array, slot.rank)[axis] * slot.width
    flags = WRITEABLE
    if _is_argument(array.owner):
        flags &= NumpyArray(array.owner).flags_int
    kind, dtype = address_of(PyArray_Type), _new_reference(slot.dtype)
    return PyArray_NewFromDescr(
        kind, dtype, slot.rank, sizes_of(array), strides, array.data, flags, 0
    )


def _is_whole(source: NumpyArray, slot: Slot, array: Array) -> int:
    if source.array_data != array.data or source.nd_int & _HALF_WORD != slot.rank:
        return False
    for axis in range(slot.rank):
        size, stride = sizes_of(array)[axis], strides_of(array, slot.rank)[axis] * slot.width
        if size != source.dimensions[axis] or (size > 1 and stride != source.byte_strides[axis]):
            return False
    return True


def _free_chain(capsule: int) -> None:
    block = Block(PyCapsule_GetPointer(capsule, _MEMORY))
    while block:
        following = block.next
        dispose(Context(IDLE[0]), block)
        block = following
    _drop_context(capsule)


def _drop_context(capsule: int) -> None:
    Py_DecRef(PyCapsule_GetContext(capsule))


def _hand_over(context: Context, first: Block, everything: int) -> int:
    """An object that owns a block of the call, or all of them from the first on."""
    keeper = PyCapsule_New(first, _MEMORY, address_of(_free_chain))
    block = first
    while keeper and block:
        unlink(block)
        following = block.next if everything and block.next != context else Block(0)
        block.context, block.keeper, block.next = 0, keeper, following
        block = following
    return keeper


def outlive_call(context: Context, view: int, owner: Block) -> None:
    """Give its memory to a view that is still referred to, though its call has failed."""
    if Object(view).ob_refcnt & _HALF_WORD == 1:
        return
    if owner.context == context:
        base = _hand_over(context, owner, False)
    else:
        base = _new_reference(owner if _is_argument(owner) else owner.keeper)
    if base:
        PyArray_SetBaseObject(view, base)


def _pack_array(context: Context, slot: Slot, array: Array, keepers: int) -> int:
    owner = array.owner
    if owner.context == context:
        base = _hand_over(context, owner, False)
        if not base:
            return 0
        if keepers and PyList_Append(keepers, base):
            Py_DecRef(base)
            return 0
    elif _is_argument(owner):
        base = _new_reference(owner)
        if _is_whole(NumpyArray(owner), slot, array):
            return base
    elif owner.keeper:
        base = _new_reference(owner.keeper)
    else:
        return _new_reference(address_of(_Py_NoneStruct))  # it is `unset`
    view = new_view(slot, array)
    if not view:
        Py_DecRef(base)
    elif PyArray_SetBaseObject(view, base):
        Py_DecRef(view)
        return 0
    return view


def _pack_tape(context: Context, tape: Block, keepers: int) -> int:
    """A tape may refer to any of the call's memory and arguments, so its handle keeps them all."""
    if tape.context == context:
        keeper = _hand_over(context, context.next, True)
        if not keeper:
            return 0
        PyCapsule_SetContext(keeper, _new_reference(keepers))
    elif tape.keeper:
        keeper = _new_reference(tape.keeper)
    else:
        return _new_reference(address_of(_Py_NoneStruct))
    handle = PyCapsule_New(tape, _TAPE, address_of(_drop_context))
    if handle:
        PyCapsule_SetContext(handle, keeper)
    else:
        Py_DecRef(keeper)
    return handle


def _pack_some(
    context: Context, signature: Signature, words: int, results: int, tapes: int, keepers: int
) -> int:
    """Fill in the results that are tapes, or those that are not. False on an error."""
    for index in range(signature.result_count):
        slot = slot_at(signature, signature.parameter_count + index)
        if (slot.kind == TAPE_HANDLE) == tapes:
            if tapes:
                item = _pack_tape(context, Block(Words(words)[0]), keepers)
            elif slot.rank == SCALAR:
                item = pack_scalar(slot, Words(words))
            else:
                item = _pack_array(context, slot, Array(words), keepers)
            if not item:
                return False
            PyTuple_SetItem(results, index, item)
        words += slot.words * WORD
    return True


@inline
def pack_results(context: Context, signature: Signature, arguments: Words, words: int) -> int:
    """A tuple of the results, which take over the memory that they refer to."""
    results = PyTuple_New(signature.result_count)
    if not results:
        return 0
    if signature.returns_tape:
        keepers = PyList_New(0)
        done = keepers
        for index in range(signature.parameter_count):
            done = done and not PyList_Append(keepers, arguments[index])
        # Arrays go first, so that one which outlives the tape does not hold on to it.
        done = done and _pack_some(context, signature, words, results, False, keepers)
        done = done and _pack_some(context, signature, words, results, True, keepers)
        Py_DecRef(keepers)
    else:
        done = _pack_some(context, signature, words, results, False, 0)
    if done:
        return results
    Py_DecRef(results)
    return 0
