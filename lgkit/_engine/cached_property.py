"""A cached property without the class-wide lock that Python 3.11's takes on every first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class cached_property(Generic[_Value]):
    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute
        self._name = compute.__name__

    def __get__(self, instance: Any, owner: Any = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        # Two threads may both compute; `setdefault` gives both the same value.
        return instance.__dict__.setdefault(self._name, self._compute(instance))  # type: ignore[no-any-return]
