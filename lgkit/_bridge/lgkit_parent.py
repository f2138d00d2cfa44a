"""Present an lgkit task to LangGraph's code as one of its own.

A LangGraph graph, its `interrupt` and its `get_*` helpers find their surroundings in the config of
the node that calls them. So a node's `configurable` gets the entries that they look for.
"""

import dataclasses
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import Runtime

from lgkit._bridge import keys
from lgkit._bridge.calls import RESUMING, CallSaver, FreshStart
from lgkit._bridge.langgraph_parent import StandInRun
from lgkit._context import config_in_langgraph, running_task
from lgkit._engine.interrupts import NO_ANSWER, own_question
from lgkit._engine.listener import Listener
from lgkit._engine.program import child_of
from lgkit._engine.task import Scope, Task
from lgkit.constants import INTERRUPT

_RUNTIME_FIELDS = [field.name for field in dataclasses.fields(Runtime)]


def entries_for(task: Task) -> dict[str, Any]:
    """Return the entries for the `configurable` of the task's node."""
    settings = task.settings
    entries: dict[str, Any] = {
        keys.TASK_ID: task.id,
        keys.RUNTIME: _runtime(task),
        keys.SCRATCHPAD: _Scratchpad(task),
        keys.WRITE: partial(_write, task),
        keys.READ: partial(_read, task, settings.program.keys),
        keys.CALL: partial(_refuse_a_task, task.name),
        **_history(task),
    }
    if by_id := _answers_by_id(task):
        entries[keys.ANSWERS] = by_id
    if listeners := [each for each in task.run.listeners if each.subgraphs]:
        modes: Any = {mode for each in listeners for mode in each.modes}
        entries[keys.STREAM] = _Stream(partial(_pass_on, task, listeners), modes)
    if settings.hook:
        entries[keys.HOOK] = settings.hook
    if settings.durability == "exit":
        entries[keys.DURABILITY] = "exit"
    if settings.cache is not None:
        entries[keys.CACHE] = settings.cache
    return entries


def _history(task: Task) -> dict[str, Any]:
    """Say where a subgraph keeps its history, and whether it goes on from there."""
    saver, root = task.settings.shared_saver, task.root_run
    if saver is None:
        return {keys.SAVER: None}
    if not isinstance(root, StandInRun):
        return {keys.SAVER: CallSaver.below(task), keys.RESUMING: RESUMING}
    # The outermost graph is LangGraph's, so its way of branching holds.
    entries = {keys.SAVER: root.saver}
    entries[keys.REPLAY] = root.replay if task.settings.resumable else FreshStart(root.replay)
    if not task.at.resuming:
        return entries
    around = {**task.settings.parents, task.settings.namespace: task.checkpoint_id}
    return entries | {keys.RESUMING: True, "checkpoint_map": {**root.named, **around}}


class _Shared:
    """Programs copy their config, and the copy must lead to the same run."""

    __slots__ = ()

    def __deepcopy__(self, memo: object) -> Any:
        return self


class _Runtime(_Shared, Runtime[Any]):
    pass


class _Stream(_Shared, StreamProtocol):
    pass


def _runtime(task: Task) -> Any:
    given = {**vars(task.make_runtime()), "stream_writer": partial(_write_custom, task)}
    if given["store"] is None:  # As an lgkit subgraph does, an agent then keeps its own.
        given["store"] = getattr(child_of(task.settings.program, task.name), "store", None)
    return _Runtime(**{name: given[name] for name in _RUNTIME_FIELDS if name in given})


# Streams


def graph_path(metadata: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the namespace of the graph in which the LangGraph task with this metadata runs."""
    parts = metadata["langgraph_checkpoint_ns"].split("|")[:-1]
    path = metadata.get("langgraph_path", ())
    while len(path) == 4 and path[-1] is True:  # A `@task` adds a part, and stays in its graph.
        parts, path = parts[:-1], path[1]
    return tuple(parts)


def tool_output_variable() -> ContextVar[Any] | None:
    """Return the variable in which LangGraph's `ToolRuntime.emit_output_delta` finds its writer."""
    return getattr(sys.modules.get("langgraph.pregel._tools"), "_tool_call_writer", None)


@cache
def hearing_pushes(handler: type) -> type:
    """LangGraph's `push_message` calls `_emit` of each handler that is of its own class."""

    def emit(self: Any, place: Any, message: Any, **_: Any) -> None:
        self.hear_push(message, place[1])

    members = {"_emit": emit, "subgraphs": True, "parent_ns": None}
    return type(handler.__name__, (handler, StreamMessagesHandler), members)


def _write_custom(task: Task, chunk: Any) -> None:
    """LangGraph's subgraphs use their parent's writer, so it has to look where it is called."""
    if config := config_in_langgraph():
        listeners = [each for each in task.run.listeners if each.subgraphs]
        _pass_on(task, listeners, (graph_path(config["metadata"]), "custom", chunk))
    else:
        task.write_custom(chunk)


def _pass_on(task: Task, listeners: Sequence[Listener], chunk: Any) -> None:
    path, mode, data = chunk
    task.note_progress()
    questions: tuple[Any, ...] = ()
    if mode in ("values", "updates") and isinstance(data, dict) and INTERRUPT in data:
        questions = tuple(map(own_question, data[INTERRUPT]))
        data = {**data, INTERRUPT: questions}
        if mode == "values":
            del data[INTERRUPT]
    for listener in listeners:
        if mode in listener.modes:
            listener.send(path, mode, data, questions if mode == "values" else ())


# The state


def _read(task: Task, all_keys: Any, select: str | Sequence[str], fresh: bool = False) -> Any:
    """Return one key's value, or a dict of several. `fresh` counts in what `_write` was given.

    LangGraph's `ToolNode` takes `all_keys` from the `partial` of this.
    """
    values = task.values_with_pushed() if fresh else task.at.values
    if isinstance(select, str):
        return values.get(select)
    return {key: values[key] for key in select if key in values}


def _write(task: Task, writes: Sequence[tuple[str, Any]]) -> None:
    for key, value in writes:
        if key != keys.ANSWER_CHANNEL:  # The task has kept its answers already.
            task.push(key, value)


def _refuse_a_task(node: str, function: Any, *args: Any, **kwargs: Any) -> None:
    raise TypeError(
        f"Node {node!r} of an lgkit graph called {getattr(function, '__name__', function)}, which "
        "is a @task of LangGraph's. Import `task` from lgkit.func instead."
    )


# Questions and calls


def _answers_by_id(task: Task) -> Mapping[str, Any]:
    """A plain answer is among them too, since LangGraph would take a plain None for no answer."""
    answers, asker, _ = task.new_answers()
    # Below a graph without history, LangGraph asks under a new id each time.
    if answers is None or answers.open_question is None or not task.settings.resumable:
        return answers.by_id if answers else {}
    answer = answers.plain(asker, take=False)
    if answer is NO_ANSWER:
        return {}
    return _UsedOnReading({answers.open_question: answer}, partial(answers.plain, asker, take=True))


class _UsedOnReading(_Shared, dict[str, Any]):
    """Holds a plain answer, which must not go on to answer the next question as well."""

    def __init__(self, answer: Mapping[str, Any], use: Callable[[], Any]) -> None:
        super().__init__(answer)
        self._use = use

    def __getitem__(self, asked: str) -> Any:
        self._use()
        return self.pop(asked)


class _Scratchpad(_Shared, PregelScratchpad):
    """LangGraph's record of a task's questions and subgraph calls. The lgkit task keeps both."""

    __slots__ = ("_given", "_task")
    _task: Task
    _given: threading.local

    def __init__(self, task: Task) -> None:
        fields: dict[str, Any] = {
            "_task": task,
            "_given": threading.local(),
            "step": task.step,
            "stop": task.at.last_step,
            "call_counter": None,
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"<the questions and calls of node {self._task.name!r}>"

    def _scope(self) -> Scope:
        """Return the part of the task that is calling, if it has parts."""
        scope = running_task.get()
        return scope if isinstance(scope, Scope) and scope.task is self._task else self._task

    def subgraph_counter(self) -> Any:
        """Return what a subgraph appends to the task's namespace, or 0 for nothing."""
        likely = child_of(self._task.settings.program, self._task.name)
        return self._scope().next_call(likely) or 0

    def get_null_resume(self, consume: bool = False) -> Any:
        """Return the answer that names no question, for a question in a subgraph."""
        task = self._task
        answers, asker, among_calls = task.new_answers()
        if answers is None:
            return None
        # Other called tasks may be asking too, whose questions have not been shown.
        shown = among_calls and task.settings.resumable and answers.open_question
        if shown and not task.stopped_at_question(shown):
            return None
        answer = answers.plain(asker, take=consume)
        return None if answer is NO_ANSWER else answer

    def interrupt_counter(self) -> int:
        """LangGraph's `interrupt` calls this first, and then looks up that item of `resume`.

        Its own numbering cannot tell a node's parallel parts apart. So the question is asked here,
        in lgkit's way, and its arguments are to be found only in the caller's frame.
        """
        asked = sys._getframe(1).f_locals
        answer, _ = self._scope().answer(asked["value"], asked.get("response_schema"))
        self._given.answers = [answer]
        return 0

    @property
    def resume(self) -> list[Any]:  # type: ignore[override]
        return getattr(self._given, "answers", [])
