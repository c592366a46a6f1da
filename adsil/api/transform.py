"""A transformed function: what `jit`, `grad` and the rest return."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import WRAPPER_ASSIGNMENTS, cache, lru_cache, partial, update_wrapper
from types import CodeType, MethodType
from typing import TYPE_CHECKING, Any

from adsil.api.driver.dispatch import Dispatcher, Specialisation
from adsil.api.driver.settings import Settings
from adsil.api.stagers import F, Stager, Transformed, staged_by
from adsil.introspection import peek
from adsil.ir import gc_pause
from adsil.runtime.fingerprint import fingerprint
from adsil.runtime.plan import Call, published
from adsil.runtime.variants import MISS, Retry

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

_DISPATCHERS_KEPT = 512


def makes_transform(maker: F) -> F:
    """Let compiled code call `maker`, which takes a function and constants to a `Transform`."""
    return staged_by(_staged_maker)(maker)


def _staged_maker(maker: Callable[..., Transformed]) -> Callable[..., Any]:
    from adsil.api.staging.transforms import staged_maker

    return staged_maker(maker)


def _compile(
    root: Transformed, args: Sequence[Any], kwargs: Mapping[str, Any], settings: Settings
) -> Specialisation:
    _import_compiler()
    from adsil.api.boundary.compilation import compile_call

    return compile_call(root, args, kwargs, settings)


@cache
def _import_compiler() -> None:
    with gc_pause.lasting():
        import adsil.api.boundary.compilation  # noqa: F401


@lru_cache(_DISPATCHERS_KEPT)
def _shared_dispatcher(transforms: str, code: object, settings: Settings) -> Dispatcher:
    return Dispatcher(_compile, settings, f"{transforms} {fingerprint(code)}")


def _no_code_yet(root: Any, args: Any, kwargs: Any) -> Retry:
    return MISS


class Transform(Transformed):
    """A transformed function that can be called, from Python or from compiled code."""

    def __init__(self, stager: Stager | None, function: Any, /, **options: Any) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, found {type(function).__name__}")
        invents = hasattr(type(function), "__getattr__")
        update_wrapper(self, function, () if invents else WRAPPER_ASSIGNMENTS, updated=())
        super().__init__(stager, function, **options)
        self._latest: Call = _no_code_yet  # the code to try first
        self._dispatcher: Dispatcher | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        latest = self._latest
        result = latest(self, args, kwargs)
        if type(result) is Retry:
            dispatcher = self._dispatcher or self.configure(Settings.from_environment())
            result, self._latest = dispatcher.call(self, args, kwargs, latest, result)
        return result

    def configure(self, settings: Settings) -> Dispatcher:
        """Choose how this is compiled. Transforms made afresh for each call still share code."""
        function = peek(self.innermost, "func", self.innermost)  # a partial
        code = peek(function, "__code__")
        file = code.co_filename if isinstance(code, CodeType) else ""  # no part of its equality
        transforms = " ".join([file, *(layer.key for layer in self.layers())])
        named = code if file else peek(function, "__name__", type(function).__name__)
        if settings.interpret:
            self._dispatcher = Dispatcher(_compile, settings)
        else:
            self._dispatcher = _shared_dispatcher(transforms, named, settings)
        return self._dispatcher

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        from adsil.api.staging.transforms import call_transform

        return call_transform(ctx, self, args, kwargs)

    def __reduce__(self) -> Any:
        """Pickled without its code: by name if it decorates a function, as that would be."""
        name = getattr(self, "__qualname__", "")
        with suppress(AttributeError, KeyError):
            if published(self.__module__, name) is self:
                return name
        return partial(Transform, **self.options), (self.stager, self.function)
