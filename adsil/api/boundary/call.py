"""One call from Python, staged: its arguments as parameters, and the guards that go with them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from adsil.api.boundary.arguments import Arguments
from adsil.api.boundary.changes import Changes
from adsil.api.boundary.inputs import Inputs
from adsil.api.boundary.known import Known
from adsil.api.boundary.script import Script
from adsil.api.staging import kept_code
from adsil.api.staging.python_calls import stage_call
from adsil.api.staging.transforms import Job, job_of
from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import python_caller
from adsil.frontend.python.syntax.frames import on_closure_scope
from adsil.ir.module import Value
from adsil.runtime.trees import argument_names
from adsil.runtime.widening import widen


class StagedCall:
    """Made inside the body that `stage` runs. `unrolled` and `outer` are as for `Arguments`, and
    `tables` as for `Changes`.
    """

    def __init__(
        self,
        ctx: Context,
        job: Job,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        unrolled: Callable[[str, int], bool],
        outer: Collection[int] = (),
        tables: Sequence[list[Any]] = (),
    ) -> None:
        self.ctx, self.job = ctx, job
        job_of.set(ctx, job)
        python_caller.set(ctx, stage_call)
        on_closure_scope.set(ctx, kept_code.start)
        job.root = ctx.function
        if job.distinct:
            ctx.function.attrs["distinct"] = True
        self.script = script = Script()
        self.inputs = Inputs(script)
        self.known = ctx.reads.oracle = Known(ctx.output.origins, self._passed)
        ctx.reads.exceeds = self.known.exceeds
        self.arguments = Arguments(ctx, script, self.inputs, unrolled, outer)
        variables, paths = script.unpack("args", len(args)), argument_names(function, len(args))
        self.args: list[Any] = []
        self.ends: list[int] = []  # how many parameters there are after each argument
        for argument, variable, path in zip(args, variables, paths, strict=True):
            self.args.append(self.arguments.stage(argument, variable, path))
            self.ends.append(len(ctx.function.params))
        script.miss_if(f"tuple(kwargs) != {tuple(kwargs)!r}" if kwargs else "kwargs")
        self.kwargs = {
            name: self.arguments.stage(value, script.let(f"kwargs[{name!r}]"), name)
            for name, value in kwargs.items()
        }
        self.changes = Changes(ctx, script, self.inputs, self.arguments, tables)

    def _passed(self, parameter: Value) -> Any:
        if passed := self.inputs.of.get(parameter):
            return passed.value if parameter.type.is_array else _plain(passed.value)
        read = self.ctx.reads.parameters.get(parameter)
        if read is None:
            return None
        return widen(read.value) if parameter.type.is_array else _plain(read.value)


def _plain(number: Any) -> Any:
    return number.item() if hasattr(number, "item") else number
