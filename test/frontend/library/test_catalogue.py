"""The names in docs/numpy.md are those that compile, each is tested, and each keeps its meaning."""

import inspect
import math
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.library_cases import TABLE
from support.scipy_cases import ALIASES, FAMILIES
from support.sources import define

import adsil

ROOT = Path(__file__).parents[3]
script = SimpleNamespace(**runpy.run_path(ROOT / "scripts" / "list_library.py"))
NAMES = script.supported()


def test_the_page_is_current():
    page = script.PAGE.read_text("utf-8")
    if script.versions() not in page:
        pytest.skip("the page lists the names of other versions")
    assert page.endswith(script.MARKER + script.tables()), "run scripts/list_library.py"


def test_all_of_math_and_200_of_numpy():
    functions = {name for name, value in vars(math).items() if inspect.isbuiltin(value)}
    assert functions == set(NAMES["math"])
    assert len(NAMES["numpy"]) >= 200


def test_each_name_is_in_the_table():
    text = "\n".join(row for rows in TABLE.values() for row in rows)
    text += "\n".join(row for rows in FAMILIES.values() for row in rows)
    prefixes = {"numpy.ndarray": r"(?<!np)", "numpy.ufunc": r"np\.\w+"}
    prefixes |= {f"scipy.stats.{name}": "" for name in script.DISTRIBUTIONS}
    prefixes |= {m.__name__: f"({m.__name__}|{alias})" for alias, m in ALIASES.items()}
    untested = {
        f"{title}.{name}"
        for title, targets in NAMES.items()
        for name in targets
        if not re.search(rf"{prefixes.get(title, title.replace('numpy', 'np'))}\.{name}\b", text)
    }
    # The first two are tested below, and the others are other names or belong to other versions.
    assert untested <= {
        "numpy.errstate",
        "numpy.seterr",
        "scipy.special.sinc",
        "scipy.linalg.solve_lyapunov",
        "scipy.interpolate.pchip",
        "math.sumprod",
        "math.fma",
        "numpy.trapz",
    }


def test_errstate_ignores_or_raises():
    source = "def f(x):\n    with np.errstate(divide={!r}):\n        return np.log(x)\n"
    assert adsil.grad(define(source.format("ignore"), {"np": np})["f"])(0.0) == math.inf
    with pytest.raises(FloatingPointError):
        adsil.grad(define(source.format("raise"), {"np": np})["f"])(0.0)


def test_errstate_as_a_decorator():
    assert adsil.grad(np.errstate(divide="ignore")(lambda x: np.log(x)))(0.0) == math.inf


def test_seterr_gives_the_settings_to_restore():
    def quietly(x):
        old = np.seterr(invalid="ignore")
        y = np.log(x)
        np.seterr(**old)
        return y

    with np.errstate(invalid="warn", under="warn"):
        before = np.geterr()
        assert adsil.grad(quietly)(2.0) == 0.5
        assert np.geterr() == before


def test_a_function_from_pybind11_runs_in_python():
    from scipy.spatial.distance import cdist

    ends = np.array([[1.0, 0.0], [3.0, 1.0]])
    assert adsil.grad(lambda x: x * cdist(ends, ends, "canberra")[0, 1])(2.0) == 1.5
    with pytest.raises(adsil.CompileError, match="canberra"):
        adsil.grad(lambda x: cdist(x * ends, ends, "canberra")[0, 1])(2.0)


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]


def test_arguments_have_the_places_and_defaults_of_the_original():
    """Otherwise a call would compile, and mean something else."""
    compared = 0
    for title in set(NAMES) - {
        "math",
        "cmath",
        "numpy.ndarray",
        "numpy.ufunc",
        "scipy.stats.rv_continuous",
    }:
        for name, target in NAMES[title].items():
            handler = script.handler_of(target)
            if isinstance(target, np.ufunc) or ".library." not in handler.__module__:
                continue
            try:
                pairs = zip(positional(handler), positional(target), strict=False)
            except (TypeError, ValueError):  # it has no signature
                continue
            for ours, theirs in pairs if "ctx" not in inspect.signature(handler).parameters else ():
                compared += 1
                assert ours.name == theirs.name, f"{title}.{name}"
                if isinstance(theirs.default, (int, float, str)):
                    is_same = ours.default == theirs.default or ours.default is math.nan
                    assert is_same, f"{title}.{name}: {ours.name}"
    assert compared > 400
