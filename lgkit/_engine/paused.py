"""What an edit does to the subgraphs that are paused below it.

An edit that leaves a paused subgraph due, with the same argument, leaves it where it was. The
edit's checkpoint then takes over the tasks of the one before, as a `Command` input's does.

A subgraph has its own copy of the keys that it shares, and returns that copy when it ends, which
would undo the edit. So the edit is *passed down*: written to the subgraph's checkpoint as well.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lgkit._engine.program import Program
from lgkit._engine.superstep import Result
from lgkit._engine.writes import Writes, own
from lgkit.checkpoint._records import NOTHING, Agenda, Outcome, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import thaw
from lgkit.types import Overwrite


def kept_calls(
    program: Program,
    thread: Thread,
    outcomes: Mapping[TaskKey, Outcome],
    agendas: tuple[Agenda, Agenda],
    named: Collection[str | None],
    changed: Collection[str],
) -> Mapping[TaskKey, Outcome]:
    """Return the outcomes of the tasks that called a subgraph, or none if they must start over.

    `agendas` are those before and after the edit, which changes the keys in `changed` and acts as
    the nodes in `named`. It is all or none, since the tasks' ids are kept or lost together.
    """
    before, after = agendas
    names, still_due = dict(before.tasks()), dict(after.tasks())
    calls = {key: outcome for key, outcome in outcomes.items() if outcome.children}
    if program.entrypoint or all(outcome.routes is not None for outcome in calls.values()):
        return NOTHING
    for key, outcome in calls.items():
        name = names[key]
        if name in named or still_due.get(key) != name:
            return NOTHING
        # An edit cannot be passed down to a graph of LangGraph, which starts over as it does there.
        if _holds_langgraph(thread, outcome):
            return NOTHING
        if isinstance(key, int):
            if not _same_argument(thread, before.sends[key], after.sends[key]):
                return NOTHING
        # The arguments of tool calls are in the messages, and editing those is how to change them.
        elif getattr(program.nodes[name].spec.action, "_messages_key", None) in changed:
            return NOTHING
    return calls


def _holds_langgraph(thread: Thread, outcome: Outcome) -> bool:
    """Tell whether the task has called a graph of LangGraph's, or stopped above one that has."""
    stops = filter(None, map(thread.checkpoints.get, outcome.children.values()))
    return any(
        stop.runtime != "lgkit"
        or any(_holds_langgraph(thread, each) for each in thread.outcomes_of(stop).values())
        for stop in stops
    )


def _same_argument(thread: Thread, one: Any, other: Any) -> bool:
    """Compare two `Dispatch`es by their encodings, since not all values have a useful `==`."""
    codec = thread.codec
    first, second = (codec.encode(thaw(send.stored.arg, codec)) for send in (one, other))
    return bool(first == second)


def passed_down(
    parent: Program, child: Program, edits: Sequence[Result], changed: Mapping[str, Any]
) -> Writes:
    """Return the writes by which `child` follows `edits`, which gave its parent `changed`."""
    writes: Writes = []
    for key in child.schemas.input.stored:
        if key not in changed or key in parent.untracked:
            continue
        if child.keys[key].reducer is None:
            writes.append((key, own(changed[key])))
        elif parent.keys[key].reducer is None:
            writes.append((key, Overwrite(own(changed[key]))))
        else:
            writes += [(key, own(v)) for edit in edits for name, v in edit.writes if name == key]
    return writes
