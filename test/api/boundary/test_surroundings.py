"""Libraries' state and unusual objects among a function's globals."""

import collections.abc
import logging
import math
import numbers
import string
import subprocess
import sys
from abc import ABC
from types import SimpleNamespace
from typing import Protocol, runtime_checkable

import numpy as np
import pytest
import scipy
from scipy import constants
from support.calls import compilations

import adsil
from adsil.api import transform
from adsil.runtime import cache

CURVE = np.poly1d([1.0, 2.0])


def reads_libraries(x):
    sizes = len(sys.path) + len(string.digits) + sys.float_info.dig + logging.Logger.manager.disable
    total = float(sys.argv[-1]) + constants.physical_constants["Bohr radius"][0] + constants.g
    return math.sin(x) * (sizes + total) + np.sum(np.r_[x, CURVE.coeffs]) + isinstance(None, ABC)


def test_a_change_to_a_library_is_seen(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["model.py", "1"])
    compiled, seen = adsil.jit(reads_libraries), set()
    for change in (
        lambda: None,
        lambda: sys.argv.append("2"),
        lambda: monkeypatch.setattr(string, "digits", "01"),
        lambda: monkeypatch.setattr(constants, "g", 1.62),
        lambda: monkeypatch.setitem(constants.physical_constants, "Bohr radius", (1.0,)),
        lambda: monkeypatch.setattr(CURVE, "_coeffs", np.ones(2)),
    ):
        change()
        assert compiled(1.0) == pytest.approx(reads_libraries(1.0), rel=1e-14)
        seen.add(reads_libraries(1.0))
    assert len(seen) == 6


def test_only_the_entries_that_are_read_of_a_large_dict_are_guarded(monkeypatch):
    table, slopes = {f"k{n}": float(n) for n in range(100)}, []

    def f(x):
        extra = sys.modules.get("a_plug_in")
        scale = 5.0 if "another_plug_in" in sys.modules else 1.0
        return x * scale * table["k3"] * table.get("new", 1.0) * (extra.factor if extra else 1.0)

    compiled = adsil.grad(f)
    for change in (
        lambda: None,
        lambda: table.update(k3=7.0),
        lambda: table.update(new=2.0),
        lambda: monkeypatch.setitem(sys.modules, "another_plug_in", sys),
        lambda: monkeypatch.setitem(sys.modules, "a_plug_in", SimpleNamespace(factor=3.0)),
    ):
        change()
        slopes.append(compiled(1.0))
    assert slopes == [3.0, 7.0, 14.0, 70.0, 210.0]
    del table["k3"]
    with pytest.raises(KeyError, match="k3"):
        compiled(1.0)


def test_a_large_dict_that_is_read_and_then_changed():
    table = dict.fromkeys(f"k{n}" for n in range(65)) | {"k3": 3.0}

    def f(x):
        before = table["k3"]
        table["k3"] = before + 1.0
        return x * before * table["k3"]

    assert [adsil.grad(f)(1.0) for _ in range(2)] == [12.0, 20.0]


def test_a_patched_function_is_seen(monkeypatch):
    compiled = adsil.jit(lambda x: np.cbrt(x))
    assert compiled(64.0) == 4
    monkeypatch.setattr(np, "cbrt", np.sqrt)
    assert compiled(64.0) == 8


def test_the_disk_cache_follows_the_command_line_and_scipy(monkeypatch, tmp_path):
    def f(x):
        scale = float(sys.argv[-1]) + sys.version_info.major * isinstance(x, numbers.Rational)
        return np.sum(np.r_[x, 0.0]) * scale

    def run(word):
        monkeypatch.setattr(sys, "argv", ["model.py", word])
        transform._shared_dispatcher.cache_clear()
        with compilations() as spy:
            return adsil.jit(f)(2.0), spy.call_count

    monkeypatch.setenv("ADSIL_CACHE_DIR", str(tmp_path))
    assert [run(word) for word in "131"] == [(2, 1), (6, 1), (2, 0)]
    assert scipy.__version__ in cache._compiler_stamp()


class Positive(type):
    def __instancecheck__(cls, thing):
        return thing > 0


def test_isinstance_asks_the_class():
    class Kind(ABC):  # noqa: B024
        pass

    class Thing:
        pass

    thing, positive = Thing(), Positive("positive", (), {})

    def f(x):
        match thing:
            case collections.abc.Sized():
                return -1
        return (
            isinstance(thing, int | Kind)
            + 2 * issubclass(Thing, (Kind,))
            + 4 * isinstance(x, positive)
        )

    compiled = adsil.jit(f)
    assert (compiled(1.0), compiled(-1.0)) == (4, 0)
    Kind.register(Thing)
    assert compiled(1.0) == 7
    collections.abc.Sized.register(Thing)
    assert compiled(1.0) == -1


@runtime_checkable
class Heavy(Protocol):
    mass: float


class Spy:
    gain = 1.0

    def __getattribute__(self, name):
        return 2.0 if name == "gain" else super().__getattribute__(name)


def test_hooks_and_protocols_answer_as_in_python():
    spy = Spy()
    assert adsil.jit(lambda x: x * spy.gain)(1.0) == 2.0
    spy.mass = 1.0
    assert adsil.jit(lambda x: (isinstance(x, Heavy), isinstance(spy, Heavy)))(1.0) == (False, True)


class Settings:
    def __init__(self, **values):
        self.values = values

    def __getattr__(self, name):
        return self.values[name]

    def __call__(self, x):
        return self.gain * x


class Slotted:
    __slots__ = ("unset", "values")
    __init__, __getattr__, __call__ = Settings.__init__, Settings.__getattr__, Settings.__call__


class Lenient(Settings):
    def __getattr__(self, name):
        return self.values.get(name, 0.0)


@pytest.mark.parametrize("cls", [Settings, Slotted, Lenient])
def test_an_object_with_getattr_is_asked_only_what_the_program_asks(cls):
    settings = cls(gain=2.0, unset=1.0)
    f = adsil.grad(lambda x, given: settings(x) * settings.unset * given[0].gain, (0, 1))
    slope, (by_settings,) = f(1.0, [cls(gain=3.0)])
    assert (slope, by_settings.gain) == (6.0, 2.0)
    settings.values["gain"] = 4.0
    assert f(1.0, [cls(gain=3.0)])[0] == 12.0
    assert adsil.grad(settings)(1.0) == 4.0


MEDIUM = """
import dataclasses
@dataclasses.dataclass
class Medium:
    speed: float
    def squared(self):
        return self.speed**2
"""


def test_the_users_module_may_have_a_standard_name(tmp_path):
    (tmp_path / "wave.py").write_text(MEDIUM)
    (tmp_path / "cmd").mkdir()
    (tmp_path / "cmd" / "air.py").write_text(MEDIUM)
    (tmp_path / "cmd" / "__init__.py").touch()
    (tmp_path / "main.py").write_text(
        "import adsil, wave, cmd.air\n"
        "slope = adsil.grad(lambda both: both[0].squared() + both[1].squared())\n"
        "print(*(part.speed for part in slope((wave.Medium(3), cmd.air.Medium(4.0)))))\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "main.py"]) == b"6.0 8.0\n"
