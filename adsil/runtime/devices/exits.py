"""Ends an MPI job when the program fails on one rank, which would leave the others waiting."""

import gc
import os
import sys
from typing import NoReturn

_statuses: list[object] = []  # with which `python -m mpi4py` has seen the program end
_codes: list[int] = []  # with which a `SystemExit` has ended the program
_LAUNCHED = ("PMI_SIZE", "PMIX_RANK", "OMPI_COMM_WORLD_SIZE")  # what mpiexec and srun set


def watch_exit() -> None:
    """Python does not tell an exit handler the status. But it takes that from the `code` of a
    `SystemExit` that nothing has caught, with no frame left, so on a rank we watch that attribute.
    """
    if not any(name in os.environ for name in _LAUNCHED):
        return
    import ctypes

    member = vars(SystemExit)["code"]

    def read(error: SystemExit) -> object:
        code = member.__get__(error)
        if sys._getframe().f_back is None and code not in (None, 0):
            _codes.append(code if isinstance(code, int) else 1)
        return code

    gc.get_referents(vars(SystemExit))[0]["code"] = property(read, member.__set__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
    if sys.version_info < (3, 12):  # where `sys.exit` may never make an instance
        sys.exit = _exit


def _exit(status: object = None, /) -> NoReturn:
    raise SystemExit(*[status] * (status is not None))


def has_failed() -> bool:
    """At exit: whether an exception that nothing caught is the cause."""
    if _codes or any(isinstance(status, SystemExit) and status.code for status in _statuses):
        return True
    traceback = getattr(sys, "last_traceback", None)  # which shells and test runners set too
    return bool(traceback and traceback.tb_frame.f_back is None and not hasattr(sys, "ps1"))


def watch_mpi4py_runner() -> None:
    """It aborts after `sys.exit(1)` too, but only if we do not first wait for the other ranks."""
    if runner := sys.modules.get("mpi4py.run"):
        abort_later = runner.set_abort_status

        def note(status: object) -> None:
            _statuses.append(status)
            abort_later(status)

        vars(runner)["set_abort_status"] = note


def abort_if_failed() -> None:
    """Runs at exit. The others may be waiting in a first pmap, so it needs none to have run."""
    mpi = sys.modules.get("mpi4py.MPI")
    is_running = mpi and mpi.Is_initialized() and not mpi.Is_finalized()
    if mpi and is_running and mpi.COMM_WORLD.Get_size() > 1 and has_failed() and not _statuses:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            mpi.COMM_WORLD.Abort(_codes[-1] if _codes else 1)
