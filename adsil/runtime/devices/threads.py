"""A team of threads. The caller's is the first, so it is there to notice Ctrl-C."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

from adsil.runtime.cores import thread_count
from adsil.runtime.devices.team import FINISHED, Launch, Member, Message, Stopped, memberships
from adsil.runtime.thread_state import this_thread

_PATIENCE = 0.1  # seconds between looks at whether an outer team has failed


_idle: list[_Helper] = []
os.register_at_fork(after_in_child=_idle.clear)


class _Helper:
    """A thread for one job at a time. An executor would refuse work once the main script ends."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], object], threading.Event]] = SimpleQueue()
        threading.Thread(target=self._serve, name="adsil", daemon=True).start()

    def start(self, job: Callable[[], object]) -> threading.Event:
        """The event is set when the job has ended."""
        done = threading.Event()
        self._jobs.put((job, done))
        return done

    def _serve(self) -> None:
        while True:
            job, done = self._jobs.get()
            job()
            del job  # and with it the arguments
            _idle.append(self)
            done.set()


def _helpers(count: int) -> list[_Helper]:
    """As many as can be had. Workers wait for each other, so each needs a thread at once."""
    found: list[_Helper] = []
    with suppress(RuntimeError):  # the system, or Python as it exits, starts no more threads
        while len(found) < count:
            try:
                found.append(_idle.pop())
            except IndexError:
                found.append(_Helper())
    return found


class _Team:
    def __init__(self, size: int) -> None:
        self._size = size
        self._changed = threading.Condition()
        self._round: dict[int, Message] = {}
        self.failure: BaseException | None = None

    def fail(self, error: BaseException) -> None:
        with self._changed:
            self.failure = self.failure or error
            self._changed.notify_all()

    def post(self, position: int, message: Message) -> dict[int, Message]:
        with self._changed:
            messages = self._round
            messages[position] = message
            if len(messages) == self._size:
                self._round = {}
                self._changed.notify_all()
            return messages

    def wait(self, messages: dict[int, Message]) -> list[Message]:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self.failure or len(messages) == self._size, _PATIENCE
                )
                if len(messages) == self._size:
                    return [messages[position] for position in range(self._size)]
                if self.failure:
                    raise Stopped
            if check := getattr(this_thread, "check", None):
                check()


class _Thread(Member):
    team: _Team
    position: int

    def meet(self, message: Message) -> Sequence[Message]:
        return self.team.wait(self.team.post(self.position, message))

    def check(self) -> None:
        if self.team.failure:
            raise Stopped

    def finish(self) -> dict[int, Message]:
        try:
            return self.team.post(self.position, Message(FINISHED, self.share.start, self.work()))
        except BaseException as error:
            self.team.fail(error)
            return {}


def run(launch: Launch, alone: bool) -> list[Any]:
    outer = memberships()
    available = thread_count()
    helpers = _helpers(0 if alone else min(available, launch.count) - 1)
    shares = launch.shares(1 + len(helpers))
    team = _Team(len(shares))
    members = [_Thread(launch, share, outer, available // len(shares)) for share in shares]
    for position, member in enumerate(members):
        member.team, member.position = team, position
    others: list[threading.Event] = []
    try:
        for helper, member in zip(helpers, members[1:], strict=True):
            others.append(helper.start(partial(copy_context().run, member.finish)))
        messages = team.wait(members[0].finish())
    except BaseException as error:
        team.fail(error)
    _wait_for(others, team)
    if team.failure:
        raise team.failure
    return launch.join([message.content for message in messages])


def _wait_for(others: Sequence[threading.Event], team: _Team) -> None:
    """The arguments' memory may be freed only when no thread reads it, whatever interrupts us."""
    for done in others:
        while not done.is_set():
            try:
                done.wait()
            except BaseException as error:
                team.fail(error)
