"""Ends an MPI job when the program fails on one rank, which would leave the others waiting."""

import sys

_statuses: list[object] = []  # with which `python -m mpi4py` has seen the program end


def has_failed() -> bool:
    """At exit: whether an exception that nothing caught is the cause."""
    if any(isinstance(status, SystemExit) and status.code for status in _statuses):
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
            mpi.COMM_WORLD.Abort(1)
