"""Whoever reads a run's stream: the modes that they asked for, and the shape of their items."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, get_args

from lgkit._engine.schema import ROOT
from lgkit._engine.writes import Writes
from lgkit._text import suggest
from lgkit.constants import INTERRUPT
from lgkit.types import Interrupt, StreamMode

_MODES = get_args(StreamMode)
_FROM_INSIDE_NODES = frozenset({"custom", "messages", "tools"})
_CONTAINERS = (list, dict, set)
_BOLD, _COLOURED, _PLAIN = "\x1b[1m", "\x1b[1;30;33m", "\x1b[0m"


def modes_in(given: str | Iterable[str]) -> frozenset[str]:
    modes = frozenset([given] if isinstance(given, str) else given)
    for mode in modes.difference(_MODES):
        raise ValueError(f"There is no stream mode {mode!r}. {suggest(mode, _MODES)}")
    return modes


class Listener:
    def __init__(
        self,
        stream_mode: str | Sequence[str],
        print_mode: Iterable[str],
        *,
        subgraphs: bool,
        version: str,
    ) -> None:
        self._wanted = modes_in(stream_mode)
        self._printed = modes_in(print_mode)
        self._names_mode = isinstance(stream_mode, list)
        self.version = version
        self.modes = self._wanted | self._printed
        self.subgraphs = subgraphs
        self.live = subgraphs or not self._wanted.isdisjoint(_FROM_INSIDE_NODES)
        """Whether items arrive while a node runs, so that no node may hold the reader's thread."""
        self.is_read = True
        """False when `invoke` only collects the items."""
        self.outbox: deque[Any] = deque()
        self.wake: Callable[[], None] | None = None
        self.seen_messages: set[str] = set()

    def send(
        self, path: tuple[str, ...], mode: str, data: Any, interrupts: Sequence[Interrupt] = ()
    ) -> None:
        if interrupts and self.version == "v1":
            data = {**(data if isinstance(data, dict) else {}), INTERRUPT: tuple(interrupts)}
        if mode in self._printed:
            place = f" {_COLOURED}[graph={path}]{_PLAIN}" if path else ""
            print(f"{_BOLD}[{mode}]{_PLAIN}{place} {data!r}")
        if mode not in self._wanted:
            return
        if self.version == "v2":
            item: Any = {"type": mode, "ns": path, "data": data}
            if mode == "values":
                item["interrupts"] = tuple(interrupts)
        elif self.subgraphs:
            item = (path, mode, data) if self._names_mode else (path, data)
        else:
            item = (mode, data) if self._names_mode else data
        self.outbox.append(item)
        if wake := self.wake:
            wake()


def own(value: Any) -> Any:
    """Give a value its own top-level container, so that an edit in place does not cross over."""
    return value.copy() if type(value) in _CONTAINERS else value


def shown(values: Mapping[str, Any], keys: str | Iterable[str]) -> Any:
    """Return the state as a caller gets it: one key's value, or a dict of `keys`."""
    if isinstance(keys, str):
        return own(values.get(keys))
    return {key: own(values[key]) for key in keys if key in values}


def update_in(writes: Writes, keys: str | Sequence[str]) -> Any:
    """Return a task's writes as the `updates` stream shows them."""
    if isinstance(keys, str):
        return next((own(value) for key, value in reversed(writes) if key == keys), None)
    visible = [(key, own(value)) for key, value in writes if key in keys]
    update = dict(visible)
    return update or None if len(update) == len(visible) else [{k: v} for k, v in visible]


def result_in(writes: Writes) -> Any:
    """Return a task's writes as `PregelTask.result` and the `tasks` stream show them."""
    by_key: dict[str, list[Any]] = {}
    for key, value in writes:
        by_key.setdefault(key, []).append(own(value))
    result = {key: v[0] if len(v) == 1 else {"$writes": v} for key, v in by_key.items()}
    return result.get(ROOT, result)
