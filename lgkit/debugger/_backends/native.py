"""The backend for lgkit's own graphs.

It runs a graph through `stream` and `bulk_update_state`, as any program could. For what those
cannot do, it sets the engine's *hook*, an object that the engine consults as it runs: to swap a
node's function, to hear of each task, and to hold a subgraph between two of its steps.

This module and `native_reader` hold all that the debugger knows of the engine's insides.
"""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar, copy_context
from functools import cached_property, wraps
from typing import Any

from lgkit import errors, types
from lgkit._engine.actions import Action
from lgkit._engine.channels import EMPTY
from lgkit._engine.configs import DEFAULT_RECURSION_LIMIT
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.edit import LAST
from lgkit._engine.hooks import Hook, TaskInfo, active_hook
from lgkit._engine.interrupts import is_question_id
from lgkit._engine.observer import Observer
from lgkit._engine.schema import ROOT
from lgkit._engine.task import Task
from lgkit._engine.writes import own
from lgkit.checkpoint._records import NOTHING
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import START
from lgkit.debugger._backends.base import Backend, wait_for
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._backends.rerouting import Rerouting, Writes
from lgkit.debugger._capture.assignments import watched
from lgkit.debugger._capture.watcher import Arrival, StepWatcher, current_watcher
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._changes.paths import ABSENT
from lgkit.debugger._log import Address, Finding
from lgkit.debugger._reload import Code, Place
from lgkit.debugger._shape import Shape, Wiring
from lgkit.debugger._tree import Branch, TreeNode

_address: ContextVar[Address] = ContextVar("lgkit_address", default=())


class NativeShape(Shape):
    """The shape of a graph of lgkit's, read from its blueprint."""

    @cached_property
    def wiring(self) -> dict[str, Wiring]:
        blueprint = self.graph._blueprint
        targets: dict[str, list[str]] = {node: [] for node in (START, *blueprint.nodes)}
        routers: dict[str, list[Any]] = {node: [] for node in targets}
        for source, target in blueprint.edges:
            targets[source].append(target)
        for join in blueprint.joins:
            for source in join.sources:
                targets[source].append(str(join))
        for router in blueprint.routers:
            routers[router.source].append(router.action)
            targets[router.source].append(f"{router.path_map}{router.default}")
        actions = {name: spec.action for name, spec in blueprint.nodes.items()}
        return {
            node: Wiring(actions.get(node), tuple(routers[node]), tuple(sorted(found)))
            for node, found in targets.items()
        }

    @cached_property
    def reducers(self) -> dict[str, bool]:
        return {name: key.reducer is not None for name, key in self.graph._program.keys.items()}

    def reducer_of(self, key: str) -> Any:
        return self.graph._program.keys[key].reducer

    def holds_messages(self, key: str) -> bool:
        return bool(self.graph._program.keys[key].holds_messages)

    def after_step(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        channel = self.graph._program.channels.get(key)
        if channel is None:
            return super().after_step(key, value, writes)
        if not writes:
            return value if channel._lasts else ABSENT
        value = channel._after(EMPTY if value is ABSENT else copied(value), writes)
        return ABSENT if value is EMPTY else value

    @property
    def schema(self) -> Any:
        return self.graph._program.schemas.state.declared

    @property
    def input_keys(self) -> list[str]:
        return list(self.graph._program.schemas.input.stored)

    @property
    def input_aliases(self) -> list[str]:
        return [path[0] for _, path in self.graph._program.schemas.input.aliases]

    @property
    def counts_steps(self) -> bool:
        return any(key.managed for key in self.graph._blueprint.keys.values())

    @cached_property
    def findings(self) -> list[Finding]:
        return [Finding(each.kind, None, each.node, each.message) for each in self.graph.check()]


class _Swaps(Hook):
    def __init__(self, code: Code, root: Shape, untracked: Mapping[str, Any] = NOTHING) -> None:
        self._code, self._root, self.untracked = code, root, untracked

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any:
        return self._code.resolve(*self._place_of(task), action, router=router)

    def _place_of(self, task: TaskInfo) -> tuple[Shape | None, Place]:
        # A part such as "1" counts a second call by the same task.
        breadcrumb = [part.partition(":")[0] for part in task.namespace if not part.isdecimal()]
        shape: Shape | None = self._root
        for node in breadcrumb:
            shape = shape and shape.subgraphs.get(node)
        return shape, (*breadcrumb, task.node)


class _Edit(_Swaps):
    def __init__(
        self,
        code: Code,
        root: Shape,
        untracked: Mapping[str, Any],
        rerouting: Rerouting | None,
        *,
        amends: bool,
    ) -> None:
        super().__init__(code, root, untracked)
        self._rerouting, self.amends = rerouting, amends

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any:
        latest, rerouting = super().resolve(task, action, router=router), self._rerouting
        if rerouting is None or not router:
            return latest
        forms = Action(latest)
        function: Any = forms.plain or forms.coroutine

        @wraps(function, updated=())
        def route(state: Any, **injected: Any) -> Any:
            def ask(view: Any) -> Any:
                answer = function(view, **injected)
                return answer if forms.plain else wait_for(answer)

            return rerouting.ask(task.node, ask, state)

        return route


class _Watch(_Swaps, Observer):
    def __init__(
        self,
        code: Code,
        root: Shape,
        untracked: Mapping[str, Any],
        watcher: StepWatcher,
        steps_left: int | None,
    ) -> None:
        super().__init__(code, root, untracked)
        self.steps_left = steps_left
        self._flight = watcher
        self._addresses: dict[str, Address] = {}

    def resolve(self, task: TaskInfo, action: Any, *, router: bool) -> Any:
        shape, place = self._place_of(task)
        latest = self._code.resolve(shape, place, action, router=router)
        # An executor may send the function to another process.
        if shape is None or shape.keys is None or shape.graph.executor:
            return latest

        def report(key: str) -> None:
            message = (
                f"The router of {task.node!r} assigned to {key!r}, and the change was lost. "
                "A router cannot change the state: have a node return the new value."
                if router
                else f"Node {task.node!r} assigned to {key!r} without returning it, so the "
                f"change was lost. Return {{{key!r}: ...}}."
            )
            self._notice("mutation", task, message)

        return watched(latest, shape.keys, report)

    def around_task(self, task: Task, work: Flow[Any]) -> Flow[Any]:
        if task.name != START:
            task.context.run(self._enter, task.info)  # So that what it sets reaches the node.
        return work

    def _enter(self, task: TaskInfo) -> None:
        outer = _address.get() if task.namespace else ()
        address = self._addresses[task.id] = (*outer, (task.node, task.id))
        _address.set(address)
        self._flight.task_started(address)

    def task_ended(self, task: Task) -> None:
        if task.name != START:
            # A copy, since a cancelled node may still be running on its thread, in the original.
            context = task.context.copy()
            context.run(self._flight.task_ended, self._addresses[task.id], task.failure)

    def noticed(self, kind: str, task: Task, message: str) -> bool:
        self._notice(kind, task.info, message)
        return True

    def step_ended(self, tasks: list[Task], changed: Mapping[str, Any]) -> None:
        suspects = {task.name: task for task in tasks if task.name != START}
        for key in tasks[0].run.recorder.edited_keys:
            message = (
                f"Node {' or '.join(map(repr, suspects))} changed {key!r} in place, without "
                "returning the change. Build a new value and return it, so that reducers and "
                "history see it."
            )
            for task in suspects.values():
                self._notice("mutation", task.info, message)

    def _notice(self, kind: str, task: TaskInfo, message: str) -> None:
        address = self._addresses.get(task.id, ((task.node, task.id),))
        self._flight.log.notice(address, kind, message)

    def child_at_checkpoint(self, graph: Any, config: dict[str, Any]) -> None:
        at = config["configurable"]
        self._flight.arrive(
            Arrival(graph, at["checkpoint_ns"], at["checkpoint_id"], _address.get())
        )


class _Guarded(BaseCheckpointSaver):
    """A saver that refuses the writes of an abandoned step, and passes on all others.

    A node on another thread outlives a kernel interrupt. Without this, it would store its result
    when it ends, in the middle of whatever the user had gone on to do.
    """

    def __init__(self, saver: BaseCheckpointSaver) -> None:
        self._saver = saver
        vars(self)["_blocking"] = saver._blocking

    def _open(self, thread_id: str) -> Thread:
        return self._saver._open(thread_id)

    def _commit(self, thread: Thread, entry: Any, version: int | None) -> None:
        if watcher := current_watcher.get(None):
            watcher.check()
        self._saver._commit(thread, entry, version)

    def list_threads(self) -> list[str]:
        return self._saver.list_threads()

    def delete_thread(self, thread_id: str) -> None:
        self._saver.delete_thread(thread_id)


class NativeBackend(Backend):
    """Runs and edits a thread in one of lgkit's savers. Without a graph, it only reads."""

    types, errors = types, errors
    can_reload = can_hold_subgraphs = keeps_notes = reopens_questions = True
    reader: NativeReader

    def _use(self, graph: Any) -> None:
        if self._made_by_langgraph:
            raise TypeError(
                "To run a saved LangGraph history, open it with lgkit.load(path, graph)."
            )
        self.shape = NativeShape(graph.copy({"checkpointer": _Guarded(self.reader.saver)}))
        self.reader.order_keys(list(self.shape.reducers))

    def _as_lgkit_saver(self) -> Any:
        return self.reader.saver

    def thread_ids(self) -> list[str]:
        return list(self.reader.saver.list_threads())

    def is_question_id(self, key: Any) -> bool:
        return is_question_id(key)

    def locate(self) -> Address:
        return _address.get()

    def runs_inline(self, due: tuple[str, ...]) -> bool:
        """Always, since the engine itself stops waiting for its threads when it is interrupted."""
        return True

    def enter(
        self, watcher: StepWatcher, branch: Branch, entry: TreeNode | None, input: Any
    ) -> None:
        active_hook.set(_Swaps(self.code, self.shape))
        super().enter(watcher, branch, entry, input)
        self._keep_untracked(watcher)

    def step(
        self, watcher: StepWatcher, branch: Branch, base: str, answers: dict[str, Any]
    ) -> None:
        left = (self.recursion_limit or DEFAULT_RECURSION_LIMIT) - branch.tip.steps - 1
        config = self.config(branch, self.reader.config("", base))
        # An input of None would run every task at that checkpoint again. A resume, even with no
        # answers, runs only those that have not finished.
        command: types.Command[Any] = types.Command(resume=answers)
        # An answer starts a new run, for `invoke` too.
        held = {} if answers else self._untracked_at(branch.tip.id)
        active_hook.set(_Watch(self.code, self.shape, held, watcher, max(left, 0)))
        self._stream(watcher, self.graph, command, config, interrupt_after="*")
        self._keep_untracked(watcher)

    @cached_property
    def _untracked(self) -> dict[str, dict[str, Any]]:
        """What the run held at each checkpoint, and the checkpoint does not."""
        return {}

    def _untracked_at(self, checkpoint_id: str) -> dict[str, Any]:
        """Return the `UntrackedValue`s that a single run would have at a root checkpoint."""
        held = self._untracked.get(checkpoint_id, {})
        keys = self.graph._program.untracked
        return {key: own(value) for key, value in held.items() if key in keys}

    def _keep_untracked(self, watcher: StepWatcher) -> None:
        program = self.graph._program
        if program.untracked and len(watcher.checkpoints) > 1:
            made = watcher.checkpoints[-1]
            values = {ROOT: made["values"]} if program.is_root else made["values"]
            self._untracked[made["config"]["configurable"]["checkpoint_id"]] = {
                key: values[key] for key in program.untracked if key in values
            }

    def _update(
        self,
        config: Mapping[str, Any],
        edits: list[tuple[Any, str]],
        rerouting: Rerouting | None = None,
        *,
        amends: bool = False,
    ) -> str:
        context, updates = copy_context(), [[types.StateUpdate(*edit) for edit in edits]]
        at = config["configurable"]
        held = {} if at.get("checkpoint_ns") else self._untracked_at(at["checkpoint_id"])
        context.run(active_hook.set, _Edit(self.code, self.shape, held, rerouting, amends=amends))
        made = context.run(self.graph.bulk_update_state, config, updates)["configurable"]
        if not made["checkpoint_ns"] and (keys := self.graph._program.untracked):
            given = [update.items() for update, _ in edits if isinstance(update, Mapping)]
            written = {key: value for pairs in given for key, value in pairs if key in keys}
            self._untracked[made["checkpoint_id"]] = held | written
        return str(made["checkpoint_id"])

    def _edit_and_route_again(
        self,
        branch: Branch,
        at: dict[str, Any],
        entry: TreeNode,
        update: Any,
        rerouting: Rerouting | None,
    ) -> str:
        edits = [(update, entry.router.as_node or LAST)]
        return self._update(self.config(branch, at), edits, rerouting, amends=True)

    def _writes_of(self, namespace: str, step: TreeNode) -> list[tuple[str, Writes]]:
        return self.reader.writes_by_task(namespace, step.base or "")
