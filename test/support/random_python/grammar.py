"""The forms that a random program is made of.

In a form, `$F` is any expression of a kind, `$f` a variable of it, and `$+f` a new variable, which
lasts to the end of the blocks that follow or, with none, of the enclosing one. `$=` repeats the
form's first variable. `$.` is a block, and `$*` one in which `break` and `continue` are allowed.

The kinds: F is a number that is usually a float, I a small Python int, P a place in a vector, B a
truth value, V a vector of four floats, M a square matrix of them, L a list of numbers that is not
empty, D a dict, O an object, C a function of one number, and S a string.

Whether a number is Python's or NumPy's may depend on the path, and adsil then takes NumPy's
meaning. So a form that could tell the two apart converts its operand first.
"""

import re
from typing import NamedTuple


class Grammar(NamedTuple):
    leaves: dict
    expressions: dict
    statements: list
    compounds: list
    summaries: dict  # how a variable of each kind reaches the result
    compound_share: float  # of the statements at the top level


def forms(text):
    """Forms are separated by `;` or a new line, and `~` stands for a new line within one."""
    return [form.strip().replace("~", "\n") for form in re.split("[;\n]", text) if form.strip()]


PRELUDE = """\
import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

TABLE = np.array([0.5, -1.25, 2.0, 0.75])


class Fault(ValueError):
    pass


class Pair(NamedTuple):
    first: float
    second: float


@dataclass
class Body:
    mass: float
    speed: float = 0.5

    @property
    def energy(self):
        return 0.25 * self.mass * self.speed**2

    def push(self, force, dt=0.5):
        self.speed += math.sin(force) * dt
        return self.speed

    def __add__(self, other):
        return Body(0.5 * (self.mass + other.mass), self.speed - other.speed)


class Damped(Body):
    def push(self, force, dt=0.25):
        self.speed *= 0.5
        return super().push(force, dt=dt)


def halving(x, count):
    for _ in range(count):
        yield x
        x = 0.5 * x + 0.25
"""

_LEAVES = {
    "F": forms("$f;" * 10 + "0.5; (-1.25); 2.0; 0.0; 1; $i; $v[$P]; $v[$P]; $o.speed"),
    "I": forms("$i; $i; $i; $i; 0; 1; 2; (-3)"),
    "P": forms("0; 1; 2; -1; $i % 4; $i % 4; -1 - $i % 4"),
    "B": forms("($f > 0.1); ($f < $f); ($i < 2); ($i % 2 == 1); $b"),
    "V": forms("$v;" * 8 + "TABLE.copy(); np.zeros(4)"),
    "M": forms("$m; $m; $m.T; np.eye(4)"),
    "L": forms("$l; $l; [$f, $f]"),
    "D": forms('$d; $d; {"p": $f, "q": $f}'),
    "O": forms("$o; $o; Body($f, $f); Damped($f)"),
    "C": forms("$c; $c; math.sin; math.tanh; np.cos"),
    "S": forms('$s; "p"; "q"'),
}

_EXPRESSIONS = {
    "F": forms(
        "($F + $F); ($F - $F); ($F * $F); math.sin($F);" * 8
        + """
        (-$F); abs($F); ($F / (2 + math.cos($F))); (math.tanh($F) ** 2); (1.5 ** math.sin($F))
        (float($F) / $I); ($F // 0.37); ($F % 1.37); ($F % -0.83); divmod($F, 0.73)[1]
        min($F, $F); max($F, $F, $F); ($F if $B else $F); ($F if $B else $I); (float($F) or $F)
        float($I); (bool($B) * $F); math.sqrt(1 + $F ** 2); math.log($F + 1.3); math.hypot($F, 1)
        math.atan2($F, 1.5); np.tanh($F); np.clip($F, -0.7, 0.9); ($I / 4); ($I ** 2 * $F)
        $v[$I]; $V[$P]; $M[$P, $P]; $m[$P][$P]; $V.sum(); np.mean($V); $V.max(); np.prod(np.sin($V))
        ($V @ $V); np.linalg.norm($V); np.sum($v[$i % 4 :]); np.sum($v[$= > 0.1]); np.trace($M)
        $L[-1]; $l[0]; $l[$I]; sum($L); max($L); sorted($L)[0]; (sum($l) / len($=))
        sum(e * $f for e in $V); sum(p * q for p, q in zip($L, $V)); sum(halving($F, $I % 4))
        sum(k * e for k, e in enumerate($L) if e > 0.1); next((e for e in $L if e > 0.1), $F)
        functools.reduce(operator.sub, $L, $F); sum(map($C, $L)); ($F, $F)[$I % 2]
        $D[$S]; $d.get("r", $F); sum($D.values()); Pair($F, $F).second
        $O.energy; $o.mass; $o.push($F); $O.push($F, dt=$f); $C($F); $c($F)
        """
    ),
    "I": forms(
        """
        ($I + $I); ($I - $I); (-$I); ($I * $I % 7); ($I // 2); ($I // -3); ($I % -3); ($I % 5)
        ($I // $I); ($I % $I); abs($I); min($I, $I); ($I if $B else $I); (bool($B) + bool($B))
        ($I & 6); ($I ^ $I); ($I >> 1); (1 << $I % 3); ($I or $I); ($I and $I); len($L)
        int(2.7 * math.sin($F)); math.floor(2.7 * math.cos($F)); round(2.7 * math.sin($F))
        int(np.argmax($V)); int(np.sum($V > 0.1)); len(range($I, $I)); len($v[$I : $I])
        """
    ),
    "B": forms(
        "($F < $F); ($F > 0.3); ($I <= $I);" * 3
        + """
        ($I == $I); (-0.6 < $F <= $F); (not $B); ($B and $B); ($B or $B); ($I != $F); (not $I)
        ($I in (0, 2, 3)); ($S == "p"); ($S in $D); any(e > 0.6 for e in $L); np.all($V < 0.9)
        isinstance($O, Damped); ($o is $o)
        """
    ),
    "V": forms(
        "($V + $V); ($V * $V); ($V * $F); np.sin($V); $V[::-1];" * 2
        + """
        ($F - $V); ($V / (2 + np.cos($V))); np.maximum($V, $F); np.abs($V); (np.tanh($V) ** 2)
        np.where($V > 0.1, $V, $F); np.where($v > 0.01, np.sqrt($=), 0); ($V if $B else $V)
        $V.copy(); $v[:]; $M[$P]; $M[:, $P]; $m.ravel()[$i % 4 :: 4]; ($M @ $V); $M.sum(axis=0)
        $V[[$P, 0, $P, 0]]; np.roll($V, $I); np.cumsum($V); np.sort($V); np.linspace($F, $F, 4)
        np.concatenate(($V[2:], $V[:2])); np.array([$F, $F, 0.5, $I]); np.full(4, float($F))
        np.array([math.sin(e) for e in $V]); ($V * np.arange(4)); $V.reshape(2, 2).T.ravel()
        """
    ),
    "M": forms(
        """
        $M.T; $M[::-1]; np.outer($V, $V); ($M * $V); ($M + $V[:, None]); np.sin($M @ $M)
        np.diag($V); ($M if $B else $M); $M.copy()
        """
    ),
    "L": forms(
        """
        [$F]; [$F, $F, $F]; ($L + [$F]); $L[::-1]; $L[-2:]; list($V); $V.tolist()
        [math.sin(e) * $f for e in $L]; [$f * k for k in range($I % 3 + 1)]; ([$F] * ($I % 2 + 1))
        ([e for e in $V if e > 0.1] + [$F]); ($L if $B else $L)
        """
    ),
    "D": forms('{"p": $F, "q": $F}; {**$D, "q": $F}; {k: math.sin(e) for k, e in $D.items()}'),
    "O": forms("Body($F, $F); Damped($F, speed=$F); ($O + $O); replace($O, mass=$F)"),
    "C": forms(
        """
        (lambda t: math.sin(t) * $f); (lambda t, k=$F: t - k); functools.partial(max, $F); $O.push
        ($C if $B else $C)
        """
    ),
    "S": forms('("p" if $B else "q"); "pq"[$I % 2]'),
}

_STATEMENTS = forms(
    "$f = $F; $+f = $F; $f += $F; $v[$P] = $F;" * 5
    + """
    $f *= math.cos($F); $f, $f = $F, $F; $f, $f = $f, $=; $f = $f = $F; $f = $I; $+f, *$+l = $V
    $i = $I % 9; $+i = $I; $i += 1; $i -= bool($B); $i, $i = divmod($I, 3); $+b = $B; $b = $B
    $+v = $V; $+v = $V; $v = $V; $v, $v = $v, $=; $v[$P] += $F; $v[$P] *= $F; $v[$I] = $F
    $v += $V; $v *= math.cos($F); $v[:] = $V; $v[1:] = $V[:-1]; $v[:-1] -= $=[1:]; $v[::2] = $F
    $v[$V > 0.1] = $F; $v[[$P, 1]] += $F; $v[$P], $v[$P] = $=[$P], $=[$P]; np.sin($V, out=$v)
    $v[$I : $I] = $F; np.add.at($v, [0, $P, 0], $F); $v.sort()
    $+m = $M; $m[$P, $P] = $F; $m[$P] = $V; $m[:, $P] += $V; $m -= $=.T * 0.5; $m[1:, :2] *= $F
    $+l = $L; $+l = $L; $l.append($F); $l.append($F); $l[-1] = $F; $l[0] += $F; $l = $L[:6]
    $l.extend([$F, $F]); $l.reverse(); $l.insert(0, $F); if len($l) > 1:~    $f = $=.pop()
    $+d = $D; $+d = $D; $d[$S] = $F; $d["p"] += $F; $d.update(q=$F); $+s = $S; $s = $S
    $+o = $O; $+o = $O; $o = $O; $o.speed = $F; $o.mass += $F; $o.push($F); $+c = $C
    $+f, $+f = Pair($F, $F); $f = None if $B else $F~$= = 0.25 if $= is None else $=
    if $B:~    return $F; if $B and $B:~    raise Fault("no"); assert $B or $B or $B
    """
)

_COMPOUNDS = forms(
    "if $B:~$.; if $B:~$.~else:~$.; for $+i in range($I % 4):~$*;" * 3
    + """
    if $B:~$.~elif $B:~$.~else:~$.; if ($f := $F) > 0.1:~$.
    for $+i in range(3):~$*; for $+i in range($I % 5, -1, -2):~$*; for $+f in $V:~$*
    for $+f in $L[:3]:~$*; for $+v in $M:~$*; for $+i, $+f in enumerate($V):~$*
    for $+f, $+f in zip($V, reversed($V)):~$*; for $+s, $+f in $D.items():~$*
    for $+f in halving($F, $I % 4):~$*; for _ in range($I % 4):~$*~else:~$.
    $+w = 0~while $= < 3 and $B:~    $= += 1~$*; $+w = 0~while $= < $I % 4:~    $= += 1~$*~else:~$.
    $+w = 0~while True:~    $= += 1~    if $= > 2:~        break~$*
    match $I:~    case 0:~    $.~    case 1 | 2 if $B:~    $.~    case _:~    $.
    try:~$.~    $f += $v[$I] / 2 + 1 // $I~except (IndexError, ZeroDivisionError):~$.
    try:~$.~    $f = math.sqrt($F - 0.01)~except ValueError:~$.~else:~$.
    try:~$.~    if $B:~        raise Fault~except Fault:~$.; try:~$.~finally:~    $v[$P] = $F
    """
)

JUMPS = forms("if $B:~    break; if $B:~    continue")

_SUMMARIES = {
    "f": "{}",
    "i": "{} / 8",
    "v": "{} @ TABLE",
    "l": "sum({})",
    "d": '{}["p"]',
    "o": "{}.energy",
}

LANGUAGE = Grammar(_LEAVES, _EXPRESSIONS, _STATEMENTS, _COMPOUNDS, _SUMMARIES, 0.3)
