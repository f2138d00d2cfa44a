"""Go forward: one superstep, a run of them, or a sweep of runs.

`step` decides how a step is taken. Behind a branch's tip it *replays*: the cursor moves to the next
entry, and nothing is called. If that entry was made by code that has changed since, it forks first.
At a tip it runs the nodes, through `LiveStep`. So a step never changes a recorded result, and never
shows one as the work of new code.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lgkit._text import listed, preview, suggest
from lgkit.constants import START
from lgkit.debugger._breakpoints import holds, is_hit
from lgkit.debugger._capture.findings import loop_in
from lgkit.debugger._capture.watcher import Wanted
from lgkit.debugger._changes.diff import same
from lgkit.debugger._concurrency import Event
from lgkit.debugger._cursor import Cursor, GraphCursor
from lgkit.debugger._fingerprints import differ
from lgkit.debugger._log import Log
from lgkit.debugger._moves import fork, inside
from lgkit.debugger._moves.live_step import LiveStep
from lgkit.debugger._session import Session
from lgkit.debugger._tree import Attempt, TreeNode

MOST_STEPS = 100
"""How many steps a run takes at most, unless it is told otherwise."""
_VARIED = ("state", "context", "config")


def step(session: Session, level: GraphCursor, wanted: Wanted | None = None) -> bool:
    """Take one superstep, and tell whether the cursor has moved on.

    `wanted` picks a subgraph to stop inside.
    """
    if _route_input_again(session, level):
        return True
    cursor = level.cursor
    if following := cursor.following:
        renewed = renewed_nodes(session, level, following)
        if not renewed:
            _mention_new_settings(session, level, following)
            session.move_to(level, Cursor(cursor.branch, following))
            return True
        fork.fork(session, level, cursor.entry)
        cause = "" if session.has_swaps else f", for the new code in {listed(renewed)}"
        session.remark(f"Forked {level.cursor.branch.name!r} at #{cursor.entry.number}{cause}.")
    elif not cursor.entry.next or level.recorded:
        back = f" step_out() returns from {level.breadcrumb[-1]!r}." if level.namespace else ""
        session.remark(f"Nothing is left to run.{back}")
        return False
    elif cursor.status == "interrupted" and not renewed_nodes(session, level, cursor.attempt):
        session.remark("Answer with resume(value).")
        return False
    return run_live(session, level, wanted=wanted)


def run_live(
    session: Session,
    level: GraphCursor,
    answers: dict[str, Any] | None = None,
    *,
    wanted: Wanted | None = None,
    leave: bool = False,
    awaited: Log | None = None,
) -> bool:
    """Run the nodes that are due at a tip, and tell whether the level has a new entry."""
    session.require_graph()
    if level.recorded:
        fork.require_editable(session, level)
    branch, entry = level.cursor
    session.variant(level, level.cursor).require_whole()
    session.before_storing((session.root if level.namespace else level).cursor.branch)
    if level.namespace and not inside.is_aimed(session):
        inside.aim(session, level.cursor)
    elif branch.attempt is None and entry.lane is not branch:
        # The checkpoint has another branch's marks, so a question asked there would be that one's.
        entry.mark_used()
    if answers:
        session.abandon_step()  # A step that is held has been started without them.
    moved = LiveStep(session, level, answers, awaited).run(wanted, leave=leave)
    for each in session.levels:
        if (attempt := each.cursor.attempt) and session.watcher is not None:
            attempt.drop_questions(answers or ())
        elif attempt and each.namespace:
            session.notes.write_attempt(attempt)
    return moved


def _mention_new_settings(session: Session, level: GraphCursor, entry: TreeNode) -> None:
    """Say so if a replayed node reads a prompt or a model that has been set since.

    That does not count as new code, and so causes no fork.
    """
    if level.shape is None:
        return
    for node, earlier in entry.settings.items():
        now = session.code.settings(level.shape, (*level.breadcrumb, node))
        if names := [
            name for name, value in earlier.items() if not same(now.get(name, value), value)
        ]:
            session.remark(
                f"{node!r} was replayed, though {listed(names)} has been set since. "
                "To run it again, fork() before it."
            )


def renewed_nodes(
    session: Session, level: GraphCursor, work: TreeNode | Attempt | None
) -> list[str]:
    """Return the nodes whose code is no longer what did this work."""
    if work is None or level.shape is None:
        return []
    return [
        node
        for node, recorded in work.code.items()
        if node != START
        and differ(recorded, session.code.fingerprint(level.shape, (*level.breadcrumb, node)))
    ]


def _route_input_again(session: Session, level: GraphCursor) -> bool:
    """Fork if the edges from START have changed since the input, and tell whether they have.

    What those edges chose is stored with the input, so no later step would ask them again.
    """
    cursor, following = level.cursor, level.cursor.following
    recorded = cursor.entry.code.get(START)
    if recorded is None or level.shape is None or (following and following.kind != "step"):
        return False
    if not differ(recorded, session.code.fingerprint(level.shape, (*level.breadcrumb, START))):
        return False
    fork.fork(session, level, cursor.entry, as_node=START)
    session.remark(f"The way from START is new: forked {level.cursor.branch.name!r}.")
    return True


def checked_count(name: str, count: Any, least: int = 0) -> int:
    """Return the argument called `name` as an int, or raise if it is not one of `least` or more."""
    if not hasattr(count, "__index__") or isinstance(count, bool) or count < least:
        raise ValueError(f"{name} is a whole number, {least} or more, not {preview(count)}.")
    return int(count)


def steps(session: Session, level: GraphCursor, count: int) -> None:
    """Take `count` steps, past any breakpoints, or fewer if the graph stops or is paused."""
    for _ in range(count):
        if not step(session, level) or _over(level.cursor) or _told_to_stop(session):
            return


def run(
    session: Session,
    level: GraphCursor,
    until: str | Callable[[Any], object] | None,
    max_steps: int,
    *,
    breakpoints: bool = True,
) -> None:
    """Take steps until there is a reason to stop, and remark on what it was."""
    session.turn.start_running()
    if breakpoints and _stops_at_the_input(session, level):
        return
    for _ in range(max_steps):
        if not step(session, level):
            return
        entry = level.cursor.entry
        why = partial(_reason_to_stop, session, level, entry, until)
        if breakpoints and (reason := session.turn.interruptibly(why)):
            session.breakpoints.note_stop(entry)
            session.remark(reason)
            return
        if _over(level.cursor) or _told_to_stop(session):
            return
        if not (session.backend.has_graph or level.cursor.following):
            session.remark("The record ends here. To go on, load it with its graph.")
            return
        limit = session.backend.recursion_limit if session.backend.has_graph else None
        if limit and entry.steps == limit and entry.next and not level.cursor.following:
            _name_loop(
                session, level, limit, f"invoke would stop here, at its recursion_limit of {limit}"
            )
            return
    _name_loop(session, level, max_steps, f"Stopped after {max_steps} steps (max_steps)")


def _stops_at_the_input(session: Session, level: GraphCursor) -> bool:
    """Stop once before a first node that has a breakpoint, since no step leads to that place."""
    points, entry = session.breakpoints, level.cursor.entry
    is_fresh = entry.kind == "input" and not (level.cursor.attempt or points.has_stopped_at(entry))
    before = [p for p in points.of(level) if is_fresh and p.node and p.changed is None]
    hits = before and session.turn.interruptibly(
        lambda: [point for point in before if is_hit(point, level, entry)]
    )
    points.note_stop(entry if hits else None)
    if hits:
        session.remark(f"Breakpoint {hits[0]}. Run again to go on.")
    return bool(hits)


def run_to_the_end(session: Session, level: GraphCursor) -> bool:
    """Step a subgraph on for as long as it can go. Return False if it was stopped on the way."""
    session.turn.start_running()
    while not _over(level.cursor) and step(session, level):
        why = partial(_breakpoint_hit, session, level, level.cursor.entry)
        if reason := session.turn.interruptibly(why):
            session.breakpoints.note_stop(level.cursor.entry)
            session.remark(reason)
            return False
        if _told_to_stop(session):
            return False
    return not (session.watcher and session.watcher.is_before_a_tool)


def _over(cursor: Cursor) -> bool:
    return not (cursor.entry.next or cursor.following)


def _told_to_stop(session: Session) -> bool:
    turn = session.turn
    if turn.cancelled:
        raise KeyboardInterrupt
    return turn.paused


def _reason_to_stop(
    session: Session,
    level: GraphCursor,
    entry: TreeNode,
    until: str | Callable[[Any], object] | None,
) -> str | None:
    """Return a sentence if `until` or a breakpoint stops a run at `entry`."""
    if isinstance(until, str) and until in entry.next:
        return f"Stopped before {until}."
    if callable(until) and holds(until, level, entry):
        return "The condition is true."
    if reason := _breakpoint_hit(session, level, entry):
        return reason
    if level.shape and entry.next and (place := level.shape.stops(entry.nodes, entry.next)):
        return f"The graph's own breakpoint {place}."
    return None


def _breakpoint_hit(session: Session, level: GraphCursor, entry: TreeNode) -> str | None:
    tools, following = session.breakpoints.tools(), level.cursor.following
    for _, span in following.log.spans if following and tools else ():
        if span.kind == "tool" and span.name in tools and not span.is_left:
            return f"Breakpoint before the tool {span.name}."
    hit = (point for point in session.breakpoints.of(level) if is_hit(point, level, entry))
    return next((f"Breakpoint {point}." for point in hit), None)


def _name_loop(session: Session, level: GraphCursor, count: int, cause: str) -> None:
    """Say that a run hit a limit, and name the loop that its last `count` steps were in."""
    entry = level.cursor.entry
    loop = loop_in(entry.lineage()[-count:])
    if not loop:
        session.remark(f"{cause}.")
        return
    message = f"{cause}, in the loop {' → '.join([*loop, loop[0]])}."
    session.remark(message)
    if not level.cursor.following:
        advice = "Check the condition that should end it."
        entry.log.notice((), "loop", f"{message} {advice}", (entry.nodes or loop)[0])
        session.notes.write_entry(entry)


def sweep(
    session: Session, start: TreeNode, updates: Mapping[str, Any], vary: str
) -> dict[str, Cursor]:
    """Fork and run each update with a cursor of its own, and return where each ended."""
    if vary not in _VARIED:
        raise ValueError(f"A sweep cannot vary {preview(vary)}. {suggest(vary, _VARIED)}")
    backend, shape = fork.require_editable(session, session.root)
    if not isinstance(updates, Mapping):
        raise TypeError(f"A sweep takes {{branch name: update}}, not {preview(updates)}.")
    forks = {name: dict.fromkeys(_VARIED) | {vary: update} for name, update in updates.items()}
    earlier = session.variant(session.root, start)
    for name, new in forks.items():
        fork.checked_name(name)
        fork.checked_update(backend, shape, session.root.values(start), new["state"])
        backend.variants.changed(earlier, backend.graph, new["context"], new["config"])
    ends: dict[str, Cursor] = {}
    for name, new in forks.items():
        if _told_to_stop(session):
            break
        session.listeners.tell(Event("progress", text=name, done=len(ends), total=len(updates)))
        level = session.spare_root()
        fork.fork(
            session, level, start, new["state"], name, context=new["context"], config=new["config"]
        )
        if level.cursor.next:
            run(session, level, None, MOST_STEPS, breakpoints=False)
        ends[name] = level.cursor
    session.tell_of_repeats(session.turn.announce)
    session.listeners.tell(Event("progress", done=len(updates), total=len(updates)))
    return ends
