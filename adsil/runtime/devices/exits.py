"""Ends an MPI job when the program fails on one rank, which would leave the others waiting."""

import os
import sys
from typing import Any, NoReturn

_statuses: list[object] = []  # with which `python -m mpi4py` has seen the program end


_codes: list[int] = []  # with which `sys.exit` has ended the program
_LAUNCHED = ("PMI_SIZE", "PMIX_RANK", "OMPI_COMM_WORLD_SIZE")  # what mpiexec and srun set


class _Witness:
    """Dies with a `SystemExit`. If no frame is left by then, nothing has caught that."""

    def __init__(self, code: int) -> None:
        self._code = code

    def __del__(self) -> None:
        if sys._getframe().f_back is None:
            _codes.append(self._code)


def _exit(status: Any = None, /) -> NoReturn:
    """`sys.exit`. No variable holds the error, which would then outlive its handling."""
    raise _witnessed(SystemExit(*[status] * (status is not None)))


def _witnessed(error: SystemExit) -> SystemExit:
    if error.code not in (None, 0):
        vars(error)["_witness"] = _Witness(error.code if isinstance(error.code, int) else 1)
    return error


def watch_exit() -> None:
    """Python does not tell an exit handler the status, so on a rank `sys.exit` has to."""
    if any(name in os.environ for name in _LAUNCHED):
        sys.exit = _exit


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
