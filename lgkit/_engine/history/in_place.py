"""Help the recorder to catch *edits in place*: changes that a node makes without returning them.

Later nodes see such an edit, so a checkpoint that a later call starts from must hold it too. Only a
comparison of the whole state finds one, and that costs the state's size. So the recorder compares
only where a call may end, which `may_stop` foresees.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

from lgkit._engine.position import Position
from lgkit._engine.settings import Settings
from lgkit._engine.superstep import Result
from lgkit.checkpoint._codec import Codec, MemoryCodec, UnstorableValue
from lgkit.checkpoint._records import NOTHING, Agenda
from lgkit.checkpoint._values import Stored, StoredList, thaw

_PARTS = [*map(attrgetter, ("__dict__", "__pydantic_extra__", "__pydantic_private__"))]
_FEWEST_WORTH_IT = 16


def may_stop(settings: Settings, at: Position, tasks: Sequence[Result], agenda: Agenda) -> bool:
    """Tell whether the superstep that leads from `at` to `agenda` may be this call's last."""
    if not (agenda.nodes or agenda.sends) or at.step + 1 >= at.last_step or settings.hook:
        return True
    if settings.control and settings.control.drain_requested:
        return True
    before, asking = settings.interrupt_before, settings.program.asking
    if (before or asking) and any(n in before or n in asking for _, n in agenda.tasks()):
        return True
    after = settings.interrupt_after
    return bool(after) and any(task.name in after for task in tasks)


class Edits(NamedTuple):
    """The keys whose live value no longer froze to what was stored `before`, as frozen `after`.

    All of these are stored, so that no edit is lost. But an object that memory holds as a copy may
    freeze differently each time, so only those that are `proven` are reported.
    """

    before: Mapping[str, Stored] = NOTHING
    after: Mapping[str, Stored] = NOTHING
    codec: Codec | None = None

    def proven(self) -> list[str]:
        return [key for key in self.after if self._is_proven(key)]

    def _is_proven(self, key: str) -> bool:
        from lgkit._sameness import same

        if not isinstance(self.codec, MemoryCodec):
            return True
        now = thaw(self.after[key], self.codec)
        holds_no_object = type(self.codec.encode(now)) is bytes
        return holds_no_object or not same(thaw(self.before.get(key), self.codec), now)


class LoadedMessages:
    """Tells cheaply that the messages which a run loaded are still as they were.

    It exists only for speed. Without it, each turn of a chat encodes the whole conversation again,
    only to find no edit: see "turns-memory" in benchmarks/versus.py.
    """

    def __init__(self, stored: Stored, messages: Any) -> None:
        self._stored = stored
        worth_it = type(messages) is list and len(messages) >= _FEWEST_WORTH_IT
        self._digest = _digest(messages) if worth_it else None

    def match(self, stored: Stored, messages: Any, codec: Codec) -> bool:
        """Tell whether `messages` surely equal `stored`. False means only that this cannot tell."""
        if self._digest is None or type(messages) is not list:
            return False
        tails = []
        while stored is not self._stored:
            if not isinstance(stored, StoredList) or stored.changes or stored.parent is None:
                return False
            if stored.keep != stored.parent.length:
                return False
            tails.append(stored.tail)
            stored = stored.parent
        if not isinstance(stored, StoredList) or _digest(messages[: stored.length]) != self._digest:
            return False
        with suppress(UnstorableValue):  # The full comparison then names it.
            appended = [item for tail in reversed(tails) for item in tail]
            return codec.encode_each(messages[stored.length :]) == appended
        return False


def _digest(messages: list[Any]) -> tuple[list[type], bytes] | None:
    """Pickle is much faster than the codec. Its bytes are only compared, never loaded or stored."""
    import pickle

    try:
        parts = [any(map(part, messages)) and [*map(part, messages)] for part in _PARTS]
        return [*map(type, messages)], pickle.dumps(parts, protocol=5)
    except Exception:
        return None
