"""Compiled functions as Python built-ins.

A call goes straight to `enter` in `adsil.backend.support.bridge`, which checks and unpacks the
arguments by the table made here. Python runs only for an error or a callback.
"""

from __future__ import annotations

import builtins
import ctypes
import struct
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from adsil.backend.artifact import Artifact
from adsil.backend.support.records import (
    BOOLEAN,
    CALLER_SHIFT,
    DROPPABLE,
    FLOAT,
    INTEGER,
    REPEATABLE,
    SCALAR,
    SITE_MASK,
    TAPE_HANDLE,
    UNSIGNED,
    array_words,
)
from adsil.ir.errors import Diagnostic, diagnostic_of, located
from adsil.runtime import call_state
from adsil.runtime.breakpoints import Breakpoints
from adsil.runtime.cores import thread_count
from adsil.runtime.journal import interceptor
from adsil.runtime.native_loader import link, support_address
from adsil.runtime.thread_state import this_thread
from adsil.runtime.undo import Undo
from adsil.runtime.variants import GaveUp

Hosts = Mapping[str, Callable[..., Any]]
Types = Sequence[tuple[int, int, str]]  # a kind, a rank and a dtype for each

TAPE_BUDGET = 256 << 20  # bytes, with the arrays that the tape keeps alive

# For each kind of word: the Python class of its number, and how `struct` reads it.
_CLASSES = {FLOAT: float, INTEGER: int, UNSIGNED: int, BOOLEAN: bool}
_FORMATS = {FLOAT: "d", INTEGER: "q", UNSIGNED: "Q", BOOLEAN: "?7x"}
_METH_FASTCALL = 0x80

_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _definition() -> int:
    definition = _MethodDefinition(b"compiled", support_address("bridge", "enter"), _METH_FASTCALL)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # built-ins use it to the very end
    return ctypes.addressof(definition)


def bytes_in_use() -> int:
    """All the memory that compiled code has from the system, with what it keeps for reuse."""
    return int(ctypes.CFUNCTYPE(ctypes.c_int64)(support_address("core", "bytes_from_system"))())


def load(artifact: Artifact, hosts: Hosts | None = None) -> Library:
    return Library(artifact, hosts or {})


class Library:
    """An artifact's code, loaded for as long as this or one of its functions lives."""

    def __init__(self, artifact: Artifact, hosts: Hosts) -> None:
        self._description, self._hosts = artifact.description, hosts
        symbols = [function["symbol"] for function in self._description["functions"].values()]
        if sentinel := self._description["sentinel"]:
            switches = (function["switch"] for function in self._description["functions"].values())
            symbols += sentinel["symbol"], *filter(None, switches)
        self._addresses = link(artifact.objects, self._description["parts"], symbols)
        self.breakpoints = Breakpoints(self._addresses, sentinel) if sentinel else None
        self._signatures: dict[object, bytes] = {}
        self._callbacks = [
            _signature(parameters, results, rerun=rerun)
            for _, _, rerun, parameters, results in self._description["callbacks"]
        ]

    def function(
        self,
        name: str,
        misfit: Callable[..., Any] | None = None,
        exact: Callable[..., Any] | None = None,
        types: Sequence[type | None] | None = None,
        numpy_results: Collection[int] = (),
        hosts: Hosts | None = None,
        checkpointed: Callable[[int], Callable[..., Any]] | None = None,
        skip: int = 0,
        unlocked: bool = False,
        at_breakpoint: Callable[..., Any] | None = None,
        budget: int = 0,
    ) -> Callable[..., Any]:
        """A built-in that takes flat arguments and gives a tuple.

        It passes on to `misfit` any arguments that do not fit, and to `exact` those on which the
        fast variant gives up. `types` narrows a scalar parameter to one class. The scalar results
        at `numpy_results` become NumPy's scalars.

        With `checkpointed`, a call whose tape passes the `budget`, by default `TAPE_BUDGET`, gives
        way to `checkpointed(skip)`, which leaves out the `skip` callbacks that have been made.
        With `unlocked`, a call lets go of the GIL at once, and not only after a millisecond.
        `at_breakpoint` takes each call while a debugger has a breakpoint in the source.
        """
        function = self._description["functions"][name]
        checkpointed = checkpointed if self._description["tapes"] else None
        exact = exact if self._description["gives_up"] else None
        written = function["written"] if exact or checkpointed else ()
        if written:
            exact, checkpointed = (
                exact and _put_off(exact),
                checkpointed and _after(_put_off, checkpointed),
            )
        budget = (budget or TAPE_BUDGET) if checkpointed else 0
        symbol = (at_breakpoint and function["switch"]) or function["symbol"]
        key = symbol, tuple(types or ()), frozenset(numpy_results), budget, unlocked
        if key not in self._signatures:
            self._signatures[key] = _signature(
                function["parameters"],
                function["results"],
                self._addresses[symbol],
                function,
                *key[1:],
            )
        hosts = self._hosts if hosts is None else hosts
        call_host = partial(self._call_late_host, count(-skip)) if skip else self._call_host
        callbacks = tuple(
            (partial(call_host, hosts, self._served(site, hosts)), signature)
            for site, signature in zip(self._description["callbacks"], self._callbacks, strict=True)
        )
        closure = (  # in the order of `records.SIGNATURE` and the rest
            self._signatures[key],
            misfit or partial(_refuse, name),
            exact or _has_no_exact_variant,
            checkpointed,
            partial(self._raise, hosts),
            partial(_poll, self.breakpoints if at_breakpoint else None),
            callbacks,
            at_breakpoint,
            thread_count,
        )
        builtin: Callable[..., Any] = _new_builtin(_definition(), closure, None)
        if exact and any(type(site[1]) is dict for site in self._description["callbacks"]):
            builtin = partial(_call_with_workers, builtin, exact)
        return partial(_call_undoably, builtin, written) if written else builtin

    def _served(self, site: Sequence[Any], hosts: Hosts) -> Sequence[Any]:
        """The host of a tap, an exchange or a launch is described, and here becomes a function."""
        if isinstance(site[1], str):
            return site
        if "workers" in site[1]:
            workers = cache(lambda: [self.function(f, hosts=hosts) for f in site[1]["workers"]])
            return [site[0], lambda *values: hosts[site[1]["host"]](workers(), *values), *site[2:]]
        from adsil.runtime.devices.hosts import host_for

        worker = cache(lambda: self.function(site[1]["worker"], hosts=hosts, unlocked=True))
        return [site[0], host_for(site[1], hosts, worker), *site[2:]]

    def _diagnostic(self, place: int, message: str) -> Diagnostic:
        file, line, column, notes = self._description["places"][place]
        return Diagnostic(message, file, line, column, notes=tuple(notes))

    def _raise(self, hosts: Hosts, site: int, details: bytes) -> None:
        place, error, pattern, kinds = self._description["sites"][site & SITE_MASK]
        numbers = struct.unpack_from("=" + "".join(_FORMATS[kind] for kind in kinds), details)
        message = pattern.format(*numbers)
        make = hosts.get(error) or getattr(builtins, error)
        diagnostic = self._diagnostic(place, message)
        if caller := site >> CALLER_SHIFT:
            notes = *diagnostic.notes, *self._diagnostic(caller - 1, "").notes
            diagnostic = replace(diagnostic, notes=notes)
        raise located(make(message), diagnostic)

    def _call_late_host(
        self, effects: Iterator[int], hosts: Hosts, site: Sequence[Any], *arguments: Any
    ) -> tuple[Any, ...]:
        is_done = site[2] == DROPPABLE and next(effects) < 0
        call_state.current.get().delivered += is_done
        return () if is_done else self._call_host(hosts, site, *arguments)

    def _call_host(self, hosts: Hosts, site: Sequence[Any], *arguments: Any) -> tuple[Any, ...]:
        place, host, rerun, _, _ = site
        is_replayed = rerun == REPEATABLE or call_state.current.get().can_rerun
        has_effects = rerun == DROPPABLE or (not is_replayed and isinstance(host, str))
        if has_effects and (intercept := interceptor.get()):
            source = tuple(self._description["places"][place][:3])
            call = partial(self._run_host, hosts, site, arguments)
            return intercept(source, rerun != DROPPABLE, arguments, call)
        return self._run_host(hosts, site, arguments)

    def _run_host(
        self, hosts: Hosts, site: Sequence[Any], arguments: Sequence[Any]
    ) -> tuple[Any, ...]:
        place, host, rerun, _, results = site
        call_state.current.get().delivered += rerun == DROPPABLE
        try:
            answers = (hosts[host] if isinstance(host, str) else host)(*arguments)
            if not results:
                return ()
            return tuple(_fit(answer, *type) for answer, type in zip(answers, results, strict=True))
        except Exception as error:
            if diagnostic_of(error) is None:
                located(error, self._diagnostic(place, str(error)))
            raise


class _Rerun(NamedTuple):
    """In place of results: the function to call once the arguments are as they were."""

    function: Callable[..., Any]


def _put_off(function: Callable[..., Any]) -> Callable[..., _Rerun]:
    return lambda *arguments: _Rerun(function)


def _after(outer: Callable[[Any], Any], inner: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda argument: outer(inner(argument))


def _call_undoably(builtin: Callable[..., Any], written: Sequence[int], *arguments: Any) -> Any:
    arrays = [n for n in written if n < len(arguments) and isinstance(arguments[n], np.ndarray)]
    undo = Undo(builtin, arguments, arrays)
    answer = builtin(*arguments)
    if type(answer) is not _Rerun:
        return answer
    undo.require()
    return answer.function(*arguments)


def _call_with_workers(builtin: Callable[..., Any], exact: Callable[..., Any], *args: Any) -> Any:
    with suppress(GaveUp):
        return builtin(*args)
    return exact(*args)


def _poll(breakpoints: Breakpoints | None) -> None:
    if breakpoints:
        breakpoints.warn("the call under way is optimised and runs to its end; the next one stops")
    if check := getattr(this_thread, "check", None):
        check()


def _fit(answer: Any, kind: int, rank: int, dtype: str) -> Any:
    if rank == SCALAR:
        return np.dtype(dtype).type(_CLASSES[kind](answer))
    fitted = np.require(answer, dtype, ("C", "A", "E"))
    if fitted.ndim != rank:
        raise TypeError(f"a callback gave an array of rank {fitted.ndim}, not {rank}")
    return fitted


def _refuse(name: str, *arguments: Any) -> None:
    given = ", ".join(type(argument).__name__ for argument in arguments)
    raise TypeError(f"the arguments ({given}) do not fit the parameters of '{name}'")


def _has_no_exact_variant(*arguments: Any) -> None:
    raise GaveUp("the fast variant met a NaN, and there is no exact one to run")


def _words(types: Types) -> list[int]:
    return [1 if rank == SCALAR else array_words(rank) for _, rank, _ in types]


def _signature(
    parameters: Types,
    results: Types,
    code: int = 0,
    demands: Mapping[str, Any] | None = None,
    classes: Sequence[type | None] = (),
    numpy_results: Collection[int] = (),
    budget: int = 0,
    unlocked: bool = False,
    rerun: int = REPEATABLE,
) -> bytes:
    """A `records.Signature` and its slots. Every object that it points at lasts for ever."""
    demands = demands or {"distinct": False, "dense": (), "written": ()}
    dense, written = set(demands["dense"]), set(demands["written"])
    returns_tape = any(kind == TAPE_HANDLE for kind, _, _ in results)
    sizes = _words(parameters), _words(results)
    table = [code, budget, rerun, unlocked, demands["distinct"], returns_tape]
    table += len(parameters), sum(sizes[0]), len(results), sum(sizes[1])
    slots = zip([*parameters, *results], sizes[0] + sizes[1], strict=True)
    for n, ((kind, rank, name), words) in enumerate(slots):
        dtype = np.dtype(name) if name else None
        accepted: Sequence[type | None]
        accepted = (None, None) if dtype is None else (_CLASSES[kind], dtype.type)
        if rank != SCALAR:
            accepted = np.ndarray, np.ndarray
        elif n < len(classes) and classes[n] in accepted:
            accepted = classes[n], classes[n]
        is_numpy = n - len(parameters) in numpy_results or name not in ("float64", "int64", "bool")
        has_dtype = dtype is not None and (rank != SCALAR or is_numpy)
        table += kind, rank, words, n in dense, n in written, id(accepted[0]), id(accepted[1])
        table += 0 if dtype is None else dtype.itemsize, id(dtype) if has_dtype else 0
    return array("q", table).tobytes()
