"""The observer behind the stream modes `messages` and `tools`.

Models and tools report to LangChain's callback handlers. So each task gets a `TokenHandler` in its
config, which whatever the node invokes inherits, even when the node passes on no config. The same
handler tells an `idle_timeout` that the node is making progress.

The `messages` mode shows each message once: as its tokens arrive, or else when a node returns it.
Those that were in the node's input are no news.

The nodes of a LangGraph graph that the task calls are no tasks of lgkit's. The handler reports for
them too, to the streams that asked for subgraphs.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.messages import BaseMessage

from lgkit._context import running_task
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.listener import Listener
from lgkit._engine.messages import with_ids
from lgkit._engine.observer import INTEGRATION, Observer
from lgkit._engine.task import Scope, Task
from lgkit._introspect import fields
from lgkit._langgraph import has_graphs, hearing_pushes, nesting, tool_output_variable
from lgkit.constants import TAG_HIDDEN, TAG_NOSTREAM
from lgkit.errors import GraphDrained, GraphInterrupt
from lgkit.types import Command

_NAMESPACE = "langgraph_checkpoint_ns"


class TokenObserver(Observer):
    def around_task(self, task: Task, work: Flow[Any]) -> Flow[Any]:
        attach_handler(task)
        _Place.of(task).note_seen(task.input())
        return (yield from work)

    def handed_over(self, task: Task, commands: list[Command[Any]]) -> None:
        _Place.of(task).note_seen(commands)  # As in LangGraph, what a handoff carries is no news.

    def node_returned(self, task: Task, result: Any) -> None:
        _Place.of(task).send_result(result)


def attach_handler(task: Task) -> None:
    """Have the models and tools that the task's node invokes report to it, if they do not yet."""
    manager = task.config["callbacks"]
    if manager and any(isinstance(each, TokenHandler) for each in manager.handlers):
        return
    # A manager and not a list, since LangChain joins two lists without removing repeats.
    manager = manager.copy() if manager else CallbackManager([])
    streams_messages = any("messages" in each.modes for each in task.run.listeners)
    kind = hearing_pushes(TokenHandler) if streams_messages else TokenHandler
    manager.add_handler(kind(task))
    task.use_callbacks(manager)


class _Place(NamedTuple):
    """The node that a call was made in: its graph's namespace, its metadata, and who hears it."""

    path: tuple[str, ...]
    metadata: Mapping[str, Any]
    listeners: list[Listener]

    @classmethod
    def of(cls, task: Task) -> "_Place":
        listeners = [each for each in task.run.listeners if each.hears_calls]
        return cls(task.settings.path, INTEGRATION | task.config["metadata"], listeners)

    def note_seen(self, value: Any) -> None:
        for listener in self._of("messages"):
            listener.note_seen(message.id for message in _messages_in(value))

    def send_message(self, message: Any, *, unless_seen: bool) -> None:
        with_ids(message)
        for listener in self._of("messages"):
            if not (unless_seen and listener.has_seen(message.id)):
                listener.send(self.path, "messages", (message, self.metadata))

    def send_result(self, result: Any) -> None:
        for message in _messages_in(result):
            self.send_message(message, unless_seen=True)

    def send_tool_event(self, event: str, call_id: str, **details: Any) -> None:
        for listener in self._of("tools"):
            listener.send(self.path, "tools", {"event": event, "tool_call_id": call_id, **details})

    def _of(self, mode: str) -> list[Listener]:
        return [each for each in self.listeners if mode in each.modes]


class TokenHandler(BaseCallbackHandler):
    """Hears the models and tools of one task."""

    run_inline = True

    def __init__(self, task: Task) -> None:
        self._task = task
        self._own = _Place.of(task)
        # What is under way, by LangChain's run id: models, tools, and the nodes of LangGraph.
        self._places: dict[UUID, _Place] = {}
        self._tools: dict[UUID, tuple[_Place, str, Any]] = {}
        if any("messages" in each.modes for each in self._own.listeners):
            # A handler with these two methods makes a model's plain `invoke` stream.
            self.tap_output_iter = self.tap_output_aiter = lambda run_id, output: output

    def _place(self, about: Mapping[str, Any]) -> _Place | None:
        """Return where a call is made, or None if that is in an lgkit subgraph's task.

        Such a call reaches the handlers of the tasks above too, but has its own.
        """
        self._task.note_progress()
        scope, own = running_task.get(), self._own
        if isinstance(scope, Scope) and scope.task is not self._task:
            return None
        metadata = {**own.metadata, **(about.get("metadata") or {})}
        if metadata[_NAMESPACE] == own.metadata[_NAMESPACE] or not has_graphs():
            return own._replace(metadata=metadata)
        listeners = [each for each in own.listeners if each.subgraphs]
        return _Place(nesting().graph_path(metadata), about["metadata"], listeners)

    def on_chain_start(self, serialized: Any, inputs: Any, **about: Any) -> None:
        metadata, own = about.get("metadata") or {}, self._own.metadata[_NAMESPACE]
        is_node = about.get("name") == metadata.get("langgraph_node")
        is_shown = TAG_HIDDEN not in (about.get("tags") or ())
        is_below = is_node and is_shown and metadata.get(_NAMESPACE, own) != own
        if is_below and (place := self._place(about)):
            self._places[about["run_id"]] = place
            place.note_seen(inputs)

    def on_chain_end(self, outputs: Any, **about: Any) -> None:
        if place := self._places.pop(about["run_id"], None):
            place.send_result(outputs)

    def on_chain_error(self, error: BaseException, **about: Any) -> None:
        self._places.pop(about["run_id"], None)

    on_llm_error = on_chain_error

    def hear_push(self, message: Any, metadata: Mapping[str, Any]) -> None:
        if place := self._place({"metadata": metadata}):
            place.send_message(message, unless_seen=False)

    def on_chat_model_start(self, serialized: Any, messages: Any, **about: Any) -> None:
        tags = about.get("tags") or ()
        if (place := self._place(about)) and TAG_NOSTREAM not in tags:
            if own_tags := [tag for tag in tags if not tag.startswith("seq:step")]:
                place = place._replace(metadata={**place.metadata, "tags": own_tags})
            self._places[about["run_id"]] = place

    def on_llm_new_token(self, token: Any, **about: Any) -> None:
        self._task.note_progress()
        message = getattr(about.get("chunk"), "message", None)
        if message is not None and (place := self._places.get(about["run_id"])):
            place.send_message(message, unless_seen=False)

    def on_llm_end(self, response: Any, **about: Any) -> None:
        place = self._places.pop(about["run_id"], None)
        if place and response.generations and response.generations[0]:
            place.send_message(response.generations[0][0].message, unless_seen=True)

    def on_tool_start(self, serialized: Any, input_str: str, **about: Any) -> None:
        if place := self._place(about):
            call_id = about.get("tool_call_id") or str(about["run_id"])
            self._tools[about["run_id"]] = place, call_id, _hear_pieces(place, call_id)
            name = (serialized or {}).get("name") or about.get("name")
            place.send_tool_event(
                "tool-started", call_id, tool_name=name, input=about.get("inputs")
            )

    def on_tool_end(self, output: Any, **about: Any) -> None:
        self._tool_ended("tool-finished", about, output=output)

    def on_tool_error(self, error: BaseException, **about: Any) -> None:
        paused = isinstance(error, GraphInterrupt | GraphDrained)
        self._tool_ended(None if paused else "tool-error", about, message=str(error))

    def _tool_ended(self, event: str | None, about: Mapping[str, Any], **details: Any) -> None:
        self._task.note_progress()
        if call := self._tools.pop(about["run_id"], None):
            place, call_id, token = call
            if token:
                with suppress(ValueError):  # The tool ended in another context than it began in.
                    token.var.reset(token)
            if event:
                place.send_tool_event(event, call_id, **details)


def _hear_pieces(place: _Place, call_id: str) -> Any:
    """Take what a tool gives to LangGraph's `emit_output_delta`. Return the token to undo that."""
    variable = place.listeners and tool_output_variable()
    if not variable:
        return None
    return variable.set(
        lambda delta: place.send_tool_event("tool-output-delta", call_id, delta=delta)
    )


def _messages_in(value: Any, levels: int = 1) -> Iterator[Any]:
    """Yield the messages in a state or a result, going through at most `levels` of records."""
    if isinstance(value, BaseMessage):
        yield value
    elif isinstance(value, Command):
        if value.graph is None:
            yield from _messages_in(value.update, levels)
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, BaseMessage | Command) or levels:
                yield from _messages_in(item, levels)
    elif levels:
        for item in (fields(value) or {}).values():
            yield from _messages_in(item, levels - 1)
