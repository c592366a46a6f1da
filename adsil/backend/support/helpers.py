"""The threads that help a call with its long loops. One call at a time has them all.

A helper is *offered* a job, which it may take or not. The caller withdraws the offers that are
still open when it has run out of work, so it never waits for a thread that has not begun.
"""

from __future__ import annotations

from signal import SIG_BLOCK, SIG_SETMASK
from time import CLOCK_REALTIME

from adsil.backend.support.contexts import close_context, open_context
from adsil.backend.support.language import WORD, Record, Words, address_of, exported, stack, static
from adsil.backend.support.pool import empty_pool
from adsil.backend.support.primitives import (
    call_hook,
    clock_gettime,
    compare_and_swap,
    fegetenv,
    fesetenv,
    load_shared,
    memcmp,
    memcpy,
    memset,
    now,
    pthread_create,
    pthread_join,
    pthread_self,
    pthread_setaffinity_np,
    pthread_sigmask,
    sched_getaffinity,
    sched_getcpu,
    sem_init,
    sem_post,
    sem_timedwait,
    sem_trywait,
    sem_wait,
    sigfillset,
)
from adsil.backend.support.records import Context

MOST_THREADS = 64
_SPIN = 200_000  # nanoseconds of waiting before a thread sleeps, from which it wakes slowly
_NAP = 20_000_000  # nanoseconds from one poll of a waiting caller to the next
_SECOND = 1_000_000_000
_KEPT_BYTES = 1 << 24  # of memory, by a helper between jobs
_ROOM = 128  # bytes for a semaphore, a set of signals or cores, or a floating-point environment
_IDLE, _OFFERED, _TAKEN, _DISMISSED = range(4)


class _Team(Record):
    is_held: int
    hired: int
    core: int  # where the caller is
    task: int  # takes a helper's context


class _Helper(Record):
    """Its semaphore follows."""

    state: int
    handle: int
    own_context: Context


_HELPER_BYTES = 2 * _ROOM
_TEAM: _Team = static("team", _Team.BYTES)
_HELPERS: int = static("helpers", MOST_THREADS * _HELPER_BYTES)
_DONE: int = static("done", _ROOM)  # a semaphore
_CORES: int = static("cores", _ROOM)  # the affinity mask that the helpers have
_ROUNDING: int = static("rounding", _ROOM)  # the caller's floating-point environment


def _helper(number: int) -> _Helper:
    return _Helper(_HELPERS + number * _HELPER_BYTES)


def _spin_for(semaphore: int) -> int:
    """True if it was soon posted."""
    end = now() + _SPIN
    while sem_trywait(semaphore):
        if now() > end:
            return False
    return True


def _leave_callers_core() -> None:
    """The kernel may wake a thread where its waker runs, and the two would then spin in turns."""
    core = sched_getcpu()
    if core == _TEAM.core and core >= 0 and core < 8 * _ROOM:
        others = Words(memcpy(stack(_ROOM), _CORES, _ROOM))
        others[core >> 6] &= -1 - (1 << (core & 63))
        pthread_setaffinity_np(pthread_self(), _ROOM, others)  # refused if there is no other
        pthread_setaffinity_np(pthread_self(), _ROOM, _CORES)


def _serve(helper: _Helper) -> int:
    while True:
        if not _spin_for(helper + _Helper.BYTES):
            sem_wait(helper + _Helper.BYTES)
        _leave_callers_core()
        if compare_and_swap(helper, _OFFERED, _TAKEN):
            fesetenv(_ROUNDING)
            call_hook(_TEAM.task, helper.own_context)
            if helper.own_context.cached_bytes > _KEPT_BYTES:
                empty_pool(helper.own_context)
            sem_post(_DONE)
        elif compare_and_swap(helper, _DISMISSED, _IDLE):
            return 0


def _hire(helper: _Helper) -> int:
    """False if the system gives no more. A helper leaves signals to Python's threads."""
    helper.state, helper.own_context = _IDLE, open_context()
    if not helper.own_context:
        return False
    sem_init(helper + _Helper.BYTES, 0, 0)
    signals, before = stack(_ROOM), stack(_ROOM)
    sigfillset(signals)
    pthread_sigmask(SIG_BLOCK, signals, before)
    failed = pthread_create(helper + WORD, 0, address_of(_serve), helper)
    pthread_sigmask(SIG_SETMASK, before, 0)
    if failed:
        close_context(helper.own_context)
    return not failed


def hold_helpers(wanted: int) -> int:
    """How many the caller now has to itself, until it calls `let_helpers_go`. It may be none."""
    if wanted <= 0 or not compare_and_swap(_TEAM, False, True):
        return 0
    cores = stack(_ROOM)
    if not sched_getaffinity(0, _ROOM, cores) and memcmp(cores, _CORES, _ROOM):
        memcpy(_CORES, cores, _ROOM)
        for number in range(_TEAM.hired):
            pthread_setaffinity_np(_helper(number).handle, _ROOM, cores)
    if not _TEAM.hired:
        sem_init(_DONE, 0, 0)
    while _TEAM.hired < wanted and _hire(_helper(_TEAM.hired)):
        _TEAM.hired += 1
    count = min(wanted, _TEAM.hired)
    if not count:
        let_helpers_go()
    return count


def let_helpers_go() -> None:
    compare_and_swap(_TEAM, True, False)


def context_of_helper(number: int) -> Context:
    return _helper(number).own_context


def is_at_work(seat: int) -> int:
    """The caller has seat 0, and the helpers follow."""
    return not seat or load_shared(_helper(seat - 1)) == _TAKEN


def offer(count: int, task: int) -> None:
    _TEAM.task, _TEAM.core = task, sched_getcpu()
    fegetenv(_ROUNDING)
    for number in range(count):
        compare_and_swap(_helper(number), _IDLE, _OFFERED)
        sem_post(_helper(number) + _Helper.BYTES)


def wait_for_helpers(count: int, meanwhile: int, context: Context) -> None:
    """Until none is at work. `meanwhile` is called with the context now and then."""
    busy, until = 0, Words(stack(2 * WORD))
    for number in range(count):
        busy += not compare_and_swap(_helper(number), _OFFERED, _IDLE)
    while busy:
        if _spin_for(_DONE):
            busy -= 1
            continue
        call_hook(meanwhile, context)
        clock_gettime(CLOCK_REALTIME, until)
        until[0], until[1] = until[0] + (until[1] + _NAP) // _SECOND, (until[1] + _NAP) % _SECOND
        busy -= not sem_timedwait(_DONE, until)
    for number in range(count):
        compare_and_swap(_helper(number), _TAKEN, _IDLE)


@exported
def dismiss_helpers() -> None:
    """Before a fork, unless another thread's call has them. The next long loop hires new ones."""
    if compare_and_swap(_TEAM, False, True):
        for number in range(_TEAM.hired):
            helper = _helper(number)
            compare_and_swap(helper, _IDLE, _DISMISSED)
            sem_post(helper + _Helper.BYTES)
            pthread_join(helper.handle, 0)
            close_context(helper.own_context)
        _TEAM.hired = 0
        let_helpers_go()


@exported
def forget_helpers() -> None:
    """After a fork, in the child, which has no threads."""
    memset(_TEAM, 0, _Team.BYTES)
