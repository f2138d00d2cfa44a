"""Read a thread in a LangGraph saver."""

from collections.abc import Iterable
from typing import Any

from langgraph.graph.message import REMOVE_ALL_MESSAGES

from lgkit.debugger._backends.stored import CheckpointInfo, Child, ThreadReader
from lgkit.debugger._changes.paths import WHOLE
from lgkit.debugger._tree import Question, TaskRef

_NOT_STATE = ("branch:", "join:", "start:", "__")


class LangGraphReader(ThreadReader):
    graph: Any
    remove_all_id = REMOVE_ALL_MESSAGES

    def __init__(self, saver: Any, thread_id: str) -> None:
        self.saver, self.thread_id = saver, thread_id
        self.recorded: dict[Child, dict[str, CheckpointInfo]] = {}
        self.untracked: dict[str, dict[str, Any]] = {}
        """What the run held at each checkpoint, and the checkpoint does not."""

    def record_child(self, chunk: dict[str, Any]) -> None:
        """Keep a subgraph's checkpoint. LangGraph can list only those of subgraphs it can find."""
        address, metadata = chunk["config"]["configurable"], chunk["metadata"]
        namespace = address["checkpoint_ns"]
        if child := _call_of(namespace, metadata):
            tasks = tuple(TaskRef(task["id"], task["name"]) for task in chunk["tasks"])
            info = CheckpointInfo(
                address["checkpoint_id"], _id_of(chunk["parent_config"]), metadata, tasks
            )
            self.recorded.setdefault(child, {})[info.id] = info

    def checkpoints(self, child: Child | None = None) -> list[CheckpointInfo]:
        if child in self.recorded:
            return list(self.recorded[child].values())
        namespace = child.namespace if child else ""
        infos = map(_info_of, self.graph.get_state_history(self._head_config(namespace)))
        return [f for f in infos if _call_of(namespace, f.metadata) == child][::-1]

    def checkpoint(self, namespace: str, checkpoint_id: str) -> CheckpointInfo:
        return _info_of(self.graph.get_state(self.config(namespace, checkpoint_id)))

    def _head_config(self, namespace: str) -> dict[str, Any]:
        return {"configurable": {"thread_id": self.thread_id, "checkpoint_ns": namespace}}

    def head(self, namespace: str) -> str | None:
        found = self.saver.get_tuple(self._head_config(namespace))
        return _id_of(found and found.config)

    def values(self, namespace: str, checkpoint_id: str) -> Any:
        config = self.config(namespace, checkpoint_id)
        try:
            return self.graph.get_state(config).values
        except ValueError:
            if not namespace:
                raise
        stored = self.saver.get_tuple(config).checkpoint["channel_values"]
        return stored.get(WHOLE, _state_in(stored.items()))

    def shared_values(self, namespace: str, checkpoint_id: str) -> Any:
        return self.values(namespace, checkpoint_id)

    def writes(self, namespace: str, checkpoint_id: str) -> list[tuple[str, Any]]:
        for infos in self.recorded.values():
            if checkpoint_id in infos:
                writes = self.saver.get_tuple(self.config(namespace, checkpoint_id)).pending_writes
                return [
                    (node, _state_in(write[1:] for write in writes if write[0] == task_id))
                    for task_id, node in infos[checkpoint_id].tasks
                ]
        tasks = self.graph.get_state(self.config(namespace, checkpoint_id)).tasks
        in_order = sorted(tasks, key=lambda task: task.path[:2])
        single = isinstance(self.graph.stream_channels_asis, str)
        return [(t.name, {WHOLE: t.result} if single else t.result or {}) for t in in_order]

    def children(self, namespace: str, checkpoint_id: str) -> list[Child]:
        recorded = [child for child in list(self.recorded) if child.caller == checkpoint_id]
        if recorded or any(checkpoint_id in infos for infos in list(self.recorded.values())):
            return recorded
        tasks = self.graph.get_state(self.config(namespace, checkpoint_id)).tasks
        return [
            Child(task.name, task.state["configurable"]["checkpoint_ns"], checkpoint_id)
            for task in tasks
            if task.state
        ]


def _id_of(config: Any) -> str | None:
    return config["configurable"]["checkpoint_id"] if config else None


def is_state(channel: str) -> bool:
    return channel == WHOLE or not channel.startswith(_NOT_STATE)


def _state_in(channels: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in channels if is_state(key)}


def _call_of(namespace: str, metadata: Any) -> Child | None:
    parents = metadata.get("parents")
    if not (namespace and parents):
        return None
    parent = max(parents, key=len)
    node = namespace.removeprefix(parent).lstrip("|").partition("|")[0].partition(":")[0]
    return Child(node, namespace, parents[parent])


def _info_of(snapshot: Any) -> CheckpointInfo:
    tasks = snapshot.tasks
    open_tasks = [(position, t) for position, t in enumerate(tasks) if t.result is None]
    asked = [Question(position, each) for position, t in enumerate(tasks) for each in t.interrupts]
    waiting = {position for position, t in enumerate(tasks) if not t.result and t.interrupts}
    return CheckpointInfo(
        snapshot.config["configurable"]["checkpoint_id"],
        _id_of(snapshot.parent_config),
        snapshot.metadata,
        tuple(TaskRef(task.id, task.name) for task in tasks),
        frozenset(t.id for n, t in enumerate(tasks) if t.result is not None and n not in waiting),
        tuple((TaskRef(t.id, t.name), str(t.error)) for _, t in open_tasks if t.error),
        tuple(question for question in asked if question.position in waiting),
        tuple(asked),
    )
