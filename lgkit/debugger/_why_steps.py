"""Read a branch of a history as the steps that `_why` compares, down through its subgraphs."""

from collections.abc import Iterator, Sequence
from typing import Any

from lgkit.debugger._backends.base import Backend
from lgkit.debugger._backends.stored import Child, checkpoints_of, extend_tree, is_call_at
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._log import Log
from lgkit.debugger._span import Span
from lgkit.debugger._trace import TraceRow, rows_of
from lgkit.debugger._tree import Attempt, TreeNode
from lgkit.debugger._why import Called, Step, Task


def steps_to(
    backend: Backend,
    level: GraphCursor,
    end: Cursor,
    unfinished: Log,
    start: TreeNode | None,
    *,
    with_calls: bool = True,
) -> Iterator[Step]:
    """Yield the steps up to a cursor, and the one that is unfinished there, whose log is given.

    With `start`, an entry on the way, they begin there as if that were the input. Without
    `with_calls`, they have only the subgraphs that stored their steps.
    """
    graph = backend.graph if backend.has_graph else None
    settings = {}
    for work in _works(end)[start.depth if start else 0 :]:
        if start and work is start:
            step = Step("input", start.number, _state(backend, level, start), start.next)
        else:
            log = work.log if isinstance(work, TreeNode) else unfinished
            is_timed = work.seconds is not None and all(
                s.start is not None for _, s in log.spans[:]
            )
            is_seen = bool(log.spans) and not any(s.is_rebuilt for _, s in log.spans[:])
            has_calls = with_calls and (is_timed or bool(level.namespace and is_seen))
            step = _step(backend, level, work, log, has_calls)
        at = work.id if isinstance(work, TreeNode) else work.base
        variant = backend.variants.at(level.namespace, at)
        if variant.key not in settings:
            settings[variant.key] = list(backend.variants.settings(variant, graph))
        yield step._replace(settings=settings[variant.key])


def _works(end: Cursor) -> list[TreeNode | Attempt]:
    return [*end.entry.lineage(), *([end.attempt] if end.attempt else [])]


def _state(backend: Backend, level: GraphCursor, entry: TreeNode) -> Any:
    values, input = level.values(entry), backend.reader.waiting_input(level.namespace, entry.id)
    return values if input is None else {"input": input, "state": values}


def _step(
    backend: Backend, level: GraphCursor, work: TreeNode | Attempt, log: Log, has_calls: bool
) -> Step:
    reader, namespace, base = backend.reader, level.namespace, work.base
    if isinstance(work, TreeNode):
        step = Step(
            work.kind, work.number, _state(backend, level, work), work.next, has_calls=has_calls
        )
        asked, children = work.asked, level.recorded_calls(work)
    else:
        error = (work.headline or "failed") if work.failed else ""
        step = Step("step", None, None, (), error=error, has_calls=has_calls)
        asked, children = work.first_questions, reader.children(namespace, work.base)
    below: dict[str | None, list[TraceRow]] = {}
    for row in rows_of(None, log) if has_calls or base is None else ():
        below.setdefault(row.parent and row.parent.span.id, []).append(row)

    def called(span: Span) -> Called:
        place = span.details.get("namespace", "")
        call = next((c for c in children if span.kind == "agent" and is_call_at(c, place)), None)
        if call and (steps := _steps_of(backend, call, log, has_calls)):
            return Called(span, steps=steps)
        return Called(span, [called(row.span) for row in below.get(span.id, ())])

    outermost = below.get(None, ())
    if base is None:
        return step._replace(tasks=[Task(step.kind, [called(row.span) for row in outermost])])
    refs = work.tasks or reader.checkpoint(namespace, base).tasks
    answers, other_ids = reader.answers(namespace, base), reader.ids_in_namespaces(namespace, base)
    writes = reader.writes(namespace, base) if len({ref.node for ref in refs}) > 1 else []
    tasks = []
    for position, (id, node) in enumerate(refs):
        calls = [called(row.span) for row in outermost if row.address[0][1] == id]
        for call in () if has_calls else children:
            # A subgraph that remembers has no task's id in its namespace.
            is_own = other_ids.get(id, id) in call.namespace or ":" not in call.namespace
            if call.node == node and is_own:
                steps = _steps_of(backend, call, log, has_calls)
                calls.append(Called(Span("agent", node, None), steps=steps))
        questions = [each.interrupt.value for each in asked if each.position == position]
        own = [update for writer, update in writes if writer == node]
        tasks.append(Task(node, calls, questions, answers.get(id, ()), own))
    return step._replace(tasks=tasks)


def _steps_of(backend: Backend, call: Child, outer: Log, has_calls: bool) -> Sequence[Step]:
    """Return the steps of a subgraph's call, on the branch that its caller went on from."""
    level, works = works_of(backend, call)
    return [
        _step(backend, level, work, outer.within({task.id for task in work.tasks}), has_calls)
        for work in works
    ]


def works_of(backend: Backend, call: Child) -> tuple[GraphCursor, list[TreeNode | Attempt]]:
    """Return a level that reads a subgraph's call, and the entries and attempt of that branch."""
    level = GraphCursor(backend.reader, None, call.namespace)
    branch = extend_tree(level.tree, checkpoints_of(backend.reader, call), root=False)
    return level, _works(tip_of(branch)) if branch else []
