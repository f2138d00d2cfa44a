"""Carry `UntrackedValue`s from step to step, as a single run would.

No checkpoint holds them, and each of the debugger's steps is a run of its own. LangChain's
middleware counts a run's model and tool calls in them.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from langgraph.channels import UntrackedValue


class _Carried(UntrackedValue[Any]):
    carried: Any

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = super().from_checkpoint(checkpoint)
        channel.update([self.carried])
        return channel


def untracked_in(graph: Any, updates: Iterable[Any]) -> dict[str, Any]:
    return {
        key: value
        for update in updates
        for key, value in (update.items() if isinstance(update, Mapping) else ())
        if isinstance(graph.channels.get(key), UntrackedValue)
    }


def starting_with(graph: Any, values: Mapping[str, Any]) -> Any:
    channels = {}
    for key, value in untracked_in(graph, [values]).items():
        usual = graph.channels[key]
        channel = channels[key] = _Carried(usual.typ, usual.guard)
        channel.key, channel.carried = key, value
    return graph.copy({"channels": graph.channels | channels}) if channels else graph
