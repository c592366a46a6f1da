"""Forms at which a compiler's idea of Python is likeliest to differ from Python's.

A is an array of any dtype and layout, T a dtype, N a number, L a list, D a dict, and W a view of a
dict. The arithmetic is mostly exact, so that a comparison falls the same way in any order of sums.
"""

from support.random_python.grammar import Grammar, forms

PARAMETERS = {"x": "n", "y": "n", "a": "a", "c": "a", "items": "l", "table": "d", "k": "i"}

_LEAVES = {
    "N": forms("$n; $n; $n; $a[$P]; $a[$P]; 0.5; 0.0; 2; $i; $l[0]"),
    "I": forms("$i; $i; 0; 1; 3; 200"),
    "P": forms("0; 1; -1; $i % 4"),
    "B": forms("($n > 0); ($n == $n); ($i < 2); ($a[$P] == 0)"),
    "A": forms("$a"),
    "T": forms(
        "float; int; bool; np.float32; np.float64; np.uint8; np.int8; np.int32; np.uint16; $a.dtype"
    ),
    "L": forms("$l; $l; [$n, $n]"),
    "D": forms("$d"),
    "K": forms('"p"; "q"; "r"'),
    "W": forms("$d.values()"),
}

_EXPRESSIONS = {
    "N": forms(
        """
        ($N + $N); ($N - $N); ($N * $N); ($N * $N); (-$N); abs($N); ($N / 4); max($N, $N); float($N)
        ($N if $B else $N); $A[$P]; $A[$P]; $A.sum(); $A.max(); ($A @ $A); np.mean($A); $a.itemsize
        np.float32($N); sum($L); $L[-1]; len($l); sum($W); $d[$K]; $d.get($K, $N); len($d)
        np.sum($a * $a); np.sum($A > $N)
        """
    ),
    "B": forms(
        """
        ($N < $N); ($N == $N); ($A.dtype == $T); ($a is $a); np.shares_memory($A, $a); ($K in $d)
        isinstance($N, float); np.issubdtype($A.dtype, np.integer); (not $B)
        hasattr($a, "tobytes"); hasattr($l, "sort"); hasattr($n, "is_integer"); ($N in $L)
        """
    ),
    "A": forms(
        """
        ($A + $A); ($A - $A); ($A * $A); ($A * $N); ($A + $I); ($A / 2); (-$A); np.abs($A); $A[::-1]
        np.asarray($A, dtype=$T); np.asarray($A, dtype=$T); $A.astype($T); $A.astype($T, copy=False)
        np.array($A); np.ascontiguousarray($A); $A.ravel(); $A.flatten(); $A.reshape(2, 2).ravel()
        $A.reshape(2, 2).T.reshape(4); $A.reshape(-1); np.zeros_like($A); np.ones(4, $T); $A.copy()
        np.where($A > 0, $A, $N); np.maximum($A, $A); np.cumsum($A); ($A > $N); $A[[0, 0, 2, 3]]
        np.concatenate(($A[:2], $A[2:])); np.array([$N, $N, $N, $N]); np.full_like($A, $I % 100)
        """
    ),
    "L": forms("list($W); $L[::-1]; ($L + [$N]); $A.tolist(); sorted($L); [e * $n for e in $L]"),
}

_READS = forms(
    "$n = $N; $+n = $N; $n += $N; $+a = $A;" * 4
    + """
    $+l = $L; $i += 1; $+n = sum(e * (j + 1) for j, e in enumerate($W)); if $B:~    return float($N)
    if $B and $B:~    raise Fault("no")
    """
)

_WRITES = forms(
    "$a[$P] = $N; $a += $A; $a *= 2; $+a = $A~$=[$P] = $I % 100; $+a = $A~$= += $=;" * 2
    + """
    $a /= 4; $a -= $A * $A; $a[:] = $A; $a[1:] = $=[:-1]; $a[$A > 0] = 1; np.add($A, $A, out=$a)
    $l.append($N); $l[0] = $N; $l.insert(0, $N); $n = $l.pop(); $l += [$N]; $l.sort(); $l.clear()
    $d[$K] = $N; $d[$K] += $N; $n = $d.pop($K); $d.setdefault($K, $N); del $d[$K]
    $+w = $d.values()~$d[$K] = $N~$n += sum($=); $+w = $d.keys()~$d["r"] = $N~$i += len($=)
    $+w = iter($l)~$l.append($N)~$n += sum($=); $+w = enumerate($a)~$a[-1] = 1~$n += list($=)[-1][1]
    for e in $l:~    if len($=) < 6:~        $=.append(e); for e in $l:~    $=.pop()
    for e in $d:~    $=[$K] = $N; for e in $d.values():~    $n += e~    $=[$K] = $N
    """
)

_COMPOUNDS = forms(
    "try:~$.~except Exception:~    $n += 64;" * 4
    + """
    if $B:~$.; if $B:~$.~else:~$.; for $+i in range($i % 3):~$*; for $+n in $a:~$*
    try:~$.~except (AttributeError, TypeError, KeyError):~$.; try:~$.~finally:~$.
    """
)

_SUMMARIES = {"n": "float({})", "a": "float({}.astype(float) @ TABLE)", "i": "{}", "l": "len({})"}

READING = Grammar(_LEAVES, _EXPRESSIONS, _READS, _COMPOUNDS, _SUMMARIES, 0.3)
WRITING = READING._replace(statements=_READS + _WRITES)
