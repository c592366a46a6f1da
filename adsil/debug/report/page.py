"""Lays out the report. Every piece of the user's text is escaped where it is put in."""

from __future__ import annotations

import linecache
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from adsil.debug.explain.fault import Fault
from adsil.debug.report.contents import Assignment, Curve, Line, spell
from adsil.debug.report.plot import figure

MOST_ON_A_LINE = 8
MOST_INPUTS = 100
MOST_LOOPS = 60
CONTEXT = 25  # lines shown around each that has something to say
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(
    title: str,
    value: float,
    inputs: Sequence[tuple[str, Any, Any]],
    assignments: Mapping[Line, list[Assignment]],
    loops: Mapping[Line, list[Curve]],
    fault: Fault | None,
) -> str:
    """Each input is a path, a value and its gradient."""
    blamed = [(fault.file, fault.line)] if fault else []
    lines = [*assignments, *loops, *blamed]
    numbers = {file: number for number, file in enumerate(dict.fromkeys(file for file, _ in lines))}

    def anchor(file: str, line: int) -> str:
        return f"f{numbers[file]}-{line}"

    def link(file: str, line: int) -> str:
        return f'<a href="#{anchor(file, line)}">{escape(file)}:{line}</a>'

    body = [f"<h1>The gradient of <code>{escape(title)}</code></h1>"]
    body.append(f"<p>The result is <b>{float(value)!r}</b>.</p>")
    if fault:
        heading = f"<h2>The gradient is not finite, because of {link(*blamed[0])}</h2>"
        body.append(f'<section id="fault">{heading}<pre>{escape(str(fault))}</pre></section>')
    body += ['<div class="panels">', *_inputs(inputs)]
    for loop, curves in list(loops.items())[:MOST_LOOPS]:
        source = escape(linecache.getline(*loop).strip())
        caption = f"<figcaption><code>{source}</code> {link(*loop)}</figcaption>"
        body.append(f"<figure>{caption}{figure(curves)}</figure>")
    body += ["</div>", _more(len(loops) - MOST_LOOPS, "loops")]
    body.append(
        "<p>Beside each line: the last value that it assigned, and "
        '<span class="d">∂ the change in the result per unit nudge to that value</span>.</p>'
    )
    for file in numbers:
        body.append(f'<h2>{escape(file)}</h2><table class="source">')
        shown = {n + k for own, n in lines if own == file for k in range(-CONTEXT, CONTEXT + 1)}
        for line in sorted(n for n in shown if linecache.getline(file, n) or (file, n) in lines):
            classes = ["blamed"] * ((file, line) in blamed) + ["after-gap"] * (
                line - 1 not in shown
            )
            body.append(
                f'<tr id="{anchor(file, line)}" class="{" ".join(classes)}"><th>{line}'
                f"<td><pre>{escape(linecache.getline(file, line).rstrip())}</pre>"
                f"<td>{''.join(_notes(assignments.get((file, line), [])))}"
            )
        body.append("</table>")
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{style}</style>\n" + "\n".join(body) + "\n</html>\n"
    )


def _inputs(inputs: Sequence[tuple[str, Any, Any]]) -> Iterator[str]:
    yield '<table id="inputs"><tr><th>Input<th>Value<th>Derivative'
    for path, *pair in inputs[:MOST_INPUTS]:
        value, derivative = (spell(np.ravel(x)[:3].tolist(), np.shape(x)) for x in pair)
        look = "d" if np.isfinite(pair[1]).all() else "bad"
        yield f'<tr><td><code>{escape(path)}</code><td>{value}<td class="{look}">{derivative}'
    yield f"<tr><td>{_more(len(inputs) - MOST_INPUTS, 'inputs')}</table>"


def _notes(assignments: Sequence[Assignment]) -> Iterator[str]:
    for name, value, derivative, times, is_spoilt in assignments[:MOST_ON_A_LINE]:
        look = "bad" if is_spoilt else "d"
        parts = [f"<code>{escape(name)}</code> = {value}"]
        parts += [f'<span class="{look}">∂ {derivative}</span>'] if derivative else []
        parts += [f"<small>last of {times:,}</small>"] if times > 1 else []
        yield f'<div class="variable">{" ".join(parts)}</div>'
    yield _more(len(assignments) - MOST_ON_A_LINE, "variables")


def _more(count: int, things: str) -> str:
    return f"<small>and {count:,} more {things}</small>" if count > 0 else ""
