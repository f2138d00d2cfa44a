"""Work out which of LangGraph's tasks an id stands for, without the graph.

A task's id is a hash of its checkpoint's id, the namespace, the step and the node's name, and then
either the position of its `Send` or all the channels that can trigger the node. A checkpoint tells
all of these, except for the channel of a join at which no node has arrived yet.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from langgraph.pregel._algo import _uuid5_str, _xxhash_str, task_path_str
from langgraph.types import Interrupt

from lgkit._bridge import channels

_PULL, _PUSH = "__pregel_pull", "__pregel_push"
_HANDLER = "node_error_handler"
_RESULT_OF_CALL = "__return__"

Writes = list[tuple[str, Any]]


class _Task(NamedTuple):
    id: str
    path: str
    namespace: str
    """That of the task itself, from which its questions' ids are derived."""


class Step:
    """The tasks that may have started from one of LangGraph's checkpoints."""

    def __init__(self, checkpoint: Mapping[str, Any], step: int, hints: Collection[str]) -> None:
        """`hints` are the names of nodes and channels that other checkpoints of the graph have."""
        self._hash = _xxhash_str if checkpoint["v"] > 1 else _uuid5_str
        self._step = str(step + 1)
        self._due = channels.due_nodes(checkpoint)
        sends = checkpoint["channel_values"].get(channels.SENDS) or ()
        self._guesses: list[tuple[str, tuple[Any, ...], tuple[str, ...]]] = [
            (send.node, (_PUSH, position, False), (_PUSH, str(position)))
            for position, send in enumerate(sends)
        ]
        for node in self._due:
            for triggers in _triggers(node, checkpoint["channel_versions"], hints):
                self._guesses.append((node, (_PULL, node), (_PULL, *triggers)))
        if channels.INPUT in self._due:  # An entrypoint takes the input under its own name.
            for name in hints:
                self._guesses.append((name, (_PULL, name), (_PULL, channels.INPUT)))

    def paths(self, id: str, namespace: str, writes: Mapping[str, Writes]) -> dict[str, str]:
        """Return the path of each task in `writes`, which are in the order of their saver."""
        known = {task.id: task.path for task in self._tasks(id, namespace)}
        paths = {task_id: known[task_id] for task_id in writes if task_id in known}
        unknown = [
            task_id
            for task_id, written in writes.items()
            if task_id not in known and _may_be_of_a_node(task_id, id, written)
        ]
        due = [task_path_str((_PULL, node)) for node in self._due if node != channels.INPUT]
        unclaimed = [path for path in due if path not in paths.values()]
        if len(unknown) == len(unclaimed) == 1:
            paths[unknown[0]] = unclaimed[0]
        before = ""
        for position, (task_id, written) in enumerate(writes.items()):
            if task_id in paths:
                before = paths[task_id]
            elif task_id.strip("0-") and any(channels.is_state(key) for key, _ in written):
                # A `DeltaChannel` replays writes in order of path, so these keep their place.
                paths[task_id] = f"{before}, {position:010}"
        return paths

    def renaming(self, old: tuple[str, str], new: tuple[str, str]) -> dict[str, str]:
        """Map the ids of tasks and questions from one (checkpoint id, namespace) to another."""
        found = {}
        for one, other in zip(self._tasks(*old), self._tasks(*new), strict=True):
            found[one.id] = other.id
            found[_question_id(one)] = _question_id(other)
        return found

    def _tasks(self, id: str, namespace: str) -> Iterator[_Task]:
        seed = bytes.fromhex(id.replace("-", ""))

        def task(node: str, path: tuple[Any, ...], parts: Sequence[str]) -> _Task:
            place = f"{namespace}|{node}" if namespace else node
            task_id = self._hash(seed, place, self._step, node, *parts)
            return _Task(task_id, task_path_str(path), f"{place}:{task_id}")

        for node, path, parts in self._guesses:
            yield (own := task(node, path, parts))
            handler = f"__error_handler__{node}"
            yield task(handler, (*path, _HANDLER, False), (_PUSH, _HANDLER, own.id))


def hints_in(checkpoint: Mapping[str, Any]) -> list[str]:
    """Return the names of the nodes that have run by a checkpoint, and those of its joins."""
    return [*checkpoint["versions_seen"], *_joins(checkpoint["channel_versions"])]


def _joins(names: Collection[str], node: str | None = None) -> list[str]:
    end = "" if node is None else f":{node}"
    return [name for name in names if name.startswith("join:") and name.endswith(end)]


def _triggers(node: str, own: Collection[str], hints: Collection[str]) -> list[list[str]]:
    """Return guesses at all the channels that trigger a node. The graph may have been changed."""
    if node == channels.INPUT:
        return [[node]]
    few = sorted([f"branch:to:{node}", *_joins(own, node)])
    many = sorted({*few, *_joins(hints, node)})
    return [few] if few == many else [few, many]


def _may_be_of_a_node(task_id: str, checkpoint_id: str, writes: Writes) -> bool:
    """Rule out a `Command`, an edit, a called task, and what `durability="exit"` has gathered."""
    edits = (channels.INPUT, "__input__", channels.INTERRUPT)
    return not (
        task_id.startswith(("0000", "-000", "ffffffff"))
        or task_id in (str(uuid5(UUID(checkpoint_id), name)) for name in edits)
        or any(key == _RESULT_OF_CALL for key, _ in writes)
    )


def _question_id(task: _Task) -> str:
    return Interrupt.from_ns(None, task.namespace).id
