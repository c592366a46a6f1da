"""Finds out by trial whether threads make a function faster. Its results are the same either way.

They may not, where data must move between cores for a loop that stays on one thread, or where
other processes have the cores. So a function now and then runs the other way for a moment, and
stays with that if its loops, each with the code that led up to it, took less than they usually do.
"""

from __future__ import annotations

from adsil.backend.support.language import Record

_TRIAL = 10_000_000  # nanoseconds
_FIRST_REST, _LEAST_REST, _MOST_REST = 3 * _TRIAL, 16 * _TRIAL, 128 * _TRIAL
_MEMORY = 4 * _TRIAL  # how much of a loop's past counts
_SCALE = 10  # work is counted in units of 2 ** this


class Pace(Record):
    """What a function's loops share. It begins as zeros."""

    is_alone: int
    on_trial: int
    lasted: int  # this trial, or this rest
    rest: int
    expected: int  # the time that the trial's loops usually take,
    measured: int  # and what they took


class History(Record):
    """Of one loop, outside trials."""

    past_time: int
    past_work: int


def note_time(pace: Pace, history: History, work: int, time: int) -> None:
    work >>= _SCALE
    time = min(time, _MEMORY)
    pace.lasted += time
    if not pace.on_trial:
        older = history.past_time > _MEMORY
        history.past_time = (history.past_time >> older) + time
        history.past_work = (history.past_work >> older) + work
        if pace.lasted > max(pace.rest, _FIRST_REST):
            pace.is_alone, pace.on_trial = not pace.is_alone, True
            pace.lasted, pace.expected, pace.measured = 0, 0, 0
        return
    past_work = history.past_work  # read once, as another thread's call may change it
    if past_work:
        pace.expected += history.past_time * work // past_work
        pace.measured += time
    if pace.lasted > _TRIAL:
        if pace.measured < pace.expected - pace.expected // 16:
            pace.rest = _LEAST_REST
        else:
            pace.is_alone = not pace.is_alone
            pace.rest = min(max(2 * pace.rest, _LEAST_REST), _MOST_REST)
        pace.on_trial, pace.lasted = False, 0
