"""Store what makes the root graph's next step lead straight to a checkpoint of a subgraph.

A subgraph goes on from the newest checkpoint that is filed under its *call*: the parent's
checkpoint, and a path that names the calling task. To have it go on from anywhere else, every
checkpoint on the way down from the root is copied, and each copy is filed under the one above. The
copies keep their task ids, so the same calls are made again and find them.

What always holds:

- Nothing that is stored changes, and nothing more is filed under an old call.
- What came before the chosen checkpoint is not run again: the tasks beside the calling ones, the
  calling task's earlier calls, and what subgraphs with `checkpointer=True` remember.
- What came after it is forgotten: the calling task's result, its later calls and its later answers.

This works on records, and so for graphs of either runtime.
"""

import time
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from lgkit._engine.retried_calls import at_call
from lgkit._engine.settings import lasting
from lgkit._engine.task import CALLS
from lgkit.checkpoint._records import (
    NOTHING,
    Checkpoint,
    Commit,
    Origin,
    Outcome,
    TaskKey,
    new_id,
)
from lgkit.checkpoint._thread import Thread
from lgkit.debugger._backends.stored import (
    BRANCH,
    BRANCH_KEY,
    COPY_OF,
    TAKES_OVER,
    VARIANT,
    ThreadReader,
    marks_of,
    variant_key,
)
from lgkit.debugger._tree import Branch

_Outcomes = Mapping[TaskKey, Outcome]
_MARKS = (BRANCH, BRANCH_KEY, COPY_OF, TAKES_OVER, VARIANT)


class Stop(NamedTuple):
    """One graph on the way down.

    Attributes:
        branch: The branch that its copy is to be on.
        entry: The id of the checkpoint that the cursor is at.
        base: That of the checkpoint whose step is to be carried on. None starts the step afresh.
        caller: For a subgraph, the id of the parent's checkpoint from which it was called.
        task: For the last stop, the id of a task of that step that is to start over.
    """

    branch: Branch
    entry: str
    base: str | None
    caller: str = ""
    task: str | None = None


def reenter(
    reader: ThreadReader, stops: Sequence[Stop], edit: str | None, done: Mapping[str, str]
) -> list[str]:
    """Copy a checkpoint for each stop, from the root graph down, and return the copies' ids.

    `edit` is a checkpoint that was made from a `detached` one. It then takes the last stop's place.
    `done` has the called tasks and subgraphs that stay done, as `task` or `agent` by namespace.
    """
    return _Reentry(reader, done).copy_chain(stops, edit)


def detached(reader: ThreadReader, branch: Branch, checkpoint_id: str) -> str:
    """Copy a subgraph's checkpoint to where no run finds it, so that an edit of it may fail."""
    old = reader.saver._open(reader.thread_id).checkpoints[checkpoint_id]
    origin = _marked(old.origin, marks_of(branch) | {COPY_OF: old.id})
    return _store(reader, old, origin._replace(parents=NOTHING, caller=None), None).id


class _Reentry:
    """Makes the copies for one way down. It sees the thread as it was before the first of them."""

    def __init__(self, reader: ThreadReader, done: Mapping[str, str]) -> None:
        self._reader, self._done = reader, {*done, *map(lasting, done)}
        self._done_tasks = {at.rpartition(":")[2] for at, kind in done.items() if kind == "task"}
        self._thread: Thread = reader.saver._open(reader.thread_id)
        oldest_first = list(self._thread.newest_first(None))[::-1]
        self._order = {each.id: place for place, each in enumerate(oldest_first)}
        self._began: dict[tuple[str, str] | None, int] = {}
        for place, each in enumerate(oldest_first):
            self._began.setdefault(each.origin.caller, place)
        self._calls: dict[str, list[Checkpoint]] = {}
        """The newest checkpoint of each call, by the id of the checkpoint that made the call."""
        for newest in list(self._thread.by_caller.values()):
            self._calls.setdefault(_parent_of(newest), []).append(newest)

    def copy_chain(self, stops: Sequence[Stop], edit: str | None) -> list[str]:
        found = self._thread.checkpoints
        copies: list[Checkpoint] = []
        # The root graph hands its context down, so it takes on that of the innermost checkpoint.
        variant = variant_key(self._thread, found[edit or stops[-1].base or stops[-1].entry])
        for stop, below in zip(stops, [*stops[1:], None], strict=True):
            entry, old = found[stop.entry], found[stop.base or stop.entry]
            origin, marks = entry.origin, marks_of(stop.branch) | {COPY_OF: entry.id}
            if variant:
                marks[VARIANT] = variant
            if copies:
                origin = self._under(copies[-1], origin)
                marks[TAKES_OVER] = stop.caller
                self._remember_steps_before(old, copies[0])
            if below is not None:
                path = _path_of(found[below.entry])
                outcomes, calls = self._up_to_the_call(old, entry, path)
            elif stop.task is not None:
                outcomes, calls = self._up_to_the_task(old, stop.task)
            elif edit is not None:
                del marks[COPY_OF]
                old, outcomes, calls = found[edit], None, []
                origin = origin._replace(metadata=old.origin.metadata)
            elif stop.base is not None:
                outcomes, calls = self._thread.outcomes_of(old), self._calls.get(old.id, [])
            else:
                outcomes, calls = None, []
            copies.append(_store(self._reader, old, _marked(origin, marks), outcomes))
            self._refile(calls, copies[-1], copies[0])
        return [copy.id for copy in copies]

    def _under(self, parent: Checkpoint, origin: Origin) -> Origin:
        """Return a call's origin as it would be if the copy `parent` had made the call."""
        assert origin.caller
        filed_under, path = origin.caller
        above = parent.origin
        # Graphs of LangGraph may leave the filing of their calls to a graph further up.
        is_direct = self._thread.checkpoints[filed_under].origin.namespace == above.namespace
        caller = parent.id if is_direct or not above.caller else above.caller[0]
        copies = {**above.parents, above.namespace: parent.id}
        # A called task of LangGraph's has an entry of its own, with the id of its caller's.
        copy_of = {id: copies[at] for at, id in origin.parents.items() if at in copies}
        parents = {at: copy_of.get(id, id) for at, id in origin.parents.items()} | copies
        return origin._replace(parents=parents, caller=(caller, path))

    def _refile(self, calls: Sequence[Checkpoint], parent: Checkpoint, root: Checkpoint) -> None:
        """File calls under the copy `parent`, each as far as it had got."""
        for old in sorted(calls, key=lambda each: self._order[each.id]):
            self._remember_steps_before(old, root)
            marks = {COPY_OF: old.id, TAKES_OVER: _parent_of(old)}
            origin = _marked(self._under(parent, old.origin), marks)
            copy = _store(self._reader, old, origin, self._thread.outcomes_of(old))
            self._refile(self._calls.get(old.id, ()), copy, root)

    def _up_to_the_call(
        self, old: Checkpoint, entry: Checkpoint, path: str
    ) -> tuple[_Outcomes, list[Checkpoint]]:
        """Return the outcomes and the other calls of a step, as they were during one call."""
        calls, task = self._calls.get(old.id, []), _task_in(path, old)
        ended = max((self._order[c.id] for c in calls if _path_of(c) == path), default=-1)
        # One that began before this one ended ran before it or beside it, and needs nothing of it.
        kept = [
            each
            for each in calls
            if _path_of(each) != path
            and (_task_in(_path_of(each), old) != task or self._began[each.origin.caller] < ended)
        ]
        outcomes = dict(self._thread.outcomes_of(old))
        if old.runtime != "lgkit":
            return self._with_tasks_done(old, _without_result(outcomes, task, path), None), kept
        tasks = self._reader.checkpoint(old.origin.namespace, old.id).tasks
        keys = (key for key, _ in old.agenda.tasks())
        # The path of a remembering subgraph of LangGraph's may name only the node.
        key = next(
            key
            for key, each in zip(keys, tasks, strict=True)
            if each.id in path or each.node == task.removesuffix(":")
        )
        outcome = outcomes.pop(key, Outcome())
        paths = [*outcome.children, path]
        earlier = {each: outcome.children[each] for each in paths[: paths.index(path)]}
        if outcome.writes is None:
            outcomes[key] = outcome._replace(error=None, questions=(), children=earlier)
        else:
            known = self._asked_before(path, key, old, entry)
            answers = {id: answer for id, answer in outcome.answers.items() if id in known}
            outcomes[key] = Outcome(answers=answers, children=earlier)
        outcomes[key] = at_call(outcomes[key], path)
        return self._with_tasks_done(old, outcomes, key), kept

    def _up_to_the_task(self, old: Checkpoint, task_id: str) -> tuple[_Outcomes, list[Checkpoint]]:
        """Return the outcomes and the calls of a step in which one task is to start over."""
        namespace, outcomes = old.origin.namespace, dict(self._thread.outcomes_of(old))
        tasks = self._reader.checkpoint(namespace, old.id).tasks
        position, node = next((n, t.node) for n, t in enumerate(tasks) if t.id == task_id)
        task = f"{node}:{self._reader.ids_in_namespaces(namespace, old.id).get(task_id, task_id)}"
        calls = [
            each
            for each in self._calls.get(old.id, [])
            if _task_in(_path_of(each), old) not in (task, node, f"{node}:")
            or each.origin.namespace in self._done
        ]
        if old.runtime != "lgkit":
            return self._with_tasks_done(old, _without_task(outcomes, task), None), calls
        key = [key for key, _ in old.agenda.tasks()][position]
        return self._with_tasks_done(old, outcomes | {key: Outcome()}, key), calls

    def _with_tasks_done(
        self, old: Checkpoint, outcomes: _Outcomes, key: TaskKey | None
    ) -> _Outcomes:
        """Keep the results of the called tasks that are done. `key` is their caller's, in lgkit."""
        stored = self._thread.outcomes_of(old)
        done = {k: o for k, o in stored.items() if o.parts.get("id") in self._done_tasks}
        done = {k: o for k, o in done.items() if o.writes is not None}
        if key is None:
            return {**outcomes, **done}
        if CALLS not in stored.get(key, Outcome()).parts:
            return outcomes
        own = {k: o for k, o in stored.items() if str(k).startswith(f"{key!r}|") and k not in done}
        undone = {k: o._replace(writes=None, routes=None) for k, o in own.items()}
        caller = outcomes[key]._replace(parts={**outcomes[key].parts, CALLS: True})
        return {**outcomes, **undone, key: caller}

    def _asked_before(self, path: str, key: TaskKey, *bases: Checkpoint) -> set[str]:
        """Return the ids of a task's questions that are known to have come before a call."""
        paused = (self._thread.first_pauses.get(base.id, NOTHING).get(key) for base in bases)
        return {q.id for at in paused if at and path not in at.children for q in at.questions}

    def _remember_steps_before(self, end: Checkpoint, root: Checkpoint) -> None:
        """Carry over what remembering subgraphs had learnt in a call's steps up to `end`.

        Such a subgraph starts from its newest checkpoint that was made on the root's branch.
        """
        newest = {each.origin.namespace: each for each in self._calls_before(end)}
        for namespace, old in newest.items():
            if ":" not in namespace:
                origin = _marked(old.origin, {COPY_OF: old.id})
                origin = origin._replace(parents={**origin.parents, "": root.id}, caller=None)
                _store(self._reader, old, origin, None)

    def _calls_before(self, end: Checkpoint) -> Iterator[Checkpoint]:
        """Yield the end of each call, at any depth, made on the way to `end`, oldest first."""
        bases, later = [], end
        while later.source != "input" and later.parent_id:
            parent = self._thread.checkpoints[later.parent_id]
            original = later
            while original.origin.metadata.get(COPY_OF) in self._order:
                original = self._thread.checkpoints[str(original.origin.metadata[COPY_OF])]
            if original.source == "loop":
                bases.append(parent)
            later = parent
        for base in reversed(bases):
            for call in self._calls.get(base.id, ()):
                yield from self._calls_before(call)
                yield call


def _parent_of(checkpoint: Checkpoint) -> str:
    """Return the id of the checkpoint from which a subgraph was called."""
    return next(reversed(list(checkpoint.origin.parents.values())), "")


def _path_of(checkpoint: Checkpoint) -> str:
    assert checkpoint.origin.caller
    return checkpoint.origin.caller[1]


def _task_in(path: str, base: Checkpoint) -> str:
    """Return the part of a call's path that names a task of `base`: its node, a colon, its id."""
    namespace = base.origin.namespace
    return path.split("|")[namespace.count("|") + 1 if namespace else 0]


def _without_result(outcomes: _Outcomes, task: str, path: str) -> _Outcomes:
    """Take from a LangGraph step what would let a task skip the call at `path`.

    LangGraph's record of a task can only be kept whole, so a finished task loses its answers too.
    It also loses the results of the tasks that it called, which may have come after that call.
    """
    node, _, id = task.partition(":")
    finished = {key: each.parts for key, each in outcomes.items() if each.writes is not None}
    on_the_way = [
        parts
        for key, parts in finished.items()
        if (key == node and not id) or str(parts.get("id")) in path
    ]
    return _without(outcomes, on_the_way, finished)


def _without_task(outcomes: _Outcomes, task: str) -> _Outcomes:
    """Take from a LangGraph step all that a task and the tasks that it called have left."""
    own = [each.parts for each in outcomes.values() if str(each.parts.get("id")) in task]
    return _without(outcomes, own, outcomes)


def _without(
    outcomes: _Outcomes, tasks: Sequence[Mapping[str, object]], among: Container[TaskKey]
) -> _Outcomes:
    """Drop those of the keys `among` that are one of `tasks`, or were called by one."""
    paths = [f"{parts['path']!s}, " for parts in tasks]
    return {
        key: each
        for key, each in outcomes.items()
        if key not in among or not any(path in f"{each.parts.get('path')!s}, " for path in paths)
    }


def _marked(origin: Origin, marks: Mapping[str, str]) -> Origin:
    kept = {key: value for key, value in origin.metadata.items() if key not in _MARKS}
    return origin._replace(metadata={**kept, **marks})


def _store(
    reader: ThreadReader, old: Checkpoint, origin: Origin, outcomes: _Outcomes | None
) -> Checkpoint:
    """Store a copy beside `old`. Its tasks start afresh, or keep their ids and these outcomes."""
    saver = reader.saver
    thread = saver._open(reader.thread_id)
    source = "fork" if COPY_OF in origin.metadata else old.source
    if old.runtime != "lgkit":
        from lgkit._bridge.calls import _commit_copy

        return _commit_copy(saver, thread, old._replace(source=source), origin, outcomes)
    seed = None if outcomes is None else old.task_seed or old.id
    copy = old._replace(
        id=new_id(), source=source, created=time.time(), origin=origin, task_seed=seed
    )
    saver._commit(thread, Commit(copy.id if outcomes else None, outcomes or NOTHING, copy), None)
    return copy
