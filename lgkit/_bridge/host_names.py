"""What a host must call the tasks, questions and namespaces at and below a copy.

LangGraph is shown some copies under the id of their original (see `calls.py`), so that their tasks
keep their ids. A host cannot do that. There a copy has its own id, from which LangGraph derives
other ids for its tasks and questions, and from those other namespaces for its subgraphs, and so on
downwards. So these names are translated on the way to the host, and back on the way from it.
"""

import copy
import re
from collections.abc import Iterable, Mapping
from typing import Any

from lgkit._bridge import channels
from lgkit._bridge.task_ids import Writes
from lgkit.checkpoint._records import Checkpoint

MARK = "lgkit_record"
"""The key of a host's metadata for what else a record needs: `id`, `shown`, `caller`, `filler`.

A *filler* repeats a checkpoint in a translated namespace, because one there has it as an ancestor.
"""

_TASK_ID = re.compile(r"(?<=:)[0-9a-f-]{36}")


class HostNames:
    """The translations of one thread. Nearly all checkpoints need none."""

    def __init__(self) -> None:
        self._ids: dict[str, dict[str, str]] = {}
        """By checkpoint: the host's id for each of its tasks and their questions."""
        self._asked_below: dict[str, dict[str, str]] = {}
        """By checkpoint: the same for the subgraphs that it called, whose questions it repeats."""

    def learn(self, record: Checkpoint, ids: dict[str, str]) -> None:
        self._ids[record.id] = ids
        for above in record.origin.parents.values():
            self._asked_below.setdefault(above, {}).update(ids)

    def of_tasks(self, checkpoint_id: str) -> dict[str, str]:
        return self._asked_below.get(checkpoint_id, {}) | self._ids.get(checkpoint_id, {})

    def of_callers(self, parents: Mapping[str, str]) -> dict[str, str]:
        """Return the translation for the namespace of a checkpoint with these `parents`."""
        return {
            own: theirs for id in parents.values() for own, theirs in self._ids.get(id, {}).items()
        }

    def namespace_of(self, record: Checkpoint) -> str:
        return renamed(record.origin.namespace, self.of_callers(record.origin.parents))


def inverse(ids: Mapping[str, str]) -> dict[str, str]:
    return {theirs: own for own, theirs in ids.items()}


def renamed(namespace: str, ids: Mapping[str, str]) -> str:
    return _TASK_ID.sub(lambda found: ids.get(found[0], found[0]), namespace) if ids else namespace


def renamed_metadata(metadata: Mapping[str, Any], ids: Mapping[str, str]) -> dict[str, Any]:
    if not (ids and metadata.get("parents")):
        return dict(metadata)
    return {**metadata, "parents": {renamed(ns, ids): id for ns, id in metadata["parents"].items()}}


def renamed_writes(writes: Writes, ids: Mapping[str, str]) -> Writes:
    return [
        (key, _renamed_questions(value, ids) if ids and key == channels.INTERRUPT else value)
        for key, value in writes
    ]


def _renamed_questions(questions: Iterable[Any], ids: Mapping[str, str]) -> list[Any]:
    found = [copy.copy(each) for each in questions]
    for each in found:
        object.__setattr__(each, "id", ids.get(each.id, each.id))
    return found
