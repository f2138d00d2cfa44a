"""The debugger's way into a running graph, of either runtime and at any depth.

A *hook* is an object that a run consults: for the function that a node is to run now, and for
whether a subgraph may take its next step. lgkit's engine consults it itself. For LangGraph,
`lgkit._bridge.watching` does.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from lgkit._abandoning import Abandoned
from lgkit._engine.actions import Action, is_runnable
from lgkit._engine.drivers.aio import wait_for
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.hooks import Hook, TaskInfo
from lgkit._engine.observer import Observer
from lgkit._engine.task import Task
from lgkit._engine.writes import unknown_key_message
from lgkit.checkpoint._records import NOTHING
from lgkit.constants import INTERRUPT, START
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._backends.rerouting import Rerouting
from lgkit.debugger._backends.stored import nodes_in
from lgkit.debugger._capture.assignments import checker, updates, watched
from lgkit.debugger._capture.mistyped import mistyped_writes
from lgkit.debugger._capture.watcher import Arrival, StepWatcher, current_watcher
from lgkit.debugger._log import Address
from lgkit.debugger._reload import Code, Place
from lgkit.debugger._shape import Shape

address: ContextVar[Address] = ContextVar("lgkit_address", default=())
"""That of the task that the calling code runs in."""


class SwapHook(Hook):
    """Puts in new code, and otherwise only lets the run go on."""

    def __init__(self, code: Code, root: Shape, untracked: Mapping[str, Any] = NOTHING) -> None:
        self._code, self._root, self.untracked = code, root, untracked

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any:
        return self._code.resolve(*self._place_of(task), action, router=router)

    def _place_of(self, task: TaskInfo) -> tuple[Shape | None, Place]:
        breadcrumb = nodes_in(task.namespace)
        shape: Shape | None = self._root
        for node in breadcrumb:
            shape = shape and shape.subgraphs.get(node)
        return shape, (*breadcrumb, task.node)

    # What only a watched graph of LangGraph's calls. `watching.Watcher` describes each.

    @contextmanager
    def running(self, task: TaskInfo) -> Iterator[None]:
        yield

    def checking(
        self, task: TaskInfo, keys: Collection[str], state: Any, *, router: bool
    ) -> Callable[[Any], None]:
        return lambda result: None

    @contextmanager
    def storing(self) -> Iterator[None]:
        yield

    def stored_step(self, graph: Any, namespace: str, checkpoint_id: str) -> None:
        pass


class EditHook(SwapHook):
    """Serves an edit, which asks routers and runs no node."""

    def __init__(
        self,
        code: Code,
        root: Shape,
        untracked: Mapping[str, Any],
        rerouting: Rerouting | None,
        context: Any,
        *,
        amends: bool,
    ) -> None:
        super().__init__(code, root, untracked)
        self._rerouting, self.context, self.amends = rerouting, context, amends

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any:
        latest, rerouting = super().resolve(task, action, router=router), self._rerouting
        if rerouting is None or not router:
            return latest
        forms = Action(latest)
        only_async = forms.plain is None or getattr(latest, "func", True) is None
        function: Any = forms.coroutine if only_async else forms.plain

        @wraps(function, updated=())
        def route(state: Any, **injected: Any) -> Any:
            def ask(view: Any) -> Any:
                call = partial(function, view, **injected)
                return wait_for(call) if only_async else call()

            return rerouting.ask(task.node, ask, state)

        if is_runnable(latest):  # LangGraph does not know the annotation of `invoke`'s config.
            return lambda state, config: route(state, config=config)
        return route


class StepHook(SwapHook, Observer):
    """Serves a run whose nodes are called. It tells `watcher` what they do, and holds subgraphs.

    A run that is held from one step to the next keeps its hook, so `watch` gives it each step's.
    """

    watcher: StepWatcher

    def __init__(
        self,
        code: Code,
        root: Shape,
        untracked: Mapping[str, Any],
        reader: NativeReader,
        shape_of_call: Callable[[str, Any], Shape],
    ) -> None:
        """`shape_of_call` takes a namespace and the graph that was seen to run in it."""
        super().__init__(code, root, untracked)
        self._reader, self._shape_of_call = reader, shape_of_call

    def watch(self, watcher: StepWatcher, chats: Mapping[str, Any] = NOTHING) -> None:
        self.watcher, self.has_run_a_task, self.chats = watcher, False, chats
        self._addresses: dict[str, Address] = {}
        self._keys_of_calls: dict[Address, set[str]] = {}
        self._shapes_of_calls: dict[str, Shape] = {}

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any:
        self.watcher.check()
        shape, place = self._place_of(task)
        latest = self._code.resolve(shape, place, action, router=router)
        # An executor may send the function to another process. LangGraph's nodes have `checking`.
        if shape is None or shape.keys is None or getattr(shape.graph, "executor", True):
            return latest
        return watched(latest, shape.keys, partial(self._notice_assignment, task, router))

    def child_at_checkpoint(self, graph: Any, config: dict[str, Any]) -> None:
        at, caller = config["configurable"], address.get()
        shape = self._shape_of_call(at["checkpoint_ns"], graph)
        self._shapes_of_calls[at["checkpoint_ns"]] = shape
        self._keys_of_calls.setdefault(caller, set()).update(shape.reducers)
        self.watcher.arrive(Arrival(graph, at["checkpoint_ns"], at["checkpoint_id"], caller))

    def _enter(self, task: TaskInfo) -> Any:
        self.watcher.check()
        outer = address.get() if task.namespace else ()
        own = self._addresses[task.id] = (*outer, (task.node, task.id))
        token, self.has_run_a_task = address.set(own), True
        self.watcher.task_started(own)
        return token

    # What lgkit's engine tells

    def step_started(self, tasks: list[Task]) -> None:
        self.chats = NOTHING  # Its nodes may edit them, and then fail.
        if len(tasks) > 1:
            self.watcher.keep_with(partial(_store_finished, tasks))

    def around_task(self, task: Task, work: Flow[Any]) -> Flow[Any]:
        if task.name != START:
            task.context.run(self._enter, task.info)  # So that what it sets reaches the node.
        return work

    def task_retried(self, task: Task) -> None:
        if task.id in self._addresses:
            self.watcher.task_retried(self._addresses[task.id])

    def task_ended(self, task: Task) -> None:
        if task.id in self._addresses:
            if task.finished and not task.node.is_subgraph:
                self._notice_text(task.info, task.at.values, task.writes)
            # A copy, since a cancelled node may still be running on its thread, in the original.
            context = task.context.copy()
            context.run(self.watcher.task_ended, self._addresses[task.id], task.failure)

    def noticed(self, kind: str, task: Task, message: str) -> bool:
        self._notice(kind, task.info, message)
        return True

    def step_ended(self, tasks: list[Task], changed: Mapping[str, Any]) -> None:
        suspects = [task.info for task in tasks if task.name != START]
        run = tasks[0].run
        self._notice_edits(suspects, run.recorder.edits.proven())
        if not run.settings.caller and (checkpoint := run.recorder.checkpoint):
            # The recorder has just seen that each live value equals the frozen one.
            keys, live = run.settings.program.keys, run.at.values
            self.chats = {
                key: (frozen, live[key])
                for key, frozen in checkpoint.values.items()
                if key in live and keys[key].holds_messages and type(live[key]) is list
            }

    # What a watched graph of LangGraph's tells

    @contextmanager
    def running(self, task: TaskInfo) -> Iterator[None]:
        token, watcher, error = self._enter(task), self.watcher, None
        try:
            yield
        except BaseException as raised:
            error = raised
            raise
        finally:
            watcher.task_ended(address.get(), error)
            address.reset(token)

    def checking(
        self, task: TaskInfo, keys: Collection[str], state: Any, *, router: bool
    ) -> Callable[[Any], None]:
        check = checker(state, keys, partial(self._notice_assignment, task, router))

        def check_result(result: Any) -> None:
            check(result)
            known = (keys, self._keys_of_calls.get(address.get(), ()), (INTERRUPT,))
            writes = [] if router else list(updates(result))
            self._notice_text(task, state, writes)
            for key, _ in writes:
                if not any(key in each for each in known):
                    message = unknown_key_message(keys, f"Node {task.node!r}", key)
                    self._notice("undeclared-key", task, message)

        return check_result

    @contextmanager
    def storing(self) -> Iterator[None]:
        token = current_watcher.set(self.watcher)
        try:
            with suppress(Abandoned):
                yield
        finally:
            current_watcher.reset(token)

    def stored_step(self, graph: Any, namespace: str, checkpoint_id: str) -> None:
        self.watcher.check()
        shape = self._shape_of_call(namespace, graph)
        step = self._reader.step_before(namespace, checkpoint_id)
        ran = [TaskInfo(t.id, t.node, (), "") for t in step if t.id in self._addresses]
        if ran:
            self._notice_edits(ran, self._reader.edited_in_place(namespace, checkpoint_id, shape))

    # Findings

    def _notice_assignment(self, task: TaskInfo, router: bool, key: str) -> None:
        message = (
            f"The router of {task.node!r} assigned to {key!r}, and the change was lost. "
            "A router cannot change the state: have a node return the new value."
            if router
            else f"Node {task.node!r} assigned to {key!r} without returning it, so the "
            f"change was lost. Return {{{key!r}: ...}}."
        )
        self._notice("mutation", task, message)

    def _notice_text(self, task: TaskInfo, state: Any, writes: Iterable[tuple[Any, Any]]) -> None:
        shape = self._shapes_of_calls.get("|".join(task.namespace)) or self._place_of(task)[0]
        for message in mistyped_writes(shape, task.node, state, writes) if shape else ():
            self._notice("wrong-type", task, message)

    def _notice_edits(self, tasks: list[TaskInfo], keys: list[str]) -> None:
        suspects = {task.node: task for task in tasks}
        for key in keys:
            message = (
                f"Node {' or '.join(map(repr, suspects))} changed {key!r} in place, without "
                "returning the change. Build a new value and return it, so that reducers and "
                "history see it."
            )
            for task in suspects.values():
                self._notice("mutation", task, message)

    def _notice(self, kind: str, task: TaskInfo, message: str) -> None:
        place = self._addresses.get(task.id, ((task.node, task.id),))
        if not self.watcher.abandoned:
            self.watcher.log.notice(place, kind, message)


def _store_finished(tasks: list[Task]) -> None:
    """Store the results of a step's finished tasks, for a run that is still waiting for others."""
    if finished := [task for task in tasks if task.finished]:
        for wait in finished[0].run.recorder.commit_unfinished(finished, None):
            wait.call(*wait.args)
