"""Runs `adsil` and `adsil-opt` in this process, which is much quicker than starting them."""

import contextlib
import io
from typing import NamedTuple

from adsil.tools import main, opt


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_command(command, *words):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = {"adsil": main, "adsil-opt": opt}[command].main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
    out.seek(0)
    return Outcome(status, out.read(), err.getvalue())
