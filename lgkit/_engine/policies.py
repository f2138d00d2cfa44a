"""A node's policies: whether to try again, whether its result is cached, and how long it may take.

`perform` asks, and acts on the replies. Nothing here changes how far a task has got.
"""

import time
from collections.abc import Mapping
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from lgkit._engine.drivers.requests import Block, Call, Flow
from lgkit._engine.task import Task
from lgkit._engine.writes import Dispatch
from lgkit.checkpoint._views import digest
from lgkit.errors import NodeTimeoutError, StorageError
from lgkit.types import Command, RetryPolicy, Send, TimeoutPolicy


def retry_delay(task: Task, error: Exception) -> float | None:
    """Return the seconds to wait before another attempt, or None to give up."""
    policy = next((p for p in task.node.spec.retry_policies if _covers(p, error)), None)
    if policy is None or task.attempt >= policy.max_attempts or task.run.is_abandoned():
        return None
    if isinstance(error, StorageError):
        return None
    import random

    growth = policy.backoff_factor ** min(task.attempt - 1, 64)
    delay = min(policy.max_interval, policy.initial_interval * growth)
    return delay + random.random() if policy.jitter else delay


def _covers(policy: RetryPolicy, error: Exception) -> bool:
    retry_on = policy.retry_on
    if isinstance(retry_on, type):
        return isinstance(error, retry_on)
    return retry_on(error) if callable(retry_on) else isinstance(error, tuple(retry_on))


def cache_namespace(node: str, action: Any) -> tuple[str, ...]:
    function = action if hasattr(action, "__qualname__") else type(action)
    return ("__lgkit_writes", f"{function.__module__}.{function.__qualname__}", node)


CacheKey = tuple[tuple[str, ...], str]


class Hit(NamedTuple):
    """A cached result, with what the node had passed on to its routers."""

    command: Command[Any]
    passed_on: Mapping[str, Any]


def cache_key(task: Task, state: Any) -> CacheKey:
    spec = task.node.spec
    assert spec.cache_policy
    content = spec.cache_policy.key_func(state)
    key = digest(content.decode("latin-1") if isinstance(content, bytes) else content)
    return cache_namespace(task.name, spec.action), key


def recall(task: Task, key: CacheKey) -> Flow[Hit | None]:
    found = yield Block(task.settings.cache.get, ([key],))
    if key not in found:
        return None
    writes, gotos, passed_on = found[key]
    # LangGraph's caches give tuples back as lists.
    return Hit(Command(update=[tuple(write) for write in writes], goto=gotos), passed_on)


def remember(task: Task, key: CacheKey) -> Flow[None]:
    policy = task.node.spec.cache_policy
    assert policy
    gotos = [
        Send(t.node, t.arg, timeout=t.timeout) if isinstance(t, Dispatch) else t for t in task.gotos
    ]
    result = task.writes, gotos, dict(task.passed_on)
    yield Block(task.settings.cache.set, ({key: (result, policy.ttl)},))


def timed(task: Task, call: Call, timeout: TimeoutPolicy) -> Call:
    """Return a call that is cancelled, with a `NodeTimeoutError`, when its time is up."""
    if call.coroutine is None:
        raise ValueError(cannot_time(task.name))
    return call._replace(plain=None, coroutine=partial(_timed, task, timeout, call.coroutine))


def cannot_time(node: str) -> str:
    return (
        f"Node timeouts are only supported for async nodes, and {node!r} is sync: a thread cannot "
        "be stopped safely. Define it with `async def`, or remove its timeout."
    )


async def _timed(task: Task, policy: Any, coroutine: Any, /, *args: Any, **kwargs: Any) -> Any:
    import asyncio

    started = time.monotonic()
    task.heartbeat()
    work = asyncio.get_running_loop().create_task(
        coroutine(*args, **kwargs), context=copy_context()
    )
    try:
        while True:
            deadlines = {
                "run": started + (policy.run_timeout or float("inf")),
                "idle": task.last_progress + (policy.idle_timeout or float("inf")),
            }
            kind: Any = min(deadlines, key=deadlines.__getitem__)
            if (now := time.monotonic()) >= deadlines[kind]:
                limits = {"idle_timeout": policy.idle_timeout, "run_timeout": policy.run_timeout}
                raise NodeTimeoutError(task.name, now - started, kind=kind, **limits)
            await asyncio.wait([work], timeout=deadlines[kind] - now)
            if work.done():
                return work.result()
    finally:
        if work.cancel():
            await asyncio.wait([work])
