"""Fork at a call: start a branch on which that call gives another result.

The branch goes on from the middle of the step that made the call. Every graph on the way down to
the call is put back to where it was, as for a fork inside a subgraph. Only the task that made the
call, and the tasks around it, start over, and the record answers the calls that they had finished.
"""

from typing import Any

from lgkit._introspect import is_message
from lgkit._text import preview
from lgkit.debugger._capture.inheriting import plan_result
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._cursor import GraphCursor, tip_of
from lgkit.debugger._log import Log
from lgkit.debugger._moves import inside
from lgkit.debugger._moves.fork import checked_name
from lgkit.debugger._moves.subgraphs import enter_agent
from lgkit.debugger._session import Session
from lgkit.debugger._span import Span
from lgkit.debugger._trace import TraceRow, rows_of
from lgkit.debugger._tree import Branch, TreeNode


def fork_at_call(session: Session, shown: TraceRow, result: Any, name: str | None) -> None:
    """Afterwards the cursor is on the new branch of the root graph."""
    session.require_graph()
    name, result = checked_name(name), _checked(shown, result)
    levels, cursors = session.levels, [level.cursor for level in session.levels]
    try:
        session.keep_levels(1)
        branch, row = _from_the_root(session.root, shown.span)
        # An agent may be on several branches, and only some of them have this call of it.
        if branch is not session.root.cursor.branch:
            session.move_to(session.root, tip_of(branch))
        for each in row.way_down():
            if each.span.kind == "agent" and not enter_agent(session, each.span):
                break
        inside.aim_at_call(session, _step_of(session, row), row, name)
    except BaseException:
        session.restore_levels(levels, cursors)
        raise
    session.keep_levels(1)
    attempt = session.root.cursor.attempt
    assert attempt is not None
    plan_result(attempt.log, row.span.id, result)
    session.notes.write_attempt(attempt)
    session.changed()


def _checked(row: TraceRow, result: Any) -> Any:
    span = row.span
    if span.kind not in ("model", "tool") or (isinstance(span.input, str) and span.kind == "model"):
        hint = "Enter it with browse(call=...), and fork there." if span.kind == "agent" else ""
        raise ValueError(
            f"Only the call of a chat model or a tool can be given a result, and {span.id!r} is "
            f"of the kind {span.kind!r}. {hint}".strip()
        )
    if span.start is None:
        raise ValueError(
            f"Call {span.id!r} was not recorded by this debugger. Fork before its step and run "
            "that again, or edit the message that it left in the state."
        )
    if row.entry and row.entry.kind != "step":
        raise ValueError(
            f"A router made call {span.id!r} at an {row.entry.kind}, outside any step. To choose "
            "the route, use fork(update=..., as_node=...)."
        )
    if isinstance(result, BaseException) or span.kind == "tool":
        return result if isinstance(result, BaseException) else copied(result)
    if isinstance(result, str):
        from langchain_core.messages import AIMessage

        return AIMessage(result)
    if not (is_message(result) and result.type == "ai"):
        raise TypeError(f"A model's reply is text or an AIMessage, not {preview(result)}.")
    return copied(result)


def _from_the_root(root: GraphCursor, span: Span) -> tuple[Branch, TraceRow]:
    """Return a root branch that has a call, the cursor's if possible, and the call's row there."""
    for branch in (root.cursor.branch, *root.tree.branches.values()):
        for _, step in branch.steps():
            entry, log = step if isinstance(step, TreeNode) else None, step.log
            if row := next((row for row in rows_of(entry, log) if row.span.id == span.id), None):
                return branch, row
    raise ValueError(
        f"Call {span.id!r} is on a branch of this subgraph that the run has left. Go to that "
        "branch and step_out() first."
    )


def _step_of(session: Session, row: TraceRow) -> inside.Reopened:
    """Return the step of the graph that is shown in which the row's call was made."""
    level = session.level
    ids = {task_id for _, task_id in row.address}
    for branch in (level.cursor.branch, *level.tree.branches.values()):
        for before, step in branch.steps():
            task = next((task.id for task in step.tasks if task.id in ids), None)
            # Branches of the root graph may share a task, each with a span of its own.
            has_it = level.namespace or any(span is row.span for _, span in step.log.spans)
            if before and step.base and task and has_it:
                return inside.Reopened(before, step.base, task, step.log)
        # A subgraph that hands over to its parent stores nothing of its last step.
        last = session.reader.checkpoint(level.namespace, branch.stands_on or branch.tip.id)
        if level.namespace and (task := next((t.id for t in last.tasks if t.id in ids), None)):
            return inside.Reopened(branch.tip, last.id, task, Log())
    raise ValueError(
        f"The step that made call {row.span.id!r} has not been stored. Finish it with step() first."
    )
