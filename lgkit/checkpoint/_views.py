"""Translate between lgkit's records and the configs and metadata that programs use.

Programs name a checkpoint with a config, as in LangGraph. Its *address* is the three things in that
config that matter here: a thread id, a namespace and a checkpoint id. Nothing in this module
changes a thread. `_records` defines the other words.
"""

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple

from lgkit.checkpoint._records import Checkpoint, Origin, TaskKey
from lgkit.checkpoint._thread import Thread

Config = Mapping[str, Any]


class Address(NamedTuple):
    """Where a config points. A `checkpoint_id` of None means the namespace's newest checkpoint."""

    thread_id: str
    namespace: str
    checkpoint_id: str | None


def address_of(config: Config | None) -> Address:
    """Read the address from a config's `configurable`, or failing that from its top level."""
    given = {**(config or {}), **((config or {}).get("configurable") or {})}
    if given.get("thread_id") is None:
        raise ValueError(
            "A checkpointer needs a thread_id to know which history to use. "
            'Pass a config such as {"configurable": {"thread_id": "1"}}.'
        )
    checkpoint_id = given.get("checkpoint_id")
    return Address(
        str(given["thread_id"]),
        given.get("checkpoint_ns") or "",
        str(checkpoint_id) if checkpoint_id else None,
    )


def config_of(thread_id: str, origin: Origin, checkpoint_id: str) -> dict[str, Any]:
    """Return the config that points to a checkpoint."""
    address: dict[str, Any] = {
        "thread_id": thread_id,
        "checkpoint_ns": origin.namespace,
        "checkpoint_id": checkpoint_id,
    }
    if origin.parents:
        address["checkpoint_map"] = {**origin.parents, origin.namespace: checkpoint_id}
    return {"configurable": address}


def parent_config_of(thread_id: str, checkpoint: Checkpoint) -> dict[str, Any] | None:
    parent_id = checkpoint.parent_id
    return None if parent_id is None else config_of(thread_id, checkpoint.origin, parent_id)


def metadata_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return a checkpoint's metadata. The run's own cannot override the three standard keys."""
    origin = checkpoint.origin
    own = {"source": checkpoint.source, "step": checkpoint.step, "parents": dict(origin.parents)}
    return {**own, **origin.metadata, **own} if origin.metadata else own


def iso_time(seconds: float) -> str:
    from datetime import UTC, datetime

    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def task_id(seed: str, key: TaskKey) -> str:
    """Return a task's id, given its checkpoint's `task_seed` or else that checkpoint's id.

    Stored histories hold ids made this way, so the recipe must never change.
    """
    h = digest(f"{seed}{key!r}")
    return f"{h[:8]}-{h[8:12]}-{h[12:16]}-{h[16:20]}-{h[20:]}"


def select(
    thread: Thread,
    namespace: str | None,
    checkpoint_id: str | None,
    filter: Mapping[str, Any] | None,
    before: Config | None,
    limit: int | None,
) -> Iterator[Checkpoint]:
    """Return the checkpoints that match, for an lgkit graph. A criterion of None matches all."""
    thread.require_runtime(thread.in_memory().heads.get(namespace or ""), "lgkit")
    found = candidates(thread, namespace, checkpoint_id, before)
    if filter:
        found = (checkpoint for checkpoint in found if matches(metadata_of(checkpoint), filter))
    return islice(found, None if limit is None else max(limit, 0))


def matches(metadata: Mapping[str, Any], filter: Mapping[str, Any]) -> bool:
    return all(metadata.get(key) == value for key, value in filter.items())


def candidates(
    thread: Thread, namespace: str | None, checkpoint_id: str | None, before: Config | None
) -> Iterator[Checkpoint]:
    """Return the checkpoints of either runtime that match, newest first."""
    found = thread.newest_first(namespace)
    if before_id := ((before or {}).get("configurable") or {}).get("checkpoint_id"):
        found = _older(found, before_id, thread)
    if checkpoint_id is not None:
        found = (checkpoint for checkpoint in found if checkpoint.id == checkpoint_id)
    return found


def _older(found: Iterator[Checkpoint], before_id: str, thread: Thread) -> Iterator[Checkpoint]:
    if before_id not in thread.checkpoints:
        return (checkpoint for checkpoint in found if checkpoint.id < before_id)
    # Compare by position and not by id, since the clocks of two writers may disagree.
    ids = list(thread.checkpoints)
    older = set(ids[: ids.index(before_id)])
    if thread.checkpoints[before_id].runtime == "lgkit":
        return (checkpoint for checkpoint in found if checkpoint.id in older)
    # LangGraph saves in the background, so a subgraph's checkpoint may overtake its parent's.
    return (c for c in found if (c.id in older if c.runtime == "lgkit" else c.id < before_id))
