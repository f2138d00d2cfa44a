"""Tell cheaply that the messages which a run loaded are still as they were.

Otherwise each turn of a chat would encode the whole conversation again, only to find no edit.
"""

from operator import attrgetter
from typing import Any

from lgkit.checkpoint._values import Stored, StoredList

_PARTS = [*map(attrgetter, ("__dict__", "__pydantic_extra__", "__pydantic_private__"))]
_FEWEST_WORTH_IT = 16


class LoadedMessages:
    def __init__(self, stored: Stored, messages: Any) -> None:
        self._stored = stored
        worth_it = type(messages) is list and len(messages) >= _FEWEST_WORTH_IT
        self._print = _fingerprint(messages) if worth_it else None

    def appended(self, stored: Stored, messages: Any) -> tuple[list[Any], list[bytes]] | None:
        """If all that was loaded is intact, return the later messages, live and as stored."""
        if self._print is None or type(messages) is not list:
            return None
        tails = []
        while stored is not self._stored:
            if not isinstance(stored, StoredList) or stored.changes or stored.parent is None:
                return None
            if stored.keep != stored.parent.length:
                return None
            tails.append(stored.tail)
            stored = stored.parent
        if not isinstance(stored, StoredList):
            return None
        if _fingerprint(messages[: stored.length]) != self._print:
            return None
        return messages[stored.length :], [item for tail in reversed(tails) for item in tail]


def _fingerprint(messages: list[Any]) -> tuple[list[type], bytes] | None:
    """The bytes are only compared, never loaded or stored."""
    import pickle

    try:
        parts = [any(map(part, messages)) and [*map(part, messages)] for part in _PARTS]
        return [*map(type, messages)], pickle.dumps(parts, protocol=5)
    except Exception:
        return None
