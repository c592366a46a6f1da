"""What a function changes outside its arguments, passed in and written back as they are."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from adsil.api.boundary.arguments import Arguments, Container
from adsil.api.boundary.inputs import Inputs
from adsil.api.boundary.script import Script
from adsil.frontend.core.attempt import Change, Part
from adsil.frontend.core.context import Context
from adsil.runtime.bindings import bound
from adsil.runtime.columns import Columns, Unlike


def is_table(items: list[Any]) -> bool:
    """Whether a list holds like objects or arrays, and so could be passed as columns."""
    try:
        return Columns(items, set()).has_objects
    except Unlike:
        return False


def path_of_table(table: list[Any]) -> str:
    return f"a global list at {id(table):#x}"


class Changes:
    """Each is staged before the call. Its guards wait until the script can name its holder.

    `tables` are long global lists that come the same way, with all that they hold, as data.
    """

    def __init__(
        self,
        ctx: Context,
        script: Script,
        inputs: Inputs,
        arguments: Arguments,
        tables: Sequence[list[Any]],
    ) -> None:
        self._script, self._inputs, self._arguments = script, inputs, arguments
        self._waiting: dict[Hashable, Callable[[], None]] = {}
        self._write_backs: dict[int, str] = {}  # how each call starts, by the id of what was staged
        self._holder_names: dict[int, str] = {}  # likewise; "" for a list that is only added to
        self.holders = {id(change.holder) for change in ctx.attempt.plan.changes.values()}
        ctx.output.root.writes_back = True
        for change in (Change(table, Part.WHOLE) for table in tables):
            ctx.reads.copies[change.place] = self._stage(change, is_deep=True)
        for place, change in ctx.attempt.plan.changes.items():
            if place not in ctx.reads.copies:
                ctx.reads.copies[place] = self._stage(change)

    def _stage(self, change: Change, is_deep: bool = False) -> Any:
        holder, key = change
        script, constants = self._script, self._inputs.constants
        if isinstance(key, str):
            given, path = [bound(holder, key)], key
        else:
            given, path = holder if key is Part.WHOLE else [], f"a global {type(holder).__name__}"
        name, count = script.fresh(), len(constants)
        self._arguments.prepare_for_long_lists()
        with script.postponed() as resume:
            site = f"{path} {len(self._waiting)}"
            path = path_of_table(holder) if is_deep else path
            copy = self._arguments.stage_outer(given, name, path, site, is_deep)
        own, constants[count:] = constants[count:], []
        self._waiting[change.place] = partial(self._guard, change, given, name, resume, own)
        return copy

    def _guard(
        self,
        change: Change,
        given: Any,
        name: str,
        resume: Callable[[], None],
        constants: list[tuple[str, Any]],
    ) -> None:
        script, key = self._script, change.key
        holder = script.name_of(change.holder)
        self._holder_names[id(given)] = "" if key is Part.END else holder
        if isinstance(key, str):
            script.lines.append(f"{name} = [bound({holder}, {key!r})]")
            self._write_backs[id(given)] = f"merge_variable({holder}, {key!r}"
        elif key is Part.END:
            script.lines.append(f"{name} = []")
            self._write_backs[id(given)] = f"merge_end({holder}"
        else:
            script.lines.append(f"{name} = {holder}")
        resume()
        self._arguments.keep_from_long_lists(change.holder, holder)
        for variable, constant in constants:
            script.expect(variable, constant)

    def guard(self, place: Hashable) -> None:
        if place in self._waiting:
            self._waiting.pop(place)()

    def guard_the_rest(self) -> None:
        for place in list(self._waiting):
            self.guard(place)

    def overwritten(self, given: Any, name: str) -> str:
        """The script's name for what a change to this container overwrites, if anything."""
        return self._holder_names.get(id(given), name)

    def write_back(self, container: Container, contents: str) -> str:
        """An expression that gives a container its new contents. See `runtime.merging`."""
        start = self._write_backs.get(id(container.original), f"merge({container.name}")
        return f"{start}, {container.as_read}, {contents})"
