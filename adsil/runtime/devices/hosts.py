"""The hosts behind the `tap`, `exchange` and `launch` instructions."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from adsil.runtime.devices import threads
from adsil.runtime.devices.team import Launch, Settings, Worker, memberships

_NOT_SHARED = (
    "pmap(backend='mpi') was called in another thread than the main one, or inside a pmap on "
    "threads, so this rank runs all of its devices itself"
)


def host_for(
    settings: Settings, hosts: Mapping[str, Callable[..., Any]], worker: Callable[[], Worker]
) -> Callable[..., Any]:
    """What compiled code calls for a `tap`, an `exchange` or a `launch` with these attributes."""
    if settings["op"] == "tap":
        return partial(_tap, settings, hosts)
    return (
        partial(_launch, settings, worker) if "worker" in settings else partial(_exchange, settings)
    )


def _tap(settings: Settings, hosts: Mapping[str, Callable[..., Any]], *operands: Any) -> None:
    if members := memberships():
        with members[0].launch.tap_lock:
            hosts[settings["host"]](settings, *operands)
    else:
        hosts[settings["host"]](settings, *operands)


def _exchange(settings: Settings, team: int, first: int, array: Any) -> tuple[Any]:
    return (memberships()[team].exchange(settings, array),)


def _launch(settings: Settings, worker: Callable[[], Worker], *operands: Any) -> list[Any]:
    _, _, count, *args = operands
    launch = Launch(settings, worker(), int(count), args)
    if settings["backend"] == "threads":
        return threads.run(launch, alone="alone" in settings)
    from adsil.runtime.devices import ranks

    if any(isinstance(member, ranks.Rank) for member in memberships()):
        return threads.run(launch, alone=True)
    # MPI matches collectives by their order alone, which threads do not keep from rank to rank.
    if memberships() or threading.current_thread() is not threading.main_thread():
        warnings.warn(_NOT_SHARED, RuntimeWarning, stacklevel=1)
        return threads.run(launch, alone=True)
    return ranks.run(launch)
