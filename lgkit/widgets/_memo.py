"""Neighbouring checkpoints share most of their objects, so their rows need describing once."""

from collections.abc import Callable, Hashable
from typing import Any

from lgkit.widgets._patch import Json


class Memo:
    """Keeps the rows of this round and of the one before, and so never outgrows two views."""

    def __init__(self) -> None:
        self._before: dict[Hashable, tuple[Any, Json]] = {}
        self._now: dict[Hashable, tuple[Any, Json]] = {}

    def next_round(self) -> None:
        self._before, self._now = self._now, {}

    def row(self, key: Hashable, subject: Any, describe: Callable[..., Json], *args: Any) -> Json:
        """Return `describe(*args)`, unless this very `subject` was just described under `key`."""
        kept = self._before.get(key)
        if kept is None or kept[0] is not subject:
            kept = subject, describe(*args)
        self._now[key] = kept
        return kept[1]
