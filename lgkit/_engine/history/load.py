"""Read from a thread: find a checkpoint, and thaw what it holds.

To *thaw* a frozen value is to decode it. That always makes a new live value, so nothing that a node
does with it can reach history.
"""

from collections.abc import Mapping
from typing import Any

from lgkit._engine.drivers.requests import Block, Flow
from lgkit._engine.program import Program
from lgkit._engine.settings import lasting
from lgkit._engine.superstep import starting_values
from lgkit._engine.writes import Dispatch, StoredWrites, Targets, Writes
from lgkit.checkpoint._records import NOTHING, Agenda, Checkpoint, Sent, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import thaw
from lgkit.checkpoint._views import Address
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.errors import EmptyInputError
from lgkit.types import Overwrite, TimeoutPolicy


def open_thread(saver: BaseCheckpointSaver, address: Address) -> Flow[Thread]:
    """Return the thread, with the checkpoint at `address` ready to be read."""
    if not saver._blocking:
        return saver._open(address.thread_id)
    thread: Thread = yield Block(saver._open, (address.thread_id,))
    if address.namespace or address.checkpoint_id:
        yield Block(thread.fetch, (address.namespace, address.checkpoint_id))
    return thread


def unknown_checkpoint(thread_id: str, namespace: str, checkpoint_id: str | None) -> Exception:
    what = f"checkpoint {checkpoint_id!r}" if checkpoint_id else f"subgraph {namespace!r}"
    return EmptyInputError(
        f"Thread {thread_id!r} has no {what}. Take the config from get_state_history, "
        "with the saver that made it."
    )


def stored_namespace(thread: Thread, namespace: str) -> str:
    """Return where the checkpoints are of the subgraph call that a config names as `namespace`."""
    if namespace not in thread.heads and lasting(namespace) in thread.heads:
        return lasting(namespace)
    return namespace


def caller_id(thread: Thread, checkpoint: Checkpoint) -> str:
    """Return the id under which the subgraph calls of this checkpoint's tasks are filed.

    That is its own id, unless it is an amended copy, which carries on its parent's calls.
    """
    while checkpoint.amends_parent:
        checkpoint = thread.checkpoints[checkpoint.parent_id or ""]
    return checkpoint.id


def path_of(key: TaskKey) -> tuple[Any, ...]:
    """Return a task's key as LangGraph shows it."""
    return ("__pregel_pull", key) if isinstance(key, str) else ("__pregel_push", key, False)


def live_values(
    program: Program, checkpoint: Checkpoint, thread: Thread, chats: Mapping[str, Any] = NOTHING
) -> dict[str, Any]:
    """Return the state. A key that the graph has gained since then gets its starting value.

    `chats` is as on `Hook`.
    """
    stored, keys = checkpoint.values, program.keys
    at_hand = {key: live for key, (frozen, live) in chats.items() if stored.get(key) is frozen}
    values = {k: at_hand.get(k) or thaw(stored[k], thread.codec) for k in keys if k in stored}
    return values if len(values) == len(keys) else starting_values(program) | values


def live_writes(writes: StoredWrites | None, thread: Thread) -> Writes:
    thawed = ((key, thaw(stored, thread.codec), over) for key, stored, over in writes or ())
    return [(key, Overwrite(value) if over else value) for key, value, over in thawed]


def live_targets(targets: Targets, thread: Thread) -> Targets:
    return tuple([t if type(t) is str else _live_send(t, thread) for t in targets])


def _live_send(sent: Sent, thread: Thread) -> Dispatch:
    timeout = None
    if sent.timeout:
        run, idle, refresh_on = sent.timeout
        timeout = TimeoutPolicy(run_timeout=run, idle_timeout=idle, refresh_on=refresh_on)  # type: ignore[arg-type]
    return Dispatch(sent.node, thaw(sent.arg, thread.codec), timeout, sent)


def live_agenda(agenda: Agenda, thread: Thread) -> Agenda:
    if not agenda.sends and not agenda.gotos:
        return agenda
    return agenda._replace(
        sends=live_targets(agenda.sends, thread),
        gotos=tuple((name, live_targets((t,), thread)[0]) for name, t in agenda.gotos),
    )
