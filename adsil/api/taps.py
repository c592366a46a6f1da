"""`id_tap` and `id_print`: a look at values in passing, under any transforms."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TextIO

import numpy as np

from adsil.api.stagers import staged_in
from adsil.runtime import trees
from adsil.runtime.taps.log import TapLog as TapLog
from adsil.runtime.taps.printing import LOCK, Printer

_STAGING = "adsil.api.staging.mapping.taps"


@staged_in(_STAGING)
def id_tap(
    tap: Callable[..., Any], x: Any, *, result: Any = None, tap_with_device: bool = False
) -> Any:
    """Call `tap(x, transforms)` in Python, and give `result`, or else `x`.

    `transforms` says what the call is under, innermost first. `tap_with_device` adds `device=`.
    """
    tap(_copied(x), (), **{"device": 0} if tap_with_device else {})
    return x if result is None else result


def _copied(tree: Any) -> Any:
    if not trees.is_node(tree.__class__):
        return tree.copy() if isinstance(tree, np.ndarray) else tree
    return trees.make(type(tree), {key: _copied(part) for key, part in trees.parts(tree).items()})


@staged_in(_STAGING)
def id_print(
    x: Any, *, output_stream: TextIO | None = None, threshold: int | None = None, **labels: Any
) -> Any:
    """Print `x` under its source line, device, transforms and `labels`, and give it back.

    An array of more than `threshold` elements is summarised.
    """
    caller = sys._getframe(1)
    place = caller.f_code.co_filename, caller.f_lineno
    return id_tap(Printer(*place, output_stream, threshold, tuple(labels.items())), x)


@staged_in(_STAGING)
def barrier_wait() -> None:
    """Return once every tap made so far has been delivered.

    A call delivers its taps before it returns, so this waits only for a record that another thread
    is in the middle of printing.
    """
    with LOCK:
        sys.stdout.flush()
