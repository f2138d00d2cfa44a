"""Freeze a run's values: encode them for history, each as a change to the one before.

A value is *live* while nodes can still change it, and *frozen* once it is encoded. Each write is
frozen as its node returns, so no later edit can reach history.

`FrozenState` is the frozen twin of a run's state. It stores nothing: the recorder does that.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from lgkit._engine.actions import warn
from lgkit._engine.history import lists
from lgkit._engine.history.growing import GROWING
from lgkit._engine.history.lists import Lists
from lgkit._engine.history.load import live_values
from lgkit._engine.program import Program
from lgkit._engine.superstep import Result
from lgkit._engine.writes import Dispatch, StoredWrites, Targets, Writes, only_names, writer
from lgkit.checkpoint._chains import Pieces
from lgkit.checkpoint._codec import UnstorableValue
from lgkit.checkpoint._records import NOTHING, Checkpoint, Sent
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import (
    Stored,
    StoredDict,
    StoredList,
    Written,
    base_for,
    is_slight,
    thaw,
    uncopyable_in,
)
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import START
from lgkit.types import Overwrite

_NUMBERS = frozenset({type(None), bool, int, float})
_SELF_CONTAINED = _NUMBERS | {str, bytes}
_warned: WeakKeyDictionary[BaseCheckpointSaver, set[tuple[str, type]]] = WeakKeyDictionary()


class FrozenResult(Result, Protocol):
    """A finished task, or an edit, whose writes have been frozen."""

    @property
    def frozen(self) -> StoredWrites: ...


class FrozenState:
    """The state at the recorder's checkpoint, and the means to freeze what comes next.

    Each method takes the name of the `node` that a value came from, for its error messages.
    """

    def __init__(self, program: Program, saver: BaseCheckpointSaver, thread: Thread) -> None:
        self._program = program
        self._saver = saver
        self._thread = thread
        self.values: dict[str, Stored] = {}
        self.outer: Mapping[str, Stored] = NOTHING
        """For a subgraph, the state of its caller, which its first values are likely to equal."""
        self.chats: Mapping[str, Any] = NOTHING
        """For a root graph in the debugger, those of its `Hook`."""
        self._growing: dict[tuple[str, type], Any] = {}

    def move_to(self, checkpoint: Checkpoint) -> None:
        self.values = checkpoint.values

    def load(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Return the live state at `checkpoint`, for a run to start from."""
        return live_values(self._program, checkpoint, self._thread, self.chats)

    def add_new_keys(self, live: Mapping[str, Any]) -> None:
        """Take in the starting values of the keys that no checkpoint holds yet."""
        new = {k: self.freeze(START, repr(k), v) for k, v in live.items() if k not in self.values}
        if new:
            self.values = self.values | new

    # Single values

    def freeze(
        self, node: str, what: str, value: Any, earlier: Stored = None, written: Written = ()
    ) -> Stored:
        """Freeze one value. `what` is a key's repr, or words for where the value was given."""
        try:
            stored = self._thread.freezer.freeze(value, earlier, written)
        except UnstorableValue as error:
            error.args = (f"{writer(node)} wrote a value to {what} that cannot be stored. {error}",)
            raise error from None
        if type(stored) not in _SELF_CONTAINED:
            self._warn_if_shared(node, what, stored)
        return stored

    def thaw(self, stored: Stored) -> Any:
        return thaw(stored, self._thread.codec)

    def freeze_like_state(self, node: str, what: str, value: Any) -> Stored:
        """Freeze what may be a copy of the state, so that it shares the state's lists."""
        if type(value) is not dict or not all(type(key) is str for key in value):
            return self.freeze(node, what, value)
        return StoredDict(
            {
                key: self.freeze(node, f"{key!r} in {what}", item, self._base(key, item))
                for key, item in value.items()
            }
        )

    def freeze_writes(self, node: str, writes: Writes, known: Lists = NOTHING) -> StoredWrites:
        """`known` holds lists that were just frozen, and that no node has had since."""
        frozen = []
        for key, value in writes:
            overwrites = type(value) is Overwrite
            value = value.value if overwrites else value
            if known and key in known and lists.has_items(value, known[key][1]):
                value = known[key][0]
            elif type(value) not in _NUMBERS:
                value = self.freeze(node, repr(key), value, self._base(key, value))
            frozen.append((key, value, overwrites))
        return tuple(frozen)

    def freeze_targets(self, node: str, targets: Targets) -> Targets:
        """Return the same targets, each `Send` with its frozen form beside the live one."""
        if only_names(targets):
            return targets
        return tuple([t if type(t) is str else self._freeze_send(node, t) for t in targets])

    def _freeze_send(self, node: str, send: Dispatch) -> Dispatch:
        name, arg, limit, _ = send
        timeout: Any = limit and (limit.run_timeout, limit.idle_timeout, limit.refresh_on)
        stored = self.freeze_like_state(node, f"the argument of Send({name!r}, ...)", arg)
        return Dispatch(name, arg, limit, Sent(name, stored, timeout))

    def _base(self, key: str, value: Any) -> Stored:
        """Return what to store `value` as a change to."""
        earlier = self.values.get(key)
        if key in self.outer and is_slight(earlier) and not is_slight(self.outer[key]):
            earlier = self.outer[key]
        return base_for(value, earlier)

    def _warn_if_shared(self, node: str, what: str, stored: Stored) -> None:
        for kind in uncopyable_in(stored):
            warned = _warned.setdefault(self._saver, set())
            name = what.partition(" in ")[0]
            if (name, kind) not in warned:
                warned.add((name, kind))
                remedy = "Pass such objects in the run's context, not in the state."
                if kind.__name__.endswith("Future"):
                    remedy = "For a task's value, call .result() on its future, or await it."
                warn(
                    f"{writer(node)} put a {kind.__name__} in {what}. It cannot be copied, so "
                    "every checkpoint refers to the same object, and history will not show "
                    f"how it was. {remedy}"
                )

    # The whole state

    def after(
        self, before: Mapping[str, Any], changed: Mapping[str, Any], results: Sequence[FrozenResult]
    ) -> dict[str, Stored]:
        """Return the frozen state once `results` have given the `changed` keys their new values.

        A key without a reducer takes the frozen write itself. A key that nobody wrote keeps the
        very object that it had, so checkpoints share it.
        """
        if not changed:
            return self.values
        values, keys = self.values.copy(), self._program.keys
        for result in results:
            for key, stored, _ in result.frozen:
                values[key] = stored
        for key, value in changed.items():
            if keys[key].reducer is not None:
                values[key] = self._reduced(key, before.get(key), value, results)
        return values

    def _reduced(
        self, key: str, before: Any, after: Any, results: Sequence[FrozenResult]
    ) -> Stored:
        earlier, declared = self.values.get(key), self._program.keys[key]
        appends = declared.reducer in lists.APPENDING or lists.channel_appends(declared)
        frozen = [w for result in results for name, w, _ in result.frozen if name == key]
        freezer = self._thread.freezer
        stored: Stored = None
        if appends and type(after) is list and isinstance(earlier, StoredList):
            written = [w for result in results for name, w in result.writes if name == key]
            stored = lists.extended(freezer, declared, earlier, before, after, written, frozen)
        elif growing := self._growing.get((key, type(after))):
            stored = growing.extended(freezer, earlier, after, frozen)
        if stored is not None:
            return stored
        if is_slight(earlier):  # The result is then mostly the write, which may be a change itself.
            earlier = next((each for each in frozen if not is_slight(each)), earlier)
        node = next(r.name for r in results for name, _ in r.writes if name == key)
        whole = self.freeze(node, repr(key), after, earlier, frozen)
        if isinstance(whole, Pieces) and (kind := type(after)) in GROWING:
            self._growing.setdefault((key, kind), GROWING[kind]()).frozen_as(whole, after)
        return whole

    def edited_in_place(
        self, node: str, live: Mapping[str, Any], stored: Mapping[str, Stored]
    ) -> dict[str, Stored]:
        """Return the keys whose `live` value no longer matches the `stored` one, frozen anew."""
        found = {}
        for key, value in live.items():
            earlier = stored.get(key)
            if type(value) not in _SELF_CONTAINED or key not in stored:
                now = self.freeze(node, repr(key), value, earlier)
                if now is not earlier or key not in stored:
                    found[key] = now
        return found


class NothingFrozen:
    """Takes the place of `FrozenState` in a run that keeps no history."""

    def freeze(self, node: str, what: str, value: Any) -> Any:
        return value

    def thaw(self, stored: Stored) -> Any:
        return stored

    def freeze_writes(self, node: str, writes: Writes, known: Lists = NOTHING) -> StoredWrites:
        return ()

    def freeze_targets(self, node: str, targets: Targets) -> Targets:
        return targets
