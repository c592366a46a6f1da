"""The trials that tell whether threads pay, on a made-up clock. Support code is Python too."""

from types import SimpleNamespace

import pytest

from adsil.backend.support.pacing import History, Pace, note_time


def blank(record):
    return SimpleNamespace(**dict.fromkeys(record.__annotations__, 0))


def total_time(pace, loops, rounds):
    """Each loop has its history, and its nanoseconds on threads and alone."""
    total = 0
    for _ in range(rounds):
        for history, *times in loops:
            total += times[pace.is_alone]
            note_time(pace, history, 1 << 21, times[pace.is_alone])
    return total


@pytest.mark.parametrize("times", [[(50, 100), (500, 900)], [(50, 100), (900, 400)]])
def test_a_function_follows_the_faster_way_when_that_changes(times):
    pace, histories = blank(Pace), [blank(History) for _ in times]
    for now in (times, [pair[::-1] for pair in times]):
        loops = [(h, 1000 * a, 1000 * b) for h, (a, b) in zip(histories, now, strict=True)]
        best = 1000 * min(map(sum, zip(*now, strict=True)))
        total_time(pace, loops, 3000)
        assert total_time(pace, loops, 3000) < 1.03 * 3000 * best
