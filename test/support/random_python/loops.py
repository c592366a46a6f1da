"""Forms for the optimiser: stencils, recurrences and reductions over arrays of any length.

Here V is a vector of at least five floats, and M has that many rows of at least three. `$j` is a
row at least two from either end, and `$k` a column that is not at an end.
"""

from support.random_python.grammar import Grammar, forms

LOOPS = Grammar(
    leaves={
        "F": forms("$v[$J]; $v[$J]; $v[$j]; $v[$j]; $m[$J, $K]; $m[$j, $k]; $f; $f; $f; 0.5; 0.0"),
        "J": forms("$j;" * 4 + "$j + 1; $j - 1; $j - 2; $j + 2; -$j; $j * 7 % len(a); 2; -1"),
        "K": forms("$k; $k; $k + 1; $k - 1; 0; -1"),
        "B": forms("($F > 0.1); ($F < $F); ($j % 3 == 0); ($j < n + 3); (n > 1)"),
        "V": forms("$v;" * 6 + "$v[::-1]; $m[:, $K]; np.zeros(len(a))"),
        "M": forms("$m; $m; $m; $m[::-1]; np.ones_like(m)"),
        "S": forms("$V[1:]; $V[:-1]"),
    },
    expressions={
        "F": forms(
            "($F + $F); ($F - $F); ($F * $F); (0.3 * $F);" * 4
            + """
            math.sin($F); math.tanh($F); math.exp(-$F ** 2); ($F / (1 + $F ** 2)); abs($F)
            math.sqrt(1 + $F ** 2); np.log(1 + $F ** 2); max($F, $F); ($F if $B else $F); ($j / 64)
            """
        ),
        "V": forms(
            """
            ($V + $V); ($V * $V); ($V - $f); np.sin($V); np.exp(-$V * $V); np.maximum($V, $V)
            np.where($V > 0.1, $V, 0.2); np.roll($V, n); (np.cumsum($V) / len(a)); $M.mean(axis=1)
            ($M @ $m[0]); $M.max(axis=1); ($V - $V.mean()); ($V / np.linalg.norm(1 + $V * $V))
            np.append($S, $f); np.convolve($V, $v[:3], "same"); $V[np.arange(len(a)) // 2]
            """
        ),
        "M": forms(
            """
            ($M * $M); ($M - $V[:, None]); np.tanh($M); ($M * $M.mean(axis=0)); np.outer($V, $m[1])
            ($M @ ($M.T @ $M) / m.size); np.cumsum($M, axis=1)
            """
        ),
        "S": forms("($S * $S); ($S - $S); np.diff($V); np.cos($S)"),
    },
    statements=forms(
        "$v[$J] = $F; $v[$j] = $F; $v[$j] += 0.2 * $F; $f += 0.02 * $F; $+f = $F;" * 3
        + """
        $v[$J] -= 0.02 * $F; $v[$j] *= math.cos($F); $m[$J, $K] = $F; $m[$j, $k] += 0.2 * $F
        $m[$j, $k] = $F; $f = max($=, $F); $f = 0.5 * $= + math.sin($F); $f *= 1 + 0.01 * $F
        $f, $f = $F, $=; if $v[$j] < $f:~    x = $=[$J]; $m[$J] = 0.5 * $=[$J] + 0.2 * $F
        $+v = $V; $+v = $V; $+v = $v.copy(); $v = $V; $v, $v = $v, $=; $v += 0.1 * $V; $v[:] = $V
        $v[1:] = $S; $v[:-1] -= 0.2 * $S; $v[1:-1] += 0.2 * ($=[2:] - 2 * $=[1:-1] + $=[:-2])
        $v[$V > 0.1] *= $f; $+m = $M; $m[1:] = $M[:-1]; $m[:, $K] = $V; $m -= 0.1 * $M
        $f += np.mean($V); $+f = np.mean($S ** 2); $f = $V.max(); $f = $V @ $V / len(a)
        $f = $M.mean(); $f = $F
        """
    ),
    compounds=forms(
        "for $+j in range(2, len($v) - 2):~$.;" * 4
        + "for $+k in range(1, m.shape[1] - 1):~$.;" * 2
        + """
        for $+j in range(len(a) - 3, 1, -1):~$*; for $+j in range(2, len(a) - 2, 2):~$*
        for $+j in range(2, len(a) - 2):~    for $+k in range(1, m.shape[1] - 1):~    $.
        for $+k in range(1, m.shape[1] - 1):~    for $+j in range(2, len(m) - 2):~    $.
        for $+j in range(2, min($j, 6)):~$.; $+j = 1~while $= < len(a) - 3:~    $= += 1~$*
        for $+f, $+f in zip($V, $V):~$.; for _ in range(n):~$.; for _ in range(n):~$.; if $B:~$.
        """
    ),
    summaries={"f": "{}", "v": "np.mean({} * np.cos(np.arange(len(a))))", "m": "np.mean({} ** 2)"},
    compound_share=0.6,
)
