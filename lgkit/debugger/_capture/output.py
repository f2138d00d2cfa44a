"""Keep what each task prints apart, even when tasks run side by side.

While any step runs, `sys.stdout` and `sys.stderr` are wrapped. The wrapper hands text to the `sink`
of the context that printed it. Code outside a step has no sink, and prints as usual.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

sink: ContextVar[Callable[[str], bool] | None] = ContextVar("lgkit_sink", default=None)
"""Takes printed text, and says whether it should reach the real stream too."""

_STREAMS = ("stdout", "stderr")


class _RoutedStream:
    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        take = sink.get()
        if take is None or not isinstance(text, str) or take(text):
            self.stream.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)


class SharedPatch:
    """A change to the whole process, which lasts while any step of any debugger needs it."""

    def __init__(self, apply: Callable[[], None], undo: Callable[[], None]) -> None:
        self._apply, self._undo = apply, undo
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def applied(self) -> Iterator[None]:
        with self._lock:
            self._apply()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo()


Methods: TypeAlias = dict[tuple[type, str], Any]
"""Functions, by a class and the name of its method."""


def patch_of_methods(wrappers: Methods, usual: Methods) -> SharedPatch:
    """`usual` gets the methods that are replaced, which another library may have wrapped."""

    def wrap() -> None:
        for (kind, name), wrapper in wrappers.items():
            if getattr(kind, name) is not wrapper:
                usual[kind, name] = getattr(kind, name)
                setattr(kind, name, wrapper)

    def unwrap() -> None:
        for (kind, name), method in usual.items():
            setattr(kind, name, method)

    return SharedPatch(wrap, unwrap)


_wrappers: deque[_RoutedStream] = deque(maxlen=16)
"""Keeps the wrappers alive. `print` holds no reference to the stream that it is writing to, so
Python crashes if a step ends and frees one while another thread prints."""


def _wrapped(stream: Any) -> _RoutedStream:
    wrapper = next((each for each in _wrappers if each.stream is stream), None)
    if wrapper is None:
        wrapper = _RoutedStream(stream)
    else:
        _wrappers.remove(wrapper)
    _wrappers.append(wrapper)
    return wrapper


def _route() -> None:
    for name in _STREAMS:
        if not isinstance(stream := getattr(sys, name), _RoutedStream | None):
            setattr(sys, name, _wrapped(stream))


def _restore() -> None:
    for name in _STREAMS:
        if isinstance(stream := getattr(sys, name), _RoutedStream):
            setattr(sys, name, stream.stream)


routed_streams = SharedPatch(_route, _restore)
