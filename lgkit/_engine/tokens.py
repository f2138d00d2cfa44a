"""The observer behind the stream modes `messages` and `tools`.

Models and tools report to LangChain's callback handlers. So each task gets a `TokenHandler` in its
config, which whatever the node invokes inherits, even when the node passes on no config. The same
handler tells an `idle_timeout` that the node is making progress.

The `messages` mode shows each message once: as its tokens arrive, or else when a node returns it.
Those that were in the node's input are no news.
"""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.messages import BaseMessage

from lgkit._engine.drivers.requests import Flow
from lgkit._engine.listener import Listener
from lgkit._engine.messages import with_ids
from lgkit._engine.observer import Observer
from lgkit._engine.task import Task, current_scope
from lgkit._introspect import fields
from lgkit.constants import TAG_NOSTREAM
from lgkit.types import Command


class TokenObserver(Observer):
    def around_task(self, task: Task, work: Flow[Any]) -> Flow[Any]:
        attach_handler(task)
        _note_seen(task, task.input())
        return (yield from work)

    def handed_over(self, task: Task, commands: list[Command[Any]]) -> None:
        _note_seen(task, commands)  # As in LangGraph, what a handoff carries is no news.

    def node_returned(self, task: Task, result: Any) -> None:
        for message in _messages_in(result):
            _send(task, message, task.config["metadata"], unless_seen=True)


def attach_handler(task: Task) -> None:
    """Have the models and tools that the task's node invokes report to it, if they do not yet."""
    manager = task.config["callbacks"]
    if manager and any(isinstance(each, TokenHandler) for each in manager.handlers):
        return
    # A manager and not a list, since LangChain joins two lists without removing repeats.
    manager = manager.copy() if manager else CallbackManager([])
    manager.add_handler(TokenHandler(task))
    task.use_callbacks(manager)


def _listeners(task: Task) -> list[Listener]:
    return [each for each in task.run.listeners if "messages" in each.modes]


def _note_seen(task: Task, value: Any) -> None:
    for listener in _listeners(task):
        listener.note_seen(message.id for message in _messages_in(value))


def _send(task: Task, message: Any, metadata: Mapping[str, Any], *, unless_seen: bool) -> None:
    with_ids(message)
    for listener in _listeners(task):
        if not (unless_seen and listener.has_seen(message.id)):
            listener.send(task.settings.path, "messages", (message, metadata))


class TokenHandler(BaseCallbackHandler):
    """Hears the models and tools of one task."""

    run_inline = True

    def __init__(self, task: Task) -> None:
        self._task = task
        # The calls that are under way, by LangChain's run id: a model's metadata, a tool call's id.
        self._models: dict[UUID, dict[str, Any]] = {}
        self._tools: dict[UUID, str] = {}
        if _listeners(task):
            # A handler with these two methods makes a model's plain `invoke` stream.
            self.tap_output_iter = self.tap_output_aiter = lambda run_id, output: output

    def _is_mine(self) -> bool:
        """A subgraph's calls reach its parent's handlers too, but its tasks have their own."""
        self._task.note_progress()
        scope = current_scope()
        return scope is None or scope.task is self._task

    def on_chat_model_start(self, serialized: Any, messages: Any, **about: Any) -> None:
        tags = about.get("tags") or ()
        if self._is_mine() and TAG_NOSTREAM not in tags:
            metadata = {**self._task.config["metadata"], **(about.get("metadata") or {})}
            if own_tags := [tag for tag in tags if not tag.startswith("seq:step")]:
                metadata["tags"] = own_tags
            self._models[about["run_id"]] = metadata

    def on_llm_new_token(self, token: Any, **about: Any) -> None:
        self._task.note_progress()
        message = getattr(about.get("chunk"), "message", None)
        if message is not None and about["run_id"] in self._models:
            _send(self._task, message, self._models[about["run_id"]], unless_seen=False)

    def on_llm_end(self, response: Any, **about: Any) -> None:
        metadata = self._models.pop(about["run_id"], None)
        if metadata is not None and response.generations and response.generations[0]:
            _send(self._task, response.generations[0][0].message, metadata, unless_seen=True)

    def on_tool_start(self, serialized: Any, input_str: str, **about: Any) -> None:
        if self._is_mine():
            self._tools[about["run_id"]] = about.get("tool_call_id") or str(about["run_id"])
            name = (serialized or {}).get("name") or about.get("name")
            self._tool_event("tool-started", about, tool_name=name, input=about.get("inputs"))

    def on_tool_end(self, output: Any, **about: Any) -> None:
        self._tool_event("tool-finished", about, output=output)

    def on_tool_error(self, error: BaseException, **about: Any) -> None:
        self._tool_event("tool-error", about, message=str(error))

    def _tool_event(self, event: str, about: Mapping[str, Any], **details: Any) -> None:
        self._task.note_progress()
        if call_id := self._tools.get(about["run_id"]):
            self._task.run.emit("tools", {"event": event, "tool_call_id": call_id, **details})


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
