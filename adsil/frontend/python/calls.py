"""Calls. A function of the user's is compiled in its caller's place, in a frame of its own."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Sequence
from functools import partial, singledispatch
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from adsil.frontend.core import registry, scalars, traps
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import split
from adsil.frontend.core.functions import Bound, Closure
from adsil.frontend.core.opaque import Held, call_written
from adsil.frontend.core.overloading import call_overload, is_overloaded
from adsil.frontend.core.position import Activation
from adsil.frontend.core.refusals import refuse_if_reached
from adsil.frontend.core.registry import Entry
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.semantics import NO_KEYWORDS
from adsil.frontend.core.sources import Source, is_foreign, is_ours, lack_of_source, source_of
from adsil.frontend.core.values import (
    BAD,
    Choice,
    NeedsReal,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    kind_of,
    python_type,
)
from adsil.frontend.python import call_trees, options, recursion
from adsil.frontend.python.fallback import borrow, compile_or_run, set_up, source_behind
from adsil.frontend.python.objects import classes, construction, outside, subclasses
from adsil.frontend.python.objects.iteration import Iterator
from adsil.frontend.python.objects.signatures import Mismatch, defaults_of, signature_of
from adsil.frontend.python.objects.unsupported import Unsupported, name_of, unsupported
from adsil.frontend.python.precision import in_precision
from adsil.frontend.python.syntax import frames, generators, managers
from adsil.frontend.python.syntax.frames import activate
from adsil.introspection import peek

MAX_DEPTH = 200  # of calls within calls
MAX_GENERATOR_DEPTH = 32  # of one generator within itself
_NEED_A_FRAME = (eval, exec, globals, locals, dir, breakpoint, sys._getframe, inspect.currentframe)
_UNDER_ERRSTATE = np.errstate()(lambda: None).__code__
_DISPATCHING = vars(FunctionType)["__code__"].__get__(singledispatch(abs))
_IMMUTABLE = (str, bytes, int, float, tuple, frozenset, range, slice, np.dtype)


def call(
    ctx: Context,
    target: Any,
    args: Sequence[PyValue] = (),
    kwargs: dict[str, PyValue] = NO_KEYWORDS,
) -> PyValue:
    cls = type(target)
    if cls is Closure:
        return _enter(ctx, target.source, target.parent, target.home, target, args, kwargs)
    if isinstance(target, Staged):
        return _call_staged(ctx, target, args, kwargs)
    if is_overloaded(ctx, target):
        return call_overload(ctx, target, args, kwargs)
    if cls is np.ufunc and not _takes_arrays(target):
        if cls not in registry.DISPATCHERS:
            registry.lookup(np.ufunc.outer)  # whose provider also dispatches ufuncs
        real = partial(registry.DISPATCHERS[cls], ctx, target)
        apply = partial(compile_or_run, ctx, target, partial(_real_or_complex, ctx, target, real))
        return _on_options(ctx, apply, args, kwargs)
    if args and subclasses.is_inherited(target, args[0]):
        return subclasses.call_inherited(ctx, target, args, kwargs)
    entry = registry.ENTRIES.get(id(target))
    if entry is not None:
        return _call_entry(ctx, entry, args, kwargs)
    if hasattr(cls, "__adsil_call__"):
        return _on_options(ctx, partial(target.__adsil_call__, ctx), args, kwargs)
    if cls is MethodType:
        return call(ctx, target.__func__, (outside.adopt(ctx, target.__self__), *args), kwargs)
    made_by = target if cls is FunctionType or isinstance(target, type) else cls
    if (is_foreign(made_by) or is_ours(made_by)) and (entry := registry.lookup(target)):
        return _call_entry(ctx, entry, args, kwargs)
    if cls in registry.DISPATCHERS:
        return registry.DISPATCHERS[cls](ctx, target, args, kwargs)
    if isinstance(target, type):
        return classes.construct(ctx, target, args, kwargs)
    if cls is FunctionType and managers.is_manager(target):
        made = call(ctx, outside.read(ctx, "attribute", target, "__wrapped__"), args, kwargs)
        return managers.Manager(made) if type(made) is generators.Generator else made
    if cls is FunctionType and target.__code__ is _UNDER_ERRSTATE:
        return _call_under_errstate(ctx, target, args, kwargs)
    if cls is FunctionType and target.__code__ is _DISPATCHING and args:
        return _call_by_class(ctx, target, args, kwargs)
    if cls is FunctionType and classes.makes_named_tuples(target):
        return classes.new_named_tuple(ctx, target, args, kwargs)
    if cls is FunctionType and not is_foreign(target):
        if ctx.position.depth and (refusal := lack_of_source(target)):
            return call_written(
                ctx, target, args, kwargs, Unsupported(refusal.message, refusal.help)
            )
        if ctx.attempt.deferred:
            return set_up(ctx, target, partial(_call_function, ctx, target), args, kwargs)
        return _call_function(ctx, target, args, kwargs)
    return _call_other(ctx, target, args, kwargs)


def _takes_arrays(ufunc: np.ufunc) -> bool:
    is_other = ufunc.__name__ not in vars(np) or vars(np)[ufunc.__name__] is not ufunc
    return is_other and bool(registry.lookup(ufunc)) and id(ufunc) in registry.TAKES_ARRAYS


def _call_staged(
    ctx: Context, target: Staged, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if target is BAD:
        return BAD
    if type(target) is Choice:
        return split(ctx, target, lambda option: call(ctx, option, args, kwargs))
    result = target.call(ctx, args, kwargs)
    is_answer = result is not NotImplemented or type(target) is Bound  # an operator may decline
    return result if is_answer else _call_other(ctx, target, args, kwargs)


def _call_other(
    ctx: Context, target: PyValue, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if method := ctx.method(target, "__call__"):
        return call(ctx, method, args, kwargs)
    if type(target) is Held:
        return call_written(ctx, target, args, kwargs)
    if not callable(target):
        throw(ctx, TypeError, f"'{python_type(target).__name__}' object is not callable")
    receiver = getattr(target, "__self__", None)
    is_method = type(target) in (BuiltinFunctionType, MethodWrapperType)
    is_method = is_method and hasattr(type(receiver), target.__name__)  # pybind11's are not
    if is_method and not isinstance(receiver, ModuleType | type | None):
        unbound = getattr(type(receiver), target.__name__)
        return call(ctx, unbound, (outside.adopt(ctx, receiver), *args), kwargs)
    if issubclass(getattr(target, "__objclass__", object), _IMMUTABLE):
        fold = partial(compile_or_run, ctx, target, partial(_fold_method, ctx, target))
        return _on_options(ctx, fold, args, kwargs)
    if any(target is function for function in _NEED_A_FRAME):
        raise unsupported(target)
    if args and isinstance(args[0], Staged) and type(args[0]) is not Held:
        _refuse_copy(target, args[0])
    if function := source_behind(target):
        result = borrow(ctx, partial(_call_function, ctx, function), args, kwargs)
        if result is not NotImplemented:
            return result
    return call_written(ctx, target, args, kwargs, unsupported(target))


def _call_under_errstate(
    ctx: Context, wrapper: FunctionType, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Of a function that `np.errstate` has decorated."""
    state = inspect.getclosurevars(wrapper).nonlocals["self"]
    settings = {
        kind: getattr(state, f"_{kind}") for kind in ("all", "divide", "over", "under", "invalid")
    }
    with traps.within(ctx, call(ctx, np.errstate, (), settings)):
        return call(ctx, outside.read(ctx, "attribute", wrapper, "__wrapped__"), args, kwargs)


def _call_by_class(
    ctx: Context, generic: FunctionType, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Of a `functools.singledispatch` function."""
    dispatch = ctx.reads.read("attribute", generic, "dispatch").value

    def version(cls: PyValue) -> PyValue:
        return call(ctx, ctx.reads.read("call", dispatch, ((cls,), ())).value, args, kwargs)

    return split(ctx, call(ctx, type, args[:1]), version)


def _refuse_copy(target: Any, value: Staged) -> None:
    """Python would get a copy, which does not do for these."""
    if target is id:
        raise Refusal("cannot take the id of an object in compiled code", "use the object itself")
    if peek(target, "__module__") in ("weakref", "_weakref"):
        raise Refusal("cannot refer weakly to an object in compiled code", "hold the object itself")
    if target is np.shares_memory or target is np.may_share_memory:
        raise Refusal("cannot tell whether arrays share memory", "make a copy in any case")
    if target is np.isfortran or target is np.lib.array_utils.byte_bounds:
        raise Refusal("cannot tell how an array lies in memory", "use np.ascontiguousarray")
    if isinstance(value, Iterator) and hasattr(target, "__objclass__"):
        raise Refusal(f"cannot compile {name_of(target)}", "write a class with __next__")


def _call_entry(
    ctx: Context, entry: Entry, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    either = partial(_real_or_complex, ctx, entry.target, partial(invoke, ctx, entry))
    action = partial(compile_or_run, ctx, entry.target, either)
    return action(args, kwargs) if entry.whole else _on_options(ctx, action, args, kwargs)


def _real_or_complex(
    ctx: Context, target: Any, real: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Stage a function's real version, unless it has a complex form that the arguments need."""
    try:
        if Complex in map(type, args) and (form := registry.complex_form(target)):
            return invoke(ctx, form, args, kwargs)
        start = Savepoint(ctx)
        try:
            return real(args, kwargs)
        except NeedsReal:
            if (form := registry.complex_form(target)) is None:
                raise
        start.rewind(ctx)
        return invoke(ctx, form, args, kwargs)
    except NeedsReal:
        raise NeedsReal(name_of(target)) from None


def _fold_method(
    ctx: Context, method: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if args and type(args[0]) is Scalar and args[0].known is None:
        name = method.__name__.strip("_")
        if name in scalars.NATIVE and args[0].kind is float and all(map(kind_of, args)):
            return ctx.call(scalars.NATIVE[name], args)
        raise unsupported(method)
    what = f"what {method.__qualname__} works on"
    keywords = {name: ctx.constant(value, what, floats=False) for name, value in kwargs.items()}
    result = scalars.evaluate(
        ctx, method, *ctx.constant(tuple(args), what, floats=False), **keywords
    )
    return construction.make(ctx, list, result) if type(result) is list else result


def _on_options(
    ctx: Context, action: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """`action(args, kwargs)`, for each thing that the arguments may be."""
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) is Choice:
            return _split_argument(ctx, value, action, args, kwargs)
        if value is BAD or (type(value) is tuple and any(item is BAD for item in value)):
            return BAD
    return action(args, kwargs)


def _split_argument(
    ctx: Context, choice: Choice, action: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    def one(option: PyValue) -> PyValue:
        keywords = {name: option if value is choice else value for name, value in kwargs.items()}
        try:
            return _on_options(ctx, action, [option if a is choice else a for a in args], keywords)
        except Refusal as refusal:
            if "NoneType" not in refusal.message:
                raise
            refuse_if_reached(ctx, refusal)  # only if it really is None, or holds it

    return split(ctx, choice, one)


def invoke(
    ctx: Context, entry: Entry, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Call what stands for a library's function."""

    def run(args: Sequence[PyValue], kwargs: dict[str, PyValue]) -> PyValue:
        try:
            if entry.is_intrinsic:
                return entry.handler(ctx, *args, **kwargs)
            if type(entry.handler) is not FunctionType:
                return call(ctx, entry.handler, args, kwargs)
            result = _call_function(ctx, entry.handler, args, kwargs, stands_in=True)
            return in_precision(ctx, entry.target, args, kwargs, result)
        except Mismatch as mismatch:
            fault = str(mismatch)
        except TypeError as error:
            if error.__traceback__ is None or error.__traceback__.tb_next:
                raise  # from within the handler, and not from calling it
            fault = str(error).partition("() ")[2] if "keyword" in str(error) else ""
        if (result := _with_other_options(ctx, entry, args, kwargs)) is not NotImplemented:
            return result
        message = f"cannot compile {name_of(entry.target)} with these arguments"
        help = "docs/numpy.md and docs/python.md list what is supported"
        raise Unsupported(f"{message}: it {fault}" if fault else message, help)

    return run(args, kwargs) if entry.whole else _on_options(ctx, run, args, kwargs)


def _with_other_options(
    ctx: Context, entry: Entry, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """A call that what stands for the function does not take. NotImplemented if nothing serves."""
    if simpler := options.simplified(entry, args, kwargs):
        result = invoke(ctx, entry, simpler.args, simpler.kwargs)
        return result if simpler.out is None else ctx.call(options.stored, [result, simpler.out])
    function = source_behind(entry.target)
    if function is None or ctx.position.running.get(source_of(function)):
        return NotImplemented
    return borrow(ctx, partial(_call_function, ctx, function), args, kwargs)


def _call_function(
    ctx: Context,
    function: FunctionType,
    args: Sequence[PyValue],
    kwargs: dict[str, PyValue],
    stands_in: bool = False,
) -> PyValue:
    source = source_of(function)
    if not source.is_library:
        ctx.reads.read("attribute", function, "__code__")
        ctx.reads.files[source.file.name] = None
    return _enter(ctx, source, None, function, function, args, kwargs, stands_in)


def _enter(
    ctx: Context,
    source: Source,
    parent: Activation | None,
    home: FunctionType,
    function: Closure | FunctionType,
    args: Sequence[PyValue],
    kwargs: dict[str, PyValue],
    stands_in: bool = False,
) -> PyValue:
    signature = signature_of(source)

    def defaults() -> dict[str, PyValue]:
        if isinstance(function, Closure):
            return function.defaults
        return defaults_of(ctx, function, signature)

    try:
        values = signature.bind(ctx, args, kwargs, defaults)
    except Mismatch as mismatch:
        if stands_in:
            raise
        if source.is_library:  # what it stands for may well take these
            message = f"cannot compile {source.place.name} with these arguments: it {mismatch}"
            raise Refusal(message) from None
        throw(ctx, TypeError, f"{source.place.name}() {mismatch}")
    if source.is_library and ctx.diagnostics and any(v is BAD for v in values.values()):
        return BAD
    if parent is not None and type(parent) is not Activation:
        raise Refusal("cannot tell which variables this function closes over", "pass them to it")
    depth = len(ctx.position.running.get(source, ()))
    if source.scope.is_generator:
        if depth and ctx.diagnostics:
            return BAD
        if depth > MAX_GENERATOR_DEPTH:
            help = "make it a function that returns a list"
            raise Refusal("this generator calls itself to a depth known only at run time", help)
        return generators.Generator(ctx, activate(ctx, source, parent, home, values))

    def inline(values: dict[str, PyValue]) -> PyValue:
        activation = activate(ctx, source, parent, home, values)
        result = frames.run(ctx, activation)
        activation.finish()
        return result

    if ctx.position.depth >= MAX_DEPTH:
        help = "write the recursion as a loop"
        raise Refusal(f"calls are nested more than {MAX_DEPTH} deep here", help)
    if source.is_library:
        return inline(values)
    enter = recursion.call if depth else call_trees.call
    return enter(ctx, Closure(source, parent, home, {}), values, inline)
