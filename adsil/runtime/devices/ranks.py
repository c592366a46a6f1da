"""A team of MPI ranks. A round is one allgather, and sums are made afterwards, in axis order."""

from __future__ import annotations

import atexit
import pickle
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from adsil.runtime.devices import exits
from adsil.runtime.devices.team import FINISHED, Launch, Member, Message, Stopped, memberships
from adsil.runtime.variants import GaveUp
from adsil.runtime.widening import Array

MAX_BYTES = 1 << 28  # in one collective: Open MPI's counts and offsets end at 2**31
_IDLE, _FAILED, _STOPPED, _GONE = "idle", "failed", "stopped", "gone"


class _Envelope(NamedTuple):
    message: Message
    size: int  # of the axis, as the sender sees it
    errands: list[bytes]


class _World:
    """A communicator of our own, which the program's other messages never meet."""

    def __init__(self) -> None:
        self._mpi = library()
        self.communicator = self._mpi.COMM_WORLD.Dup()
        self.loss: str | None = None  # set once a rank's program has ended
        atexit.register(self._leave)
        exits.watch_mpi4py_runner()

    def round(self, envelope: _Envelope) -> list[_Envelope]:
        if self.loss:
            raise RuntimeError(self.loss)
        parts = self._allgather(pickle.dumps(envelope, pickle.HIGHEST_PROTOCOL))
        envelopes: list[_Envelope] = [pickle.loads(part.data) for part in parts]
        gone = [rank for rank, other in enumerate(envelopes) if other.message.subject == _GONE]
        if gone:
            self.loss = f"the program has ended on rank {gone[0]}, which pmap needs"
        return envelopes

    def _allgather(self, own: bytes) -> list[Array]:
        """Every rank's bytes, at most `MAX_BYTES` in all at a time."""
        sizes = np.empty(self.communicator.Get_size(), np.int64)
        self.communicator.Allgather(np.array([len(own)], np.int64), sizes)
        step = max(1, MAX_BYTES // len(sizes))
        parts = [np.empty(size, np.uint8) for size in sizes.tolist()]
        for start in range(0, max(map(len, parts)), step):
            pieces = [part[start : start + step] for part in parts]
            counts = [len(piece) for piece in pieces]
            received, position = np.empty(sum(counts), np.uint8), 0
            self.communicator.Allgatherv(memoryview(own)[start : start + step], (received, counts))
            for piece, count in zip(pieces, counts, strict=True):
                piece[:] = received[position : position + count]
                position += count
        return parts

    def _leave(self) -> None:
        if not (self.loss or self._mpi.Is_finalized() or exits.has_failed()):
            self.round(_Envelope(Message(_GONE, 0, None), 0, []))


def library() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            "pmap(backend='mpi') needs mpi4py and an MPI library: install adsil[mpi] to use the "
            "system's, or adsil[mpich] if it has none"
        ) from error
    return MPI


world = cache(_World)


def join() -> None:
    """From now on, the other ranks notice if this one's program ends."""
    library()
    if threading.current_thread() is threading.main_thread():  # since this is a collective
        world()


class Rank(Member):
    def __init__(self, launch: Launch) -> None:
        self._world = world()
        communicator = self._communicator = self._world.communicator
        self._rank, self._size = communicator.Get_rank(), communicator.Get_size()
        shares = launch.shares(self._size)
        self._is_idle = self._rank >= len(shares)
        super().__init__(
            launch, range(0) if self._is_idle else shares[self._rank], memberships(), 0
        )
        self._errands: list[bytes] = []
        self._failure: BaseException | None = None  # once every rank knows that the launch is over

    def tell_other_processes(self, function: Callable[..., None], *args: Any) -> None:
        self._errands.append(pickle.dumps((function, args)))

    def check(self) -> None:
        if self._communicator.iprobe():
            raise Stopped

    def meet(self, message: Message) -> Sequence[Message]:
        messages = self._round(message)
        if self._failure:
            raise Stopped
        return messages

    def _round(self, message: Message) -> list[Message]:
        errands, self._errands = self._errands, []
        envelopes = self._world.round(_Envelope(message, self.launch.count, errands))
        for rank, (other, count, errands) in enumerate(envelopes):
            if rank != self._rank:
                for function, args in map(pickle.loads, errands):
                    function(self.launch.number, *args)
                if other.subject == _FAILED:
                    self._communicator.Recv(bytearray(), rank)
            # If one rank is to run the call again all must, so any true error comes first.
            if other.subject == _FAILED and isinstance(self._failure, GaveUp | None):
                self._failure = pickle.loads(other.content)
            elif other.subject == _GONE:
                self._failure = RuntimeError(self._world.loss)
            elif count != self.launch.count:
                sizes = f"{self.launch.count} on rank {self._rank} and {count} on rank {rank}"
                self._failure = ValueError(f"the mapped axis has size {sizes}")
        return [e.message for e in envelopes if e.message.subject != _IDLE]

    def run(self) -> list[Any]:
        try:
            last = Message(_IDLE, 0, None)
            if not self._is_idle:
                last = Message(FINISHED, self.share.start, self.work())
        except Stopped:
            last = Message(_STOPPED, 0, None)
        except BaseException as error:
            if not (self._failure or self._world.loss):
                self._report(error)
            if isinstance(error, GaveUp) and self._failure:
                raise self._failure from None
            raise
        while not self._failure:  # the others may yet be at a collective, which then fails
            messages = self._round(last)
            if all(message.subject == FINISHED for message in messages) and not self._failure:
                return self.launch.join([message.content for message in messages])
        raise self._failure

    def _report(self, error: BaseException) -> None:
        """A short message gets the others to the round, however long their work."""
        error.add_note(f"on rank {self._rank}")
        others = (rank for rank in range(self._size) if rank != self._rank)
        # It is empty, since a request that is freed lets go of its buffer, sent or not.
        requests = [self._communicator.Isend(b"", rank) for rank in others]
        self._round(Message(_FAILED, self.share.start, _portable(error)))
        for request in requests:
            request.Free()


def _portable(error: BaseException) -> bytes:
    try:
        packed = pickle.dumps(error)
        pickle.loads(packed)
    except Exception:
        stand_in = RuntimeError(f"{type(error).__name__}: {error}")
        stand_in.__notes__ = error.__notes__
        return pickle.dumps(stand_in)
    return packed


def run(launch: Launch) -> list[Any]:
    return Rank(launch).run()
