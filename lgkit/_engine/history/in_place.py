"""Catch the edits that nodes make to the state without returning them.

Comparing the whole state costs its size, so it is done only where a call may end.
"""

from typing import Any

from lgkit._engine.actions import warn
from lgkit._engine.run import Run
from lgkit._engine.task import Task
from lgkit._text import listed
from lgkit.checkpoint._records import Agenda
from lgkit.checkpoint._values import Stored
from lgkit.constants import START


def may_stop(run: Run, tasks: list[Task], agenda: Agenda) -> bool:
    """Tell whether the checkpoint being made may be this call's last."""
    if not (agenda.nodes or agenda.sends) or run.step + 1 >= run.last_step:
        return True
    if run.control and run.control.drain_requested:
        return True
    stops = run.before | run.program.asking if run.before else run.program.asking
    if stops and any(name in stops for _, name in agenda.tasks()):
        return True
    return bool(run.after) and any(task.name in run.after for task in tasks)


def with_edits(
    run: Run, tasks: list[Task], values: dict[str, Any], stored: dict[str, Stored]
) -> dict[str, Stored]:
    assert run.recorder
    edited = run.recorder.edited_in_place(tasks[-1].name, values, stored)
    if run.hook:
        suspects = [task.info for task in tasks if task.name != START]
        names = " or ".join(dict.fromkeys(repr(info.node) for info in suspects))
        for key in edited if suspects else ():
            message = (
                f"Node {names} changed {key!r} in place, without returning the change. "
                "Build a new value and return it, so that reducers and history see it."
            )
            run.hook.noticed("mutation", suspects, key, message)
    return stored | edited if edited else stored


def warn_of_lost_edits(run: Run, tasks: list[Task]) -> None:
    """A pause that was not foreseen finds its checkpoint stored already."""
    recorder = run.recorder
    foreseen = run.hook or run.resuming or any(task.name in run.program.asking for task in tasks)
    if not recorder or foreseen or run.agenda.ran == (START,):
        return
    if edited := recorder.edited_in_place(tasks[0].name, run.values, recorder.values):
        warn(
            f"A node changed {listed(edited)} in place before the run paused at "
            f"{listed(task.name for task in tasks)}. The change is not saved, and resuming will "
            "not see it. Return the new value from the node instead."
        )
