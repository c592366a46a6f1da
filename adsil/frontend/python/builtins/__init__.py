"""Python's built-ins and the everyday parts of its standard library, one family a file.

A function that takes a context is staging code; any other is written in the subset.
"""

from adsil.frontend.core.registry import provide
from adsil.frontend.python.builtins import (  # noqa: F401
    caches,
    collections_,
    functools_,
    iterators,
    itertools_,
    list_methods,
    mapping_methods,
    numbers,
    operator_,
    printing,
    reflection,
    set_methods,
    sorted_lists,
)

for _module in ("logging", "statistics"):
    provide(_module, f"{__name__}.{_module}_")
