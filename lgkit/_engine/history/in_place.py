"""Help the recorder to catch *edits in place*: changes that a node makes without returning them.

Later nodes see such an edit, so a checkpoint that a later call starts from must hold it too. Only a
comparison of the whole state finds one, and that costs the state's size. So the recorder compares
only where a call may end, which `may_stop` foresees.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lgkit._engine.position import Position
from lgkit._engine.settings import Settings
from lgkit._engine.superstep import Result
from lgkit.checkpoint._codec import Codec, Holding, MemoryCodec
from lgkit.checkpoint._records import NOTHING, Agenda
from lgkit.checkpoint._values import Stored, thaw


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
        encoded = self.codec.encode(now)
        holds_objects = isinstance(encoded, Holding) and (encoded.copies or encoded.references)
        return not holds_objects or not same(thaw(self.before.get(key), self.codec), now)
