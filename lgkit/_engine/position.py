"""Where a run stands, between two supersteps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from lgkit._engine.interrupts import Answers
from lgkit.checkpoint._records import NOTHING, Agenda, Outcome, TaskKey


# `Final` keeps it unchanged. `frozen=True` would slow every superstep.
@dataclass(slots=True, eq=False, repr=False)
class Position:
    """The live counterpart of a checkpoint. It never changes: a superstep makes a new one.

    Attributes:
        values: The state, by key.
        agenda: What is due next.
        step: The checkpoint's number. A thread's first input is -1, and the state after it 0.
        last_step: The number at which the recursion limit stops the run.

    The other attributes are set only where a run starts, and last for its first superstep.

    Attributes:
        input: What `START` is about to write, if it is due.
        whole_input: The input with the keys that the input schema lacks. Routers still see those.
        resuming: Whether the run continues earlier work, as opposed to taking a new input.
        outcomes: What became of the due tasks in earlier calls.
        answers: What `Command(resume=...)` brought for their questions.
    """

    values: Final[dict[str, Any]]
    agenda: Final[Agenda]
    step: Final[int]
    last_step: Final[int]
    input: Final[Any] = None
    whole_input: Final[Mapping[str, Any]] = field(default_factory=dict)
    resuming: Final[bool] = False
    outcomes: Final[Mapping[TaskKey, Outcome]] = field(default_factory=dict)
    answers: Final[Answers | None] = None

    def after(self, changed: dict[str, Any], agenda: Agenda) -> "Position":
        """Return the position after a superstep that gave these keys new values."""
        values, step = self.values | changed, self.step + 1
        return Position(values, agenda, step, self.last_step, None, NOTHING, False, NOTHING)


NOWHERE = Position({}, Agenda(), -2, 0)
"""The position before a thread's first input."""
