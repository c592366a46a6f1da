# mypy: disable-error-code="empty-body"
"""The parts of CPython's and NumPy's C interfaces that the bridge uses."""

from __future__ import annotations

from adsil.backend.support.language import CInt, Record, Words, external

C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400


class Object(Record):
    ob_refcnt: int  # from Python 3.12 on, only its lower half
    ob_type: int


class Float(Object):
    ob_fval: int


class NumpyArray(Object):
    """`PyArrayObject_fields`. A field that ends in `_int` fills only half of its word."""

    array_data: int
    nd_int: int
    dimensions: Words
    byte_strides: Words
    base: int
    descr: int
    flags_int: int


@external
def Py_IncRef(item: int) -> None: ...
@external
def Py_DecRef(item: int) -> None: ...
@external
def _Py_NoneStruct() -> None: ...
@external
def PyBool_FromLong(value: int) -> int: ...
@external
def PyBytes_AsString(item: int) -> int: ...
@external
def PyBytes_FromStringAndSize(address: int, size: int) -> int: ...
@external
def PyCapsule_GetContext(capsule: int) -> int: ...
@external
def PyCapsule_GetPointer(capsule: int, name: int) -> int: ...
@external
def PyCapsule_IsValid(capsule: int, name: int) -> CInt: ...
@external
def PyCapsule_New(pointer: int, name: int, destructor: int) -> int: ...
@external
def PyCapsule_SetContext(capsule: int, context: int) -> CInt: ...
@external
def PyErr_CheckSignals() -> CInt: ...
@external
def PyErr_NoMemory() -> int: ...
@external
def PyErr_Occurred() -> int: ...
@external
def PyEval_RestoreThread(state: int) -> None: ...
@external
def PyEval_SaveThread() -> int: ...
@external
def PyFloat_FromDouble(value: float) -> int: ...
@external
def PyGILState_Ensure() -> CInt: ...
@external
def PyGILState_Release(state: int) -> None: ...
@external
def PyList_Append(items: int, item: int) -> CInt: ...
@external
def PyList_New(size: int) -> int: ...
@external
def PyLong_AsLongLongAndOverflow(item: int, overflow: int) -> int: ...
@external
def PyLong_FromLongLong(value: int) -> int: ...
@external
def PyObject_CallObject(function: int, arguments: int) -> int: ...
@external
def PyObject_IsTrue(item: int) -> CInt: ...
@external
def PyObject_Vectorcall(function: int, arguments: int, count: int, keywords: int) -> int: ...
@external
def PyTuple_GetItem(items: int, index: int) -> int: ...
@external
def PyTuple_New(size: int) -> int: ...
@external
def PyTuple_SetItem(items: int, index: int, item: int) -> CInt: ...


# NumPy exports these through a table. The loader looks them up by their places in it.
NUMPY_ABI = 0x0200_0000  # which fixes those places, and the fields above
NUMPY_API = {
    "PyArray_GetNDArrayCVersion": 0,
    "PyArray_Type": 2,
    "PyArray_Scalar": 60,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
    "PyArray_SetBaseObject": 282,
}


@external
def PyArray_Type() -> None: ...
@external
def PyArray_Scalar(data: int, dtype: int, base: int) -> int: ...
@external
def PyArray_NewFromDescr(
    kind: int, dtype: int, rank: int, sizes: int, strides: int, data: int, flags: int, source: int
) -> int: ...
@external
def PyArray_EquivTypes(a: int, b: int) -> CInt: ...
@external
def PyArray_SetBaseObject(array: int, base: int) -> CInt: ...
