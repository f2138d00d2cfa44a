"""Store the values that LangGraph hands over as changes to what the thread already holds."""

import warnings
from collections.abc import Mapping
from typing import Any

from langgraph import types

from lgkit.checkpoint._chains import Pieces
from lgkit.checkpoint._codec import UnstorableValue
from lgkit.checkpoint._records import Sent
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import (
    Stored,
    StoredDict,
    Written,
    base_for,
    is_slight,
    thaw,
    uncopyable_in,
)
from lgkit.types import Send


class ValueWriter:
    """Freezes the values of one checkpoint, or the writes of one task."""

    def __init__(self, thread: Thread, state: Mapping[str, Stored], writer: str) -> None:
        """`state` is a stored state that the values may resemble. `writer` is named in errors."""
        self._thread, self._freezer = thread, thread.freezer
        self._state, self._writer = state, writer

    def freeze(
        self, what: str, value: Any, earlier: Stored = None, written: Written = ()
    ) -> Stored:
        """Store one value as a change to `earlier`. `what` names the value in errors."""
        try:
            stored = self._freezer.freeze(value, earlier, written)
        except UnstorableValue as error:
            raise TypeError(f"Could not save {what} of {self._writer}. {error}") from None
        if stored is not earlier:
            _warn_if_shared(what, stored)
        return stored

    def freeze_key(self, key: str, value: Any, written: Written = ()) -> Stored:
        """Store what is either a new value for a key of the state, or an update to it."""
        earlier = self._state.get(key)
        if not is_slight(earlier):
            return self.freeze(f"the key {key!r}", value, base_for(value, earlier), written)
        # Most checkpoints lack the value of a `DeltaChannel`, such as a deep agent's files.
        longest = self._longest(key)
        stored = self.freeze(
            f"the key {key!r}", value, base_for(value, longest) or earlier, written
        )
        if not is_slight(stored) and 2 * self._size(stored) > self._size(longest):
            self._freezer.longest[key] = stored
        return stored

    def _longest(self, key: str) -> Stored:
        """Return the key's latest long value, in a state or in an input."""
        known = self._freezer.longest
        if key not in known:
            known[key] = None
            for each in self._thread.in_memory().newest_first(None):
                input = each.input.entries if isinstance(each.input, StoredDict) else {}
                for stored in each.values.get(key), input.get(key):
                    if not is_slight(stored) and not each.origin.namespace:
                        known[key] = stored
                        return stored
        return known[key]

    def _size(self, stored: Stored) -> int:
        if isinstance(stored, bytes):
            return len(self._thread.codec.content(stored))
        return stored.size if isinstance(stored, Pieces) else getattr(stored, "length", 0)

    def freeze_state(self, what: str, value: Any) -> Stored:
        """Store what may be a copy of the state key by key, so that it shares the state's lists."""
        if type(value) is dict and all(type(key) is str for key in value):
            return StoredDict({key: self.freeze_key(key, item) for key, item in value.items()})
        return self.freeze(what, value)

    def freeze_send(self, send: types.Send) -> Sent:
        limit = getattr(send, "timeout", None)
        timeout = limit and (limit.run_timeout, limit.idle_timeout, limit.refresh_on)
        return Sent(send.node, self.freeze_state(f"a Send to {send.node!r}", send.arg), timeout)


def is_send(value: Any) -> bool:
    """A router of a LangGraph graph may return either library's."""
    return type(value) in (types.Send, Send)


def thaw_send(sent: Sent, thread: Thread) -> types.Send:
    arg = thaw(sent.arg, thread.codec)
    if sent.timeout is None:
        return types.Send(sent.node, arg)
    limits: dict[str, Any] = dict(
        zip(("run_timeout", "idle_timeout", "refresh_on"), sent.timeout, strict=True)
    )
    return types.Send(sent.node, arg, timeout=types.TimeoutPolicy(**limits))


def _warn_if_shared(what: str, stored: Stored) -> None:
    """Warn of an object that memory could not copy. Python shows each such text once."""
    for cls in uncopyable_in(stored):
        warnings.warn(
            f"The {cls.__name__} in {what} cannot be copied, so every checkpoint shares the "
            "live object and shows its latest state. Pass it in `context=` instead.",
            stacklevel=1,
        )
