"""The settings for how a node is retried, cached, timed and traced.

These are only descriptions, which the engine carries out. Users import them from `lgkit.types`.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from lgkit._langgraph import Twinned, accepts_twin

if TYPE_CHECKING:
    from datetime import timedelta

_FAULTS_IN_THE_CODE = (
    ArithmeticError,
    ImportError,
    LookupError,
    NameError,
    OSError,
    ReferenceError,
    RuntimeError,
    StopAsyncIteration,
    StopIteration,
    SyntaxError,
    TypeError,
    ValueError,
)
_HTTP_ERRORS = (("httpx", "HTTPStatusError"), ("requests", "HTTPError"))


def default_retry_on(error: Exception) -> bool:
    """Tell whether an error may go away by itself. `RetryPolicy` uses this by default.

    Args:
        error: The exception that a node raised.

    Returns:
        True for a `ConnectionError` and for an HTTP 5xx from httpx or requests. False for other
        HTTP statuses, and for built-in errors that point to a bug, such as `ValueError`,
        `TypeError`, `KeyError`, `RuntimeError` and any other `OSError`. True for the rest.
    """
    if isinstance(error, ConnectionError):
        return True
    for module, name in _HTTP_ERRORS:
        if isinstance(error, getattr(sys.modules.get(module), name, ())):
            response = getattr(error, "response", None)
            return response is None or 500 <= response.status_code < 600
    return not isinstance(error, _FAULTS_IN_THE_CODE)


def default_cache_key(node_input: Any) -> str | bytes:
    """Identify a node's input by its content, whatever the order of its keys.

    Args:
        node_input: What the node is given. It must be possible to pickle it.
    """
    import io
    import pickle

    def ordered(value: Any) -> Any:
        if isinstance(value, Mapping):
            pairs = sorted(value.items(), key=lambda pair: repr(pair[0]))
            return dict, [(key, ordered(item)) for key, item in pairs]
        return [ordered(item) for item in value] if type(value) is list else value

    pickler = pickle.Pickler(written := io.BytesIO(), protocol=5)
    pickler.fast = True  # Without the memo, shared and merely equal objects give the same bytes.
    pickler.dump(ordered(node_input))
    return written.getvalue()


@accepts_twin
class RetryPolicy(NamedTuple):
    """Run a failed node again, waiting longer each time. Pass it to `add_node`.

    Args:
        initial_interval: The seconds to wait before the first retry.
        backoff_factor: What the wait is multiplied by for each further retry.
        max_interval: The longest wait in seconds, before jitter.
        max_attempts: How many times the node may run, counting the first.
        jitter: If True, a random time of up to one second is added to each wait.
        retry_on: Which errors to retry: an exception class, a list of them, or a function from the
            error to a bool. The default, `default_retry_on`, does not retry errors that point to a
            bug, such as `ValueError`.

    Example:
        builder.add_node(fetch, retry_policy=RetryPolicy(max_attempts=5, retry_on=TimeoutError))
    """

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = (
        default_retry_on
    )


@dataclass(frozen=True, kw_only=True)
class CachePolicy:
    """Reuse a node's result for an input that it has seen. It needs `compile(cache=...)`.

    Args:
        key_func: Turns the node's input into text or bytes. Inputs with the same key share a
            result. By default the whole input is pickled.
        ttl: For how many seconds a result is reused. None means for ever.

    Example:
        builder.add_node(search, cache_policy=CachePolicy(key_func=lambda s: s["query"], ttl=60))
    """

    key_func: Callable[[Any], str | bytes] = default_cache_key
    ttl: int | None = None


@dataclass(frozen=True, kw_only=True)
class TimeoutPolicy(Twinned):
    """Limit one attempt of an async node. Passing a limit raises `NodeTimeoutError`.

    Give one limit or both, each in seconds or as a `timedelta`.

    Args:
        run_timeout: The longest that the attempt may take.
        idle_timeout: The longest that it may go without a sign of progress.
        refresh_on: What counts as progress. With "heartbeat", only a call of `runtime.heartbeat()`.
            With "auto", also a model's tokens, the start and end of a tool, and what the node
            writes to the "custom" stream.
    """

    run_timeout: "float | timedelta | None" = None
    idle_timeout: "float | timedelta | None" = None
    refresh_on: Literal["auto", "heartbeat"] = "auto"

    @classmethod
    def coerce(cls, value: "float | timedelta | TimeoutPolicy | None") -> "TimeoutPolicy | None":
        """Return the policy that `value` stands for, with its limits in seconds.

        Args:
            value: A policy; seconds or a `timedelta`, for a `run_timeout`; or None, for None.

        Raises:
            ValueError: There is no limit, a limit is not above 0, or `refresh_on` is unknown.
        """
        if value is None:
            return None
        policy = value if isinstance(value, TimeoutPolicy) else cls(run_timeout=value)
        if policy.refresh_on not in ("auto", "heartbeat"):
            raise ValueError(
                f"refresh_on must be 'auto' or 'heartbeat', not {policy.refresh_on!r}."
            )
        if policy.run_timeout is None and policy.idle_timeout is None:
            raise ValueError("A TimeoutPolicy needs a run_timeout, an idle_timeout, or both.")
        return cls(
            run_timeout=_seconds("run_timeout", policy.run_timeout),
            idle_timeout=_seconds("idle_timeout", policy.idle_timeout),
            refresh_on=policy.refresh_on,
        )


def _seconds(name: str, limit: Any) -> float | None:
    if limit is None:
        return None
    seconds = float(limit.total_seconds() if hasattr(limit, "total_seconds") else limit)
    if not seconds > 0:
        raise ValueError(f"{name} must be greater than 0, not {limit!r}.")
    return seconds


@dataclass(frozen=True, kw_only=True)
class TracePolicy:
    """Change what callback handlers, such as tracers, are shown of a node's input and output.

    The node and the state are not affected, nor is what a model or tool inside the node reports.

    Args:
        process_inputs: Takes the node's input, and returns what to show in its place.
            `omit_payload` shows nothing.
        process_outputs: Does the same for what the node returned.
    """

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None
