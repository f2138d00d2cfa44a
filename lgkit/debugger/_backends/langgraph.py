"""A real LangGraph graph, driven through its public API. Imported only when one is debugged."""

import copy
import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.runnables.config import var_child_runnable_config
from langgraph import errors, types

from lgkit.constants import START
from lgkit.debugger._backends.base import Backend, wait_for
from lgkit.debugger._backends.langgraph_files import exported
from lgkit.debugger._backends.langgraph_reader import LangGraphReader
from lgkit.debugger._backends.langgraph_shape import LangGraphShape
from lgkit.debugger._backends.langgraph_untracked import starting_with, untracked_in
from lgkit.debugger._backends.rerouting import Rerouting, Writes
from lgkit.debugger._backends.stored import COPY_OF, marks_of
from lgkit.debugger._capture.watcher import StepWatcher, current_watcher
from lgkit.debugger._log import Address
from lgkit.debugger._tree import Attempt, Branch, TreeNode

_QUESTION_ID = re.compile("[0-9a-f]{32}")
_EDGE_WRITE = "branch:to:"
_SIGNALS = ("__error__", "__error_source_node__", "__interrupt__", "__resume__")


class LangGraphBackend(Backend):
    types, errors = types, errors
    can_reload = can_hold_subgraphs = keeps_notes = reopens_questions = False
    reader: LangGraphReader

    def _use(self, graph: Any) -> None:
        self.shape = shape = LangGraphShape(graph.copy({"checkpointer": self.reader.saver}))
        self.reader.graph = shape.graph
        self._async = shape.is_async()

    def _as_lgkit_saver(self) -> Any:
        return exported(self.reader, self.note_saver._read_notes(self.reader.thread_id))

    def is_question_id(self, key: Any) -> bool:
        return isinstance(key, str) and _QUESTION_ID.fullmatch(key) is not None

    def locate(self) -> Address:
        metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
        parts = metadata.get("langgraph_checkpoint_ns", "").split("|")
        named = [(node, task_id) for node, _, task_id in (p.partition(":") for p in parts) if node]
        if named and not named[0][1]:
            # A subgraph with `checkpointer=True` drops the id of the task that called it.
            running = (at[0] for at in list(current_watcher.get().running))
            named[0] = next((task for task in running if task[0] == named[0][0]), named[0])
        return tuple(task for task in named if task[1] or not task[0].isdecimal())

    def runs_inline(self, due: tuple[str, ...]) -> bool:
        if len(due) != 1 or due[0] in self.shape.subgraphs or self._async:
            return False
        return type(self.shape.wiring[due[0]].action).__name__ == "RunnableCallable"

    def step(
        self, watcher: StepWatcher, branch: Branch, base: str, answers: dict[str, Any]
    ) -> None:
        config = self.config(branch)
        limit = self.recursion_limit
        if limit and self.shape.counts_steps:
            # Each step is a run of its own, which would otherwise get the whole allowance.
            config["recursion_limit"] = max(limit - branch.tip.steps - 2, 1)
        input: Any = types.Command(resume=answers) if answers else None
        saver = self.reader.saver if self.reader.head("") == base else self._aimed_at(base)
        if not watcher.inline:
            saver = _guarded(saver, watcher)
        graph = (
            self.graph if saver is self.reader.saver else self.graph.copy({"checkpointer": saver})
        )
        entry = branch.tip
        while entry.kind == "edit" and entry.previous:
            entry = entry.previous
        # An answer starts a new run, for `invoke` too.
        carried = {} if answers else self.reader.untracked.get(entry.id, {})
        self._stream(watcher, starting_with(graph, carried), input, config, interrupt_after="*")
        self._keep_untracked(watcher, [carried, *watcher.results.values()])

    def enter(
        self, watcher: StepWatcher, branch: Branch, entry: TreeNode | None, input: Any
    ) -> None:
        super().enter(watcher, branch, entry, input)
        self._keep_untracked(watcher, [input])

    def _keep_untracked(self, watcher: StepWatcher, updates: list[Any]) -> None:
        if len(watcher.checkpoints) > 1 and (values := untracked_in(self.graph, updates)):
            made = watcher.checkpoints[-1]["config"]["configurable"]["checkpoint_id"]
            self.reader.untracked[made] = values

    def can_retry(self, attempt: Attempt) -> bool:
        """LangGraph would apply faulty writes again, and not ask a router that had raised."""
        notes = "".join(getattr(attempt.error, "__notes__", ()))
        if attempt.all_returned or "Before task with name" in notes:
            return False
        unfinished = {f"{t.node}:{t.id}" for t in attempt.tasks if t.id not in attempt.finished}
        places = [("", attempt.base)] + [
            (child.namespace, [*infos][-1])
            for child, infos in self.reader.recorded.items()
            if child.namespace.partition("|")[0] in unfinished
        ]
        stored = (self.reader.saver.get_tuple(self.reader.config(*place)) for place in places)
        return not any(_failed_after_writing(each.pending_writes) for each in stored if each)

    def _needs_loop(self) -> bool:
        return self._async

    def _stream(
        self, watcher: StepWatcher, graph: Any, input: Any, config: Any, **options: Any
    ) -> None:
        # Recording subgraphs moves even a lone node to a pool.
        options["subgraphs"] = not watcher.inline
        try:
            super()._stream(watcher, graph, input, config, **options)
        except (TypeError, NotImplementedError) as error:
            if watcher.loop or self._async or not _asks_for_async(error):
                raise
            self._async = True
            if watcher.checkpoints and "interrupt_after" in options:
                super()._stream(watcher, graph, input, config, **options)
            else:
                raise

    def _take(self, watcher: StepWatcher, chunk: Any) -> None:
        *namespace, mode, data = chunk
        if any(namespace):
            watcher.check()
            if mode == "checkpoints":
                self.reader.record_child(data)
            return
        watcher.take(mode, data)
        if mode == "tasks" and "result" in data:
            watcher.task_ended(((data["name"], data["id"]),), data["error"])
        elif mode == "tasks" and data["id"] not in _finished(watcher):
            watcher.task_started(((data["name"], data["id"]),))

    def copy(self, branch: Branch, namespace: str, entry: TreeNode) -> str:
        made = super().copy(branch, namespace, entry)
        # LangGraph leaves the config's metadata out of a copy, and the branch's name with it.
        saver, marks = self.reader.saver, marks_of(branch) | {COPY_OF: entry.id}
        found = saver.get_tuple(self.reader.config(namespace, made))
        under = found.parent_config or self.reader.config(namespace, "")
        saver.put(under, found.checkpoint, {**marks, **found.metadata}, {})
        return made

    def _aimed_at(self, base: str) -> Any:
        # Naming the checkpoint would be a replay, which runs the finished tasks again.
        saver, at = self.reader.saver, self.reader.config("", base)

        def aimed(asked: Mapping[str, Any]) -> Mapping[str, Any]:
            address = asked["configurable"]
            return asked if address.get("checkpoint_ns") or address.get("checkpoint_id") else at

        view = copy.copy(saver)
        view.get_tuple = lambda asked: saver.get_tuple(aimed(asked))
        view.aget_tuple = lambda asked: saver.aget_tuple(aimed(asked))
        return view

    def _update(
        self,
        config: Mapping[str, Any],
        edits: list[tuple[Any, str]],
        rerouting: Rerouting | None = None,
    ) -> str:
        graph = self.graph if rerouting is None else _rerouted(self.graph, rerouting)
        updates = [[types.StateUpdate(*edit) for edit in edits]]
        if self._async:
            made = wait_for(graph.abulk_update_state(config, updates))
        else:
            made = graph.bulk_update_state(config, updates)
        return str(made["configurable"]["checkpoint_id"])

    def _writes_of(self, namespace: str, step: TreeNode) -> list[tuple[str, Writes]]:
        stored = self.reader.saver.get_tuple(self.reader.config(namespace, step.base or ""))
        writes: dict[str, list[tuple[str, Any]]] = {}
        for task_id, key, value in stored.pending_writes:
            writes.setdefault(task_id, []).append((key, value))
        return [(task.node, writes.get(task.id, [])) for task in step.tasks]

    def _edit_and_route_again(
        self,
        branch: Branch,
        at: dict[str, Any],
        entry: TreeNode,
        update: Any,
        rerouting: Rerouting | None,
    ) -> str:
        wiring = self.shape.wiring
        gotos = self._gotos(entry.router)
        sources = [node for node in gotos if node in wiring] or [START]
        routed = [node for node in sources if wiring[node].routers]
        writer: str | None = (routed or sources)[0]
        if len(routed) > 1:
            # A router sees only its own node's write, so the edit has to be there already.
            marked = self.config(branch, at, **{COPY_OF: entry.id})
            edited = self._update(marked, [(update, routed[0])], rerouting)
            at, writer = self.reader.config("", edited), None
        edits = []
        for node in sources:
            values = update if node == writer else None
            goto = gotos.get(node)
            edits.append((types.Command(update=values, goto=goto) if goto else values, node))
        return self._update(self.config(branch, at), edits, rerouting)

    def _gotos(self, entry: TreeNode) -> dict[str, list[Any]]:
        """Return the nodes whose edges fired, each with the targets of its `Command(goto=...)`."""
        if entry.base is None:
            return {node: [] for node in entry.sources}
        nodes = {task.id: task.node for task in entry.tasks}
        writes = self.reader.saver.get_tuple(self.reader.config("", entry.base)).pending_writes
        handlers = self.graph.node_error_handler_map
        handled = {task_id for task_id, key, _ in writes if key == "__error_source_node__"}
        for task_id in handled & nodes.keys():
            nodes[task_id] = handlers.get(nodes[task_id], nodes[task_id])
        stand_in = next((nodes[task_id] for task_id in handled & nodes.keys()), None)
        gotos: dict[str, list[Any]] = {node: [] for node in nodes.values()}
        for task_id, key, value in writes:
            node = nodes.get(task_id, stand_in)
            if node is None or not (isinstance(value, types.Send) or key.startswith(_EDGE_WRITE)):
                continue
            target = value or key.removeprefix(_EDGE_WRITE)
            if self._is_goto(node, getattr(target, "node", target), sent=value is not None):
                gotos[node].append(target)
        return gotos

    def _is_goto(self, node: str, target: str, *, sent: bool) -> bool:
        """LangGraph stores edges, routes and gotos alike. What no edge explains was a goto."""
        builder = self.graph.builder
        if node not in builder.nodes or target not in builder.nodes:
            return False
        if not sent and (node, target) in builder.edges:
            return False
        declared = target in (builder.nodes[node].ends or ())
        return all(
            target not in router.ends.values() if router.ends else declared
            for router in builder.branches.get(node, {}).values()
        )


def _rerouted(graph: Any, rerouting: Rerouting) -> Any:
    """Return the same graph, but for routers that are asked through `rerouting`."""

    def asked_again(node: str, router: Any) -> Any:
        only_async = getattr(router.path, "func", None) is None and hasattr(router.path, "afunc")

        def route(state: Any, config: RunnableConfig) -> Any:
            def ask(view: Any) -> Any:
                if only_async:
                    return wait_for(router.path.ainvoke(view, config))
                return router.path.invoke(view, config)

            return rerouting.ask(node, ask, state)

        return router._replace(path=RunnableLambda(route))

    builder = copy.copy(graph.builder)
    builder.nodes, builder.branches = copy.copy(builder.nodes), copy.copy(builder.branches)
    for node, routers in graph.builder.branches.items():
        builder.branches[node] = {name: asked_again(node, each) for name, each in routers.items()}
    return builder.compile(graph.checkpointer, store=graph.store).with_config(graph.config)


def _guarded(saver: Any, watcher: StepWatcher) -> Any:
    """A node that outlives a kernel interrupt must not store its result under a later step."""

    def unless_abandoned(write: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(write)
        def guarded(*args: Any, **options: Any) -> Any:
            return None if watcher.abandoned else write(*args, **options)

        return guarded

    view = copy.copy(saver)
    # An async run needs no guard, as it is cancelled.
    view.put, view.put_writes = map(unless_abandoned, (saver.put, saver.put_writes))
    return view


def _failed_after_writing(writes: list[tuple[str, str, Any]]) -> bool:
    failed = {task_id for task_id, key, _ in writes if key == "__error__"}
    return any(task_id in failed and key not in _SIGNALS for task_id, key, _ in writes)


def _asks_for_async(error: Exception) -> bool:
    return any(words in str(error).lower() for words in ("synchronous", "sync invocation"))


def _finished(watcher: StepWatcher) -> set[str]:
    """LangGraph announces the start of a task even when it keeps the task's earlier result."""
    tasks = watcher.checkpoints[0]["tasks"] if watcher.checkpoints else ()
    return {task["id"] for task in tasks if "result" in task and not task.get("interrupts")}
