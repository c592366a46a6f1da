"""The `logging` module. A message goes to Python each time, where the logger's level decides."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.builtins.printing import show
from adsil.frontend.python.objects import formatting, outside


@dataclass(frozen=True)
class Log:
    pattern: str
    logger: str
    level: int

    def __call__(self, *values: Any) -> tuple[()]:
        logger = logging.getLogger(self.logger)
        if logger.isEnabledFor(self.level):
            logger.log(self.level, "%s", self.pattern.format(*values))
        return ()


@intrinsic(logging.getLogger)
def _get_logger(ctx: Context, name: PyValue = None) -> logging.Logger:
    logger = logging.getLogger(ctx.constant(name, "a logger's name"))
    ctx.reads.fixed[id(logger)] = logger
    return logger


def _register(name: str, level: int) -> None:
    @intrinsic(getattr(logging.Logger, name))
    def log(ctx: Context, logger: PyValue, message: PyValue, /, *args: PyValue) -> None:
        line = ctx.binary("mod", message, args) if args else formatting.formatted(ctx, message)
        logger_name = outside.read(ctx, "attribute", logger, "name")
        show(ctx, line, lambda pattern: Log(pattern, logger_name, level))

    intrinsic(getattr(logging, name))(lambda ctx, *args: log(ctx, logging.getLogger(), *args))


for _name in ("debug", "info", "warning", "error", "critical"):
    _register(_name, getattr(logging, _name.upper()))
