"""Store the values that LangGraph hands over as changes to what the thread already holds."""

import warnings
from collections.abc import Mapping
from typing import Any

from langgraph import types

from lgkit.checkpoint._codec import UnstorableValue
from lgkit.checkpoint._records import Sent
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, StoredDict, base_for, thaw, uncopyable_in
from lgkit.types import Send


class ValueWriter:
    """Freezes the values of one checkpoint, or the writes of one task."""

    def __init__(self, thread: Thread, state: Mapping[str, Stored], writer: str) -> None:
        """`state` is a stored state that the values may resemble. `writer` is named in errors."""
        self._freezer, self._state, self._writer = thread.freezer, state, writer

    def freeze(self, what: str, value: Any, earlier: Stored = None) -> Stored:
        """Store one value as a change to `earlier`. `what` names the value in errors."""
        try:
            stored = self._freezer.freeze(value, earlier)
        except UnstorableValue as error:
            raise TypeError(f"Could not save {what} of {self._writer}. {error}") from None
        if stored is not earlier:
            _warn_if_shared(what, stored)
        return stored

    def freeze_key(self, key: str, value: Any) -> Stored:
        """Store what is either a new value for a key of the state, or an update to it."""
        return self.freeze(f"the key {key!r}", value, base_for(value, self._state.get(key)))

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
