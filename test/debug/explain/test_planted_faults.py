"""A root of zero planted in a random program is blamed just when it spoils the gradient."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import run_command
from support.derivatives import gradient_of
from support.random_sil import generate

from adsil.passes.base import Level

FLOAT_RESULT = re.compile(
    r"^  (%[\w.]+) = ((?:sin|cos|tanh|exp|div|sqrt|log) .*?)\s*(loc\(.*\))?$", re.M
)


def planted(text, choice):
    """The same function, but for an infinite slope at line 9999."""
    lines = list(FLOAT_RESULT.finditer(text))
    if not lines:
        return text
    found = lines[choice % len(lines)]
    name, operation, location = found[1], found[2], found[3] or ""
    fault = (
        f"  %whole = {operation} {location}\n"
        f"  %nothing = sub %whole, %whole {location}\n"
        f"  %root = sqrt %nothing loc(9999:1)\n"
        f"  {name} = add %whole, %root {location}"
    )
    return text[: found.start()] + fault + text[found.end() :]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_planted_root(tmp_path, level):
    outcomes = set()

    @settings(max_examples=15 if level == "-O0" else 5)
    @given(st.integers(0, 2**32), st.integers(0, 100))
    def check(seed, choice):
        sample = generate(seed, size=4, alias=False)
        text = planted(sample.text, choice)
        _, *gradients = gradient_of(text, sample.wrt, Level.O0)(*sample.arguments())
        spoilt = sum(not np.isfinite(gradient).all() for gradient in gradients)
        (tmp_path / "p.sil").write_text(text)
        words = [json.dumps(np.asarray(a).tolist()) for a in sample.arguments()]
        status, out, err = run_command(
            "adsil", "explain", tmp_path / "p.sil", *words, "--json", level
        )
        assert status == int(spoilt > 0)
        has_zero = any(np.any(np.asarray(gradient) == 0) for gradient in gradients)
        assert spoilt or has_zero == (" is 0: " in err)
        if spoilt:
            fault = json.loads(out)
            assert (fault["kind"], fault["line"], len(fault["affected"])) == (
                "singular",
                9999,
                spoilt,
            )
        outcomes.add(status)

    check()
    assert 1 in outcomes and (0 in outcomes or level == "-O2")
