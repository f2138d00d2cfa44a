"""Present a LangGraph task to lgkit's code as one of its own.

lgkit's `interrupt` and `get_*` helpers need only a `NodeOfLangGraph`. An lgkit graph that is called
as a subgraph needs a whole parent task, and gets a `StandIn`. Both are made from the config of the
LangGraph node.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from langgraph import types

from lgkit._bridge import keys
from lgkit._bridge.calls import outlasts
from lgkit._bridge.checkpoints import depth_of, encloses
from lgkit._bridge.guest import own_saver
from lgkit._engine.drivers.requests import Block, Flow
from lgkit._engine.history import branches
from lgkit._engine.history.record import NULL_RECORDER, AnyRecorder, Recorder
from lgkit._engine.interrupts import NO_ANSWER, Answers
from lgkit._engine.listener import Listener, hearing_only_calls
from lgkit._engine.position import Position
from lgkit._engine.program import Blueprint, Executable, Program, Schemas
from lgkit._engine.schema import Schema
from lgkit._engine.settings import Caller, Options, Settings
from lgkit._engine.task import RunView, Task
from lgkit._langgraph import LGKIT_TASK
from lgkit.checkpoint._records import Agenda, Checkpoint, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.constants import INTERRUPT, START
from lgkit.types import Command, Interrupt


class NodeOfLangGraph:
    """The running node, for code inside it."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.task = self

    @property
    def runtime(self) -> Any:
        return self.config["configurable"][keys.RUNTIME]

    def ask(self, value: Any, response_schema: Any) -> Any:
        options = {} if response_schema is None else {"response_schema": response_schema}
        return types.interrupt(value, **options)

    def push_message(self, message: Any, key: str | None) -> None:
        from langgraph.graph.message import push_message  # This module may be loaded before it.

        push_message(message, state_key=key)

    def state(self) -> Any:
        return _state(self.config["configurable"])


def _state(entries: Mapping[str, Any]) -> Any:
    return (entries.get(keys.READ_STATE) or (lambda: _values(entries)))()


def _values(entries: Mapping[str, Any]) -> dict[str, Any]:
    read = entries[keys.READ]
    return dict(read([key for key in read.args[1] if ":" not in key and key[:2] != "__"], False))


def without_streams(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config for a run with a thread of its own.

    Such a run has no namespace, so a stream without `subgraphs=True` would take it for its graph.
    """
    manager = config.get("callbacks")
    if not hasattr(manager, "remove_handler"):
        return dict(config)
    manager = manager.copy()  # type: ignore[union-attr]
    for handler in [*manager.handlers, *manager.inheritable_handlers]:
        is_stream = type(handler).__module__.startswith("langgraph.pregel.")
        if is_stream and not getattr(handler, "subgraphs", True):
            manager.remove_handler(handler)
    return {**config, "callbacks": manager}


class StandIn(Task):
    """The task that called an lgkit graph.

    If there is an lgkit task further up, that one files the call, as it does its own.
    """

    def __init__(self, entries: Mapping[str, Any]) -> None:
        """`entries` is the `configurable` of the LangGraph node."""
        run = StandInRun(entries)
        super().__init__(run, run.settings.program.nodes[START], START)
        self._entries, self._above = entries, run.parent
        self.id, self.namespace = entries[keys.TASK_ID], entries["checkpoint_ns"]
        self.name = self.namespace.rpartition("|")[2].partition(":")[0]
        self.checkpoint_id = _checkpoint_id(entries, run.settings.namespace)
        if self._above:
            self.earlier = self._above.earlier

    def call_subgraph(self, graph: Executable) -> Caller:
        number = self._entries[keys.SCRATCHPAD].subgraph_counter()
        call_path = f"{self.namespace}|{number}" if number else self.namespace
        if self._above and graph.checkpointer is not True:
            self._take_over(self._above, call_path)
        return Caller(self.settings, self.namespace, self.checkpoint_id, call_path)

    def _take_over(self, above: Task, call_path: str) -> None:
        """A graph that remembers goes on from a pause under an earlier task, as do its calls."""
        recorder, known = self.run.recorder, self.earlier.children
        head = isinstance(recorder, Recorder) and recorder.thread.heads.get(call_path)
        if head and outlasts(above.namespace, call_path):
            self.earlier = self.earlier._replace(children={call_path: head.id, **known})

    def add_child(self, child: RunView) -> None:
        if self._above:
            self._above.add_child(child)

    def keys_and_values(self) -> tuple[Any, Mapping[str, Any]]:
        return self._entries[keys.READ].args[1].keys(), _values(self._entries)

    def note_progress(self) -> None:
        super().note_progress()
        if heartbeat := getattr(self._entries[keys.RUNTIME], "heartbeat", None):
            heartbeat()

    def _keeper(self) -> Task:
        return self._above._keeper() if self._above else self

    def remembered(self, thread: Thread, namespace: str) -> tuple[Checkpoint | None, bool]:
        if self._above:
            return self._above.remembered(thread, namespace)
        if self.settings.hook:  # The debugger runs any branch, and tells LangGraph of no replay.
            tip = thread.checkpoints[_checkpoint_id(self._entries, "")]
            last = branches.remembered(thread, namespace, tip)
            return last, not branches.paused_before_edit(thread, last, tip)
        replay = self._entries.get(keys.REPLAY)
        if not (replay and replay._is_first_visit(namespace)):
            return thread.heads.get(namespace), False
        found, before = thread.newest_first(namespace), replay.checkpoint_id  # Ids sort by time.
        return next((c for c in found if c.origin.parents.get("", "") < before), None), True

    def redirect(self, recorder: Recorder) -> Flow[bool]:
        """Go on where a subgraph of LangGraph's would, if that is not where the call left off.

        That is the checkpoint that the run's config names, or else, for a subgraph that remembers,
        its latest pause.
        """
        if self._above:
            return (yield from super().redirect(recorder))
        if self.settings.hook:  # The debugger chooses the branch itself.
            return False
        thread, namespace, caller = (
            recorder.thread,
            recorder.origin.namespace,
            recorder.origin.caller,
        )
        assert caller
        named = self._entries["checkpoint_map"].get(namespace)
        replays = self._entries.get(keys.REPLAY) is not None
        yield Block(thread.fetch, (namespace, named))
        found, left_off = thread.find(namespace, named), thread.by_caller.get(caller)
        if found is None or not (named or (left_off and ":" not in namespace)):
            return False
        if named and replays:
            recorder.stand_at((yield from recorder.commit_copy(found, recorder.origin, None)))
            return True
        if found is left_off or replays or not found.agenda.tasks():
            return False
        recorder.stand_at(found)
        yield from branches.reopen(recorder)
        return True

    def addressed(self, commands: Sequence[Command[Any]]) -> list[Command[Any]]:
        """LangGraph takes one command from a subgraph, so several are made into one."""
        if len(commands) == 1:
            return super().addressed(commands)
        update = [pair for each in commands for pair in each._update_as_tuples()]  # type: ignore[attr-defined]
        gotos = [
            each.goto if isinstance(each.goto, list | tuple) else [each.goto] for each in commands
        ]
        goto = [target for targets in gotos for target in targets]
        return [Command(graph=self.namespace, update=update, goto=goto)]


class StandInRun:
    """The run of a `StandIn`: what a subgraph inherits from the LangGraph graph that calls it.

    Attributes:
        parent: The nearest lgkit task above, if there is one.
        saver: The saver as the LangGraph graph has it.
        replay: LangGraph's note that the run started from an old checkpoint, or None.
        named: The checkpoints that the run's config names, by namespace, and those around the task.
    """

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.parent: Task | None = entries.get(LGKIT_TASK)
        self.replay, self.saver = entries.get(keys.REPLAY), entries.get(keys.SAVER)
        self.named: Mapping[str, str] = entries["checkpoint_map"]
        self.settings = _settings(entries, self.parent)
        answers, resuming = _Answers(entries), entries.get(keys.RESUMING, False)
        if self.parent and not isinstance(resuming, bool):
            resuming = self.parent.at.resuming
        self.at = Position({}, Agenda(), 0, 0, resuming=resuming, answers=answers)
        self.recorder: AnyRecorder = self.parent.run.recorder if self.parent else NULL_RECORDER
        self.reducers: Any = {}
        self.listeners = hearing_only_calls(self.parent.run.listeners) if self.parent else []
        if stream := entries.get(keys.STREAM):
            self.listeners.append(_StreamOfLangGraph(stream, hears_pushes=self.parent is None))

    def emit(self, mode: str, chunk: Any) -> None:
        raise AssertionError("No node runs in a stand-in.")

    def is_abandoned(self) -> bool:
        return self.parent is not None and self.parent.run.is_abandoned()


def _checkpoint_id(entries: Mapping[str, Any], namespace: str) -> str:
    """Return where a graph above stands. LangGraph may know that checkpoint by another id."""
    shown = entries["checkpoint_map"][namespace]
    return str(getattr(entries.get(keys.SAVER), "_stored_id", str)(shown))


def _settings(entries: Mapping[str, Any], above: Task | None) -> Settings:
    task_path, runtime = entries["checkpoint_ns"], entries[keys.RUNTIME]
    # A config that names a place inside a subgraph also lists graphs that are not above this task.
    enclosing = (each for each in entries["checkpoint_map"] if encloses(each, task_path))
    *outer, namespace = sorted(enclosing, key=depth_of)
    saver = above.settings.shared_saver if above else own_saver(entries.get(keys.SAVER))
    settings = replace(
        above.settings if above else _blank(),
        graph=_blank().graph,
        program=_blank().program,
        output_keys=(),
        namespace=namespace,
        shared_saver=saver,
        resumable=above.settings.resumable if above else saver is not None,
        durability="exit" if entries.get(keys.DURABILITY) == "exit" else "sync",
        store=runtime.store,
        cache=entries.get(keys.CACHE),
        context=runtime.context,
        control=getattr(runtime, "control", None),
        hook=entries.get(keys.HOOK),
    )
    vars(settings)["parents"] = {each: _checkpoint_id(entries, each) for each in outer}
    return settings


@cache
def _blank() -> Settings:
    """Return the settings of a graph with no nodes."""
    graph, schema = Executable(), Schema(dict)
    program = Program(Blueprint(dict(schema.keys)), Schemas(schema, schema, schema), None)
    vars(graph).update(dict.fromkeys(("checkpointer", "store", "cache", "executor")))
    graph._program, graph.interrupt_before_nodes, graph.interrupt_after_nodes = program, (), ()
    return replace(Settings.of(graph, {"configurable": {}}, Options()), hook=None)


class _Answers(Answers):
    """The answers that LangGraph's `Command(resume=...)` brought."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.by_id = entries.get(keys.ANSWERS) or {}
        self._plain_answer = entries[keys.SCRATCHPAD].get_null_resume

    def plain(self, asker: TaskKey, *, take: bool) -> Any:
        answer = self._plain_answer(take)
        return NO_ANSWER if answer is None else answer


class _StreamOfLangGraph(Listener):
    """Passes chunks on to the LangGraph graph that streams with `subgraphs=True`.

    That graph hears models, tools and returned messages by itself, through LangChain's callbacks.
    """

    def __init__(self, stream: Any, *, hears_pushes: bool) -> None:
        modes = {*stream.modes} if hears_pushes else {*stream.modes} - {"messages", "tools"}
        super().__init__((), (), subgraphs=True, version="v1", is_read=False)
        self._stream, self.modes, self.hears_calls = stream, frozenset(modes), False

    def send(
        self, path: tuple[str, ...], mode: str, data: Any, interrupts: Sequence[Interrupt] = ()
    ) -> None:
        if interrupts:
            data = {**(data if isinstance(data, dict) else {}), INTERRUPT: tuple(interrupts)}
        self._stream((path, mode, data))
