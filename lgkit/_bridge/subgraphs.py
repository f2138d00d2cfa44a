"""Read and edit the history of a LangGraph graph through the lgkit graph that it is a subgraph of.

Only the graph itself knows what its channels mean, so each call is passed on to it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langgraph import types

from lgkit._bridge import keys
from lgkit._bridge.calls import ReadingSaver, SubgraphSaver
from lgkit._bridge.guest import GuestSaver
from lgkit._engine.interrupts import own_question
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.types import PregelTask, StateSnapshot


class Subgraph:
    """A compiled graph of LangGraph's, with the saver of the lgkit graph above it."""

    def __init__(self, graph: Any, saver: BaseCheckpointSaver) -> None:
        self._graph, self._saver = graph, saver

    def _config(self, config: Mapping[str, Any], adapter: Any = None) -> dict[str, Any]:
        saver = self._saver
        theirs = saver.host if isinstance(saver, GuestSaver) else adapter or SubgraphSaver(saver)
        return {**config, "configurable": {**config["configurable"], keys.SAVER: theirs}}

    def get_state(self, config: Mapping[str, Any], subgraphs: bool) -> StateSnapshot:
        return _own(self._graph.get_state(self._config(config), subgraphs=subgraphs))

    def state_of_call(
        self, config: Mapping[str, Any], caller: str, task_path: str, stopped_at: Mapping[str, str]
    ) -> StateSnapshot:
        """Return where a call stands, as seen from the checkpoint `caller` that made it."""
        adapter = ReadingSaver(self._saver, caller, task_path, stopped_at)
        return _own(self._graph.get_state(self._config(config, adapter), subgraphs=True))

    def get_history(self, config: Mapping[str, Any], selection: Any) -> Iterator[StateSnapshot]:
        return map(_own, self._graph.get_state_history(self._config(config), **selection))

    def update_state(
        self, config: Mapping[str, Any], supersteps: Sequence[Sequence[Sequence[Any]]]
    ) -> dict[str, Any]:
        return _address(self._graph.bulk_update_state(self._config(config), _updates(supersteps)))

    async def aupdate_state(
        self, config: Mapping[str, Any], supersteps: Sequence[Sequence[Sequence[Any]]]
    ) -> dict[str, Any]:
        """An edit runs routers, and LangGraph runs an async one only in this form."""
        made = await self._graph.abulk_update_state(self._config(config), _updates(supersteps))
        return _address(made)


def _updates(supersteps: Sequence[Sequence[Sequence[Any]]]) -> list[list[Any]]:
    return [[types.StateUpdate(*update) for update in step] for step in supersteps]


def _own(snapshot: Any) -> StateSnapshot:
    """Return the snapshot in lgkit's classes, which programs test for with `isinstance`."""
    return StateSnapshot(*snapshot)._replace(
        config=_address(snapshot.config),
        tasks=tuple(map(_own_task, snapshot.tasks)),
        interrupts=tuple(map(own_question, snapshot.interrupts)),
    )


def _own_task(task: Any) -> PregelTask:
    state = _own(task.state) if isinstance(task.state, tuple) else task.state
    questions = tuple(map(own_question, task.interrupts))
    return PregelTask(*task)._replace(interrupts=questions, state=state)


def _address(config: Mapping[str, Any]) -> dict[str, Any]:
    """LangGraph returns the config that it was given if it finds nothing, saver and all."""
    address = {key: value for key, value in config["configurable"].items() if key != keys.SAVER}
    return {**config, "configurable": address}
