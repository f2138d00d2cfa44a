"""Whoever reads a run's stream: the modes that they asked for, and the shape of their items.

A *chunk* is one piece of news in one stream mode, such as a node's update. A `Listener` wraps each
chunk as its reader wants it, and puts the resulting *item* in an outbox. The driver empties that
whenever the run yields `FLUSH`.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, get_args

from lgkit._text import suggest
from lgkit.constants import INTERRUPT
from lgkit.types import Interrupt, StreamMode

_MODES = get_args(StreamMode)
_FROM_INSIDE_NODES = frozenset({"custom", "messages", "tools"})
_CALLS = frozenset({"messages", "tools"})
_BOLD, _COLOURED, _PLAIN = "\x1b[1m", "\x1b[1;30;33m", "\x1b[0m"


def modes_in(given: str | Iterable[str]) -> frozenset[str]:
    modes = frozenset([given] if isinstance(given, str) else given)
    for mode in modes.difference(_MODES):
        raise ValueError(f"There is no stream mode {mode!r}. {suggest(mode, _MODES)}")
    return modes


class Listener:
    """One call of `stream`, or one of `invoke` that collects or prints chunks.

    Attributes:
        version: "v1" or "v2", which shape their items differently.
        modes: All the modes that it wants, whether to yield or to print.
        subgraphs: Whether it also wants the chunks of subgraphs.
        hears_calls: Whether it wants what models and tools report, and the messages of nodes.
        is_read: False when `invoke` only collects the items, and nobody waits for each.
        live: Whether items arrive while a node runs. No node may then hold the reader's thread.
        outbox: The items that the reader has not taken yet.
    """

    def __init__(
        self,
        stream_mode: str | Sequence[str],
        print_mode: Iterable[str],
        *,
        subgraphs: bool,
        version: str,
        is_read: bool,
    ) -> None:
        self._wanted = modes_in(stream_mode)
        self._printed = modes_in(print_mode)
        self._names_mode = isinstance(stream_mode, list)
        self.version = version
        self.modes = self._wanted | self._printed
        self.subgraphs = subgraphs
        self.live = subgraphs or not self._wanted.isdisjoint(_FROM_INSIDE_NODES)
        self.hears_calls = not self.modes.isdisjoint(_CALLS)
        self.is_read = is_read
        self.outbox: deque[Any] = deque()
        self._wake: Callable[[], None] | None = None
        self._seen_messages: set[str] = set()

    def on_chunk(self, wake: Callable[[], None] | None) -> None:
        """Have `wake` called after each new item, on whichever thread sent it."""
        self._wake = wake

    def note_seen(self, message_ids: Iterable[str]) -> None:
        """Note messages that are no news, since the `messages` mode shows each only once."""
        self._seen_messages.update(message_ids)

    def has_seen(self, message_id: str) -> bool:
        return message_id in self._seen_messages

    def send(
        self, path: tuple[str, ...], mode: str, data: Any, interrupts: Sequence[Interrupt] = ()
    ) -> None:
        """Take a chunk from the graph at `path`. `interrupts` go with a chunk of `values`."""
        if mode == "messages":
            self._seen_messages.add(data[0].id)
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
        if wake := self._wake:
            wake()


def hearing_only_calls(listeners: Iterable[Listener]) -> list[Listener]:
    """Return what these listeners get of a graph that is not their graph's direct subgraph.

    That is one with a thread of its own, or one that a LangGraph graph reports for.
    """
    return [_OnlyCalls(each) for each in listeners if each.subgraphs and each.hears_calls]


class _OnlyCalls(Listener):
    def __init__(self, whole: Listener) -> None:
        vars(self).update(vars(whole), modes=whole.modes & _CALLS, send=whole.send)
