"""Freeze a state that has channels: a key may lose its value, or must not be stored at all.

An *untracked* key is one that is annotated with `UntrackedValue`. Its value is kept out of all that
history holds: the state, the writes, the input, and the argument of a `Send`.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from lgkit._engine.history.freeze import FrozenResult, FrozenState
from lgkit._engine.history.lists import Lists
from lgkit._engine.program import Program
from lgkit._engine.superstep import Changes
from lgkit._engine.writes import StoredWrites, Writes
from lgkit._introspect import is_model
from lgkit.checkpoint._records import NOTHING, Checkpoint
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, Written
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.types import Command, Send


class FrozenChannels(FrozenState):
    """Takes the place of `FrozenState` for a graph with channels, so that no other pays for them.

    `carried` holds the untracked values that the run starts with. Only the debugger has any.
    """

    def __init__(
        self,
        program: Program,
        saver: BaseCheckpointSaver,
        thread: Thread,
        carried: Mapping[str, Any],
    ) -> None:
        super().__init__(program, saver, thread)
        self._untracked = program.untracked
        self._carried = carried

    def load(self, checkpoint: Checkpoint) -> dict[str, Any]:
        return {**self._tracked(super().load(checkpoint)), **self._carried}

    def add_new_keys(self, live: Mapping[str, Any]) -> None:
        super().add_new_keys(self._tracked(live))

    def freeze(
        self, node: str, what: str, value: Any, earlier: Stored = None, written: Written = ()
    ) -> Stored:
        if self._untracked:  # A tool's result is frozen when another tool asks a question.
            value = self._without_commanded(value)
        return super().freeze(node, what, value, earlier, written)

    def freeze_like_state(self, node: str, what: str, value: Any) -> Stored:
        if self._untracked:
            value = None if self._program.is_root else self._without_untracked(value)
        return super().freeze_like_state(node, what, value)

    def freeze_writes(self, node: str, writes: Writes, known: Lists = NOTHING) -> StoredWrites:
        tracked = [write for write in writes if write[0] not in self._untracked]
        return super().freeze_writes(node, tracked, known)

    def after(
        self, before: Mapping[str, Any], changed: Mapping[str, Any], results: Sequence[FrozenResult]
    ) -> dict[str, Stored]:
        values = dict(super().after(before, changed, results))
        for key in self._program.channels.keys() - changed.keys():
            # A write, such as an empty list for a topic, may have left the key as it was.
            if key in self.values:
                values[key] = self.values[key]
            else:
                values.pop(key, None)
        for key in (*self._untracked, *(changed.emptied if isinstance(changed, Changes) else ())):
            values.pop(key, None)
        return values

    def edited_in_place(
        self, node: str, live: Mapping[str, Any], stored: Mapping[str, Stored]
    ) -> dict[str, Stored]:
        return super().edited_in_place(node, self._tracked(live), stored)

    def _tracked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key not in self._untracked}

    def _without_untracked(self, state: Any) -> Any:
        """Return a state or an update, in any of their forms, without its untracked values."""
        if isinstance(state, Mapping):
            return state if self._untracked.isdisjoint(state) else self._tracked(state)
        if not (is_model(type(state)) or dataclasses.is_dataclass(type(state))):
            return state
        # An instance cannot lack a field, so the value gives way to None.
        if held := [key for key in self._untracked if hasattr(state, key)]:
            state = copy(state)
            for key in held:
                object.__setattr__(state, key, None)
        return state

    def _without_commanded(self, value: Any) -> Any:
        """Return `value` without the untracked values of the `Command`s that it is or lists."""
        if type(value) is list and any(isinstance(item, Command) for item in value):
            return [self._without_commanded(item) for item in value]
        if not isinstance(value, Command):
            return value
        update, goto = value.update, value.goto
        if isinstance(update, list | tuple):
            update = [p for p in update if not (type(p) is tuple and p[0] in self._untracked)]
        goto = [*map(self._sent, goto)] if isinstance(goto, list | tuple) else self._sent(goto)
        return dataclasses.replace(value, update=self._without_untracked(update), goto=goto)

    def _sent(self, target: Any) -> Any:
        if not isinstance(target, Send):
            return target
        return Send(target.node, self._without_untracked(target.arg), timeout=target.timeout)
