"""Step into and out of subgraphs.

Entering adds a level to the session. At a tip the subgraph is live: the root's step starts, and the
subgraph is held at its first checkpoint. One that has asked or failed is shown where it stopped,
and nothing runs. Behind a tip, and with `browse`, it is recorded: its checkpoints are only read,
until a fork makes it live again.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from lgkit._text import suggest
from lgkit.debugger._backends.stored import Child, is_call_at
from lgkit.debugger._capture.watcher import Arrival
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._moves import inside
from lgkit.debugger._moves.step import renewed_nodes, run_live, run_to_the_end, step
from lgkit.debugger._session import Session
from lgkit.debugger._span import Span
from lgkit.debugger._trace import TraceRow


def step_into(session: Session, name: str | None) -> None:
    """Enter the subgraph that a node is about to call, or with None the first that is called."""
    level = session.level
    cursor, depth = level.cursor, len(session.levels)
    node, number = _parts_of(name, cursor.next)
    if node is not None and node not in cursor.next:
        raise ValueError(
            f"{node!r} is not due at #{cursor.entry.number}. {suggest(node, cursor.next)}"
        )
    following = cursor.following
    replays = following and not renewed_nodes(session, level, following)
    if replays and (calls := _named(level.recorded_calls(following), name)):
        _mention_other_calls(session, calls)
        session.look_into(calls[0], following, leads_to=following)
        return
    if call := _waiting_call(session, name):
        session.look_into(call, None)
        return
    if number:
        raise ValueError(
            f"{name!r} has not run yet, and only a stored call can be entered by its number. "
            f"Call step(), and then browse({name!r})."
        )
    known = [each for each in cursor.next if level.shape and each in level.shape.subgraphs]
    chosen = node or next(iter(known), None)

    def wanted(arrival: Arrival) -> bool:
        crumbs = tuple(each for each, _ in arrival.address)
        inside = arrival.namespace.startswith(level.namespace) and crumbs[:-1] == level.breadcrumb
        return inside and chosen in (None, crumbs[-1])

    if cursor.status == "interrupted" and not following and _named(level.unfinished_calls(), name):
        run_live(session, level, wanted=wanted)
    elif step(session, level, wanted) and len(session.levels) == depth:
        session.remark("No subgraph with checkpoints was called, so this was a plain step.")
    elif len(session.levels) > depth and cursor.next.count(session.level.breadcrumb[-1]) > 1:
        session.remark(
            f"{session.level.breadcrumb[-1]!r} is due several times, and this call was the first "
            "to start. Once the step is over, any of them can be entered."
        )


def browse(session: Session, node: str | None) -> None:
    """Enter a subgraph that ran in the step that led to the cursor."""
    level = session.level
    entry = level.cursor.entry
    calls = level.recorded_calls(entry)
    chosen = _named(calls, node)
    if not chosen:
        which = "No subgraph" if node is None else f"No subgraph of {node!r}"
        hint = suggest(node, {c.node: c for c in calls}) if calls else "Go to just after one ran."
        raise ValueError(f"{which} was recorded in the step that led to #{entry.number}. {hint}")
    _mention_other_calls(session, chosen)
    session.look_into(chosen[0], entry)


def browse_call(session: Session, row: TraceRow) -> None:
    """Enter the agent of a row, by way of the agents that contain it."""
    if row.span.kind != "agent":
        agents = [each.span.id for each in row.way_down() if each.span.kind == "agent"]
        hint = f"It is part of {agents[-1]!r}." if agents else "Look for that kind in trace()."
        raise ValueError(f"Call {row.span.id!r} is a {row.span.kind}, and not an agent. {hint}")
    outside, cursor = len(session.levels), session.level.cursor
    for each in row.way_down():
        if each.span.kind == "agent" and not enter_agent(session, each.span):
            session.keep_levels(outside)
            session.move_to(session.level, cursor)
            raise ValueError(
                f"No step of {each.span.name!r} was recorded, since it has checkpointer=False or "
                "was given a thread_id of its own. Its calls are in trace()."
            )


def enter_agent(session: Session, agent: Span) -> bool:
    """Enter an agent that the graph that is shown has called. Tell whether it has stored steps."""
    level, namespace = session.level, agent.details.get("namespace", "")
    here = level.cursor.branch

    def among(calls: list[Child]) -> Child | None:
        return next((call for call in calls if is_call_at(call, namespace)), None)

    for branch in (here, *level.tree.branches.values()):
        for entry in branch.line:
            has_it = any(span.id == agent.id for _, span in entry.log.spans)
            if has_it and (call := among(level.recorded_calls(entry))):
                if not level.cursor.branch.holds(entry) or level.namespace:
                    session.move_to(level, Cursor(branch, entry))
                session.look_into(call, entry)
                return True
        begun = branch.attempt
        if begun and (call := among(session.reader.children(level.namespace, begun.base))):
            session.move_to(level, tip_of(branch))
            session.look_into(call, None)
            return True
    return False


def _named(calls: list[Child], name: str | None) -> list[Child]:
    """Return the calls that a name stands for: a node's, or with `node[1]` its second alone."""
    node, number = _parts_of(name, [call.node for call in calls])
    found = [call for call in calls if node in (None, call.node)]
    if number is not None and found and number >= len(found):
        raise ValueError(f"There is no {name!r}. The last call is '{node}[{len(found) - 1}]'.")
    return found if number is None else found[number : number + 1]


def names_of(nodes: Iterable[str]) -> list[str]:
    """Return the name of each call, given its node: `node`, and for its second `node[1]`."""
    seen: Counter[str] = Counter()
    names = []
    for node in nodes:
        names.append(f"{node}[{seen[node]}]" if seen[node] else node)
        seen[node] += 1
    return names


def _parts_of(name: str | None, nodes: Collection[str]) -> tuple[str | None, int | None]:
    numbered = isinstance(name, str) and name not in nodes and re.fullmatch(r"(.+)\[(\d+)]", name)
    return (numbered[1], int(numbered[2])) if numbered else (name, None)


def _mention_other_calls(session: Session, calls: list[Child]) -> None:
    node = calls[0].node
    if (count := sum(call.node == node for call in calls)) > 1:
        session.remark(f"This is the first of {count} calls. The second is '{node}[1]'.")


def _waiting_call(session: Session, name: str | None) -> Child | None:
    """Return the call at which the unfinished step stopped, if it has made any."""
    calls = _named(session.level.unfinished_calls(), name)
    # A graph that is only known once it is called has to be called again.
    calls = [call for call in calls if session.shape_of(call) or not session.backend.has_graph]
    ends = {call: session.reader.checkpoints(call)[-1] for call in calls}
    waiting = [call for call in calls if ends[call].tasks]
    stopped = [call for call in waiting if ends[call].questions or ends[call].errors]
    return next(iter(stopped or waiting or calls[-1:]), None)


def step_out(session: Session) -> None:
    """Leave the subgraph that is shown, after taking its remaining steps as `run` would."""
    level = session.level
    if not level.namespace:
        session.remark("This is the outermost graph, so there is nothing to step out of.")
        return
    parent = session.levels[-2]
    is_browsed = level.recorded and level.leads_to is None
    if not is_browsed and (level.recorded or session.backend.has_graph):
        if not run_to_the_end(session, level):
            return
        if level in session.levels and not level.recorded:
            _finish_the_call(session, level)
    if level in session.levels:
        session.keep_levels(session.levels.index(level))
    if level.leads_to is not None:
        session.move_to(parent, Cursor(parent.cursor.branch, level.leads_to))


def _finish_the_call(session: Session, level: GraphCursor) -> None:
    """Let the parent's step end, or stop at the question or the error of the branch shown."""
    goes_on = not level.cursor.entry.next and session.root.cursor.status != "interrupted"
    if session.watcher or goes_on or not inside.is_aimed(session):
        run_live(session, level, leave=True)
