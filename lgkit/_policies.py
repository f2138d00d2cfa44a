"""How a node is retried, cached, timed and traced. Public through `lgkit.types`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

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
    """Retry what may pass by itself: connection errors, HTTP 5xx, and unfamiliar exceptions."""
    if isinstance(error, ConnectionError):
        return True
    for module, name in _HTTP_ERRORS:
        if isinstance(error, getattr(sys.modules.get(module), name, ())):
            response = getattr(error, "response", None)
            return response is None or 500 <= response.status_code < 600
    return not isinstance(error, _FAULTS_IN_THE_CODE)


def default_cache_key(node_input: Any) -> str | bytes:
    """Identify a node's input by its content, whatever the order of its keys."""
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


class RetryPolicy(NamedTuple):
    """Try a failed node again, waiting longer each time. Times are in seconds."""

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
    """Reuse a node's result for an input that it has seen. Needs `compile(cache=...)`."""

    key_func: Callable[[Any], str | bytes] = default_cache_key
    ttl: int | None = None


@dataclass(frozen=True, kw_only=True)
class TimeoutPolicy:
    """Limit one attempt of an async node: in all, and between two signs of progress."""

    run_timeout: "float | timedelta | None" = None
    idle_timeout: "float | timedelta | None" = None
    refresh_on: Literal["auto", "heartbeat"] = "auto"

    @classmethod
    def coerce(cls, value: "float | timedelta | TimeoutPolicy | None") -> "TimeoutPolicy | None":
        """Return the policy that `value` stands for, with its limits in seconds."""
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
    """Change what callback handlers are shown of a node's input and output."""

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None
