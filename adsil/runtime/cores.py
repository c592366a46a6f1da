"""How many threads compiled code may use."""

from __future__ import annotations

import os

from adsil.runtime.thread_state import this_thread

MAX_THREADS = 1024
# How many ranks run on this machine, as the launchers of Open MPI, MPICH and MVAPICH tell each.
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE")


def _local_ranks() -> int:
    counts = (os.environ.get(name, "") for name in _LOCAL_RANKS)
    return max([1, *(int(count) for count in counts if count.isdecimal())])


_RANKS = _local_ranks()


def thread_count() -> int:
    """For this thread: its part of a pmap's, or else all that the process may have."""
    members = getattr(this_thread, "memberships", None)
    if members and members[-1].threads:
        return int(members[-1].threads)
    text = os.environ.get("ADSIL_NUM_THREADS", "").strip()
    if not text:
        cores = len(os.sched_getaffinity(0))
        # Ranks that are bound to cores have their parts already. Others all see the same ones.
        is_shared = _RANKS > 1 and cores * _RANKS > (os.cpu_count() or 1)
        return max(1, cores // _RANKS) if is_shared else cores
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ValueError(f"ADSIL_NUM_THREADS must be from 1 to {MAX_THREADS}, not {text!r}")
    return int(text)
