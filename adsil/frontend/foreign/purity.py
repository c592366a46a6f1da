"""What is known of the effects of a call in Python. An unknown one may do anything."""

from __future__ import annotations

import enum
import random
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from adsil.frontend.core.opaque import is_immutable
from adsil.frontend.core.sources import is_foreign
from adsil.frontend.python.objects.unsupported import name_of


class Effect(enum.IntEnum):
    NONE = 0  # its result follows from its arguments
    OBSERVES = 1  # it changes nothing, but its result may differ from call to call
    ACTS = 2


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PURE_MODULES = _words("""math cmath re string operator textwrap unicodedata fractions statistics
    struct itertools bisect keyword colorsys base64 numpy scipy.special scipy.constants scipy.linalg
    scipy.interpolate scipy.signal scipy.fft scipy.integrate scipy.spatial.distance""")
_PURE_NAMES = _words("""abs all any ascii bin bool bytes callable chr complex dict divmod enumerate
    float format frozenset hasattr getattr hex int iter len list max min oct ord pow range repr
    reversed round set sorted str sum tuple zip json.loads json.dumps ast.literal_eval
    inspect.signature inspect.getfullargspec inspect.isclass inspect.isfunction inspect.ismethod
    importlib.import_module datetime.date datetime.datetime datetime.timedelta""")
_OBSERVING_NAMES = _words("""time.time time.perf_counter time.monotonic time.process_time os.getenv
    numpy.random.default_rng numpy.random.RandomState random.Random pandas.DataFrame pandas.Series
    pathlib.Path ContextVar.get contextvars.ContextVar.get numpy.geterr""")
# In the pure modules: what changes an argument, a setting or a file, or depends on one.
_EXCEPTIONS = _words("""random copyto put put_along_axis putmask place fill_diagonal fill sort
    partition resize setflags setfield byteswap at dump tofile fromfile fromregex load loadtxt
    genfromtxt save savez savez_compressed savetxt memmap open_memmap seterr seterrcall geterr
    geterrcall errstate setbufsize getbufsize set_printoptions get_printoptions printoptions info
    show_config show_runtime array2string array_str array_repr testing insort insort_left
    insort_right setitem delitem iadd isub imul itruediv ifloordiv imod ipow imatmul iand ior ixor
    ilshift irshift iconcat call purge set_workers get_workers set_backend""")
_VARYING = _words("now today utcnow timestamp fromtimestamp astimezone __subclasses__")
_WRITING_KEYWORDS = ("out", "inplace", "overwrite", "copy")
# Classes whose instances no pure function changes, and those of their methods that change nothing.
_DATA_CLASSES = (list, dict, set, np.ndarray)
_DATA_PACKAGES = ("pandas", "scipy", "numpy.polynomial", "pathlib", "os")
_READING_METHODS = _words("""__call__ __getitem__ get keys values items index count copy to_numpy
    to_list tolist to_dict astype sum mean median min max std var prod abs any all idxmin idxmax
    cumsum diff shift round clip isna notna dropna fillna unique head tail between isin quantile
    sort_values sort_index reset_index set_index groupby equals item total_seconds toarray
    derivative antiderivative integrate pdf logpdf cdf logcdf sf ppf pmf logpmf""")
_ATOMS = (int, float, complex, str, bytes, range, type(None), type(...), type, enum.Enum)


def is_generator(cls: type) -> bool:
    """Of random numbers. NumPy loads its own only when they are first named."""
    return issubclass(cls, (random.Random, np.random.Generator, np.random.RandomState))


def effect_of(function: Any, count: int, keywords: Collection[str], held: Iterable[Any]) -> Effect:
    """Of a call with `count` positional arguments, which hold these objects or these classes."""
    has_output = isinstance(function, np.ufunc) and count > function.nin
    if has_output or any(word.startswith(_WRITING_KEYWORDS) for word in keywords):
        return Effect.ACTS
    given = max(map(_of_argument, held), default=Effect.NONE)
    if function in (getattr, hasattr):
        given = min(given, Effect.OBSERVES)
    return max(_of_function(function), given)


def _of_function(function: Any) -> Effect:
    if hasattr(function, "__adsil_effect__"):
        return Effect[function.__adsil_effect__]
    if isinstance(function, np.ufunc):
        return Effect.ACTS if "vectorized" in function.__name__ else Effect.NONE
    owner = getattr(function, "__objclass__", None)
    if not (is_foreign(owner or function) and hasattr(function, "__name__")):
        return Effect.ACTS
    name = name_of(function)
    parts = name.split(".")
    if name in _PURE_NAMES or name in _OBSERVING_NAMES:
        return Effect.NONE if name in _PURE_NAMES else Effect.OBSERVES
    if parts[-1] in _VARYING:
        return Effect.OBSERVES
    if owner is not None and is_unchanging(owner):
        return Effect.NONE
    if not _EXCEPTIONS.isdisjoint(parts):
        return Effect.ACTS
    is_method = "." in getattr(function, "__qualname__", "")
    if is_method and parts[0] not in ("numpy", "re", "fractions"):
        return Effect.NONE if parts[-1] in _READING_METHODS else Effect.ACTS
    is_pure = any(".".join(parts[:count]) in _PURE_MODULES for count in (1, 2, 3))
    return Effect.NONE if is_pure else Effect.ACTS


def is_unchanging(cls: type) -> bool:
    return issubclass(cls, (*_ATOMS, np.generic, np.dtype)) or is_immutable(cls)


class Instance:
    """Stands for some object of a class."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


def _of_argument(thing: Any) -> Effect:
    """What a pure function may do with it: advance an iterator, say, or call a function."""
    cls = thing.cls if type(thing) is Instance else type(thing)
    if cls is type(thing) and isinstance(thing, tuple | frozenset):
        return max(map(_of_argument, thing), default=Effect.NONE)
    if is_unchanging(cls) or cls is object:
        return Effect.NONE
    if cls is ModuleType or issubclass(cls, (*_DATA_CLASSES, tuple)):
        return Effect.OBSERVES
    if cls is type(thing) and callable(thing) and hasattr(thing, "__name__"):
        return _of_function(thing)
    is_data = f"{cls.__module__}.".startswith(tuple(f"{name}." for name in _DATA_PACKAGES))
    return Effect.OBSERVES if is_data and not hasattr(cls, "__next__") else Effect.ACTS
