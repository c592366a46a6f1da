"""The check of an option that compiled code may lack, and that SciPy can then be left to."""

from __future__ import annotations

from typing import Any

from adsil.frontend.library.primitives import at_compile_time
from adsil.frontend.python.objects.unsupported import Unsupported


@at_compile_time
def require_option(name: str, value: Any, *supported: Any) -> None:
    if value not in supported:
        message = f"cannot compile this call: adsil does not support {name}={value!r}"
        raise Unsupported(message, f"supported here: {', '.join(map(repr, supported))}")
