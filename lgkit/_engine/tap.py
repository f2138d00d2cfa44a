"""Catch the tokens and tool calls of whatever a node invokes, even when it passes on no config."""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage

from lgkit._engine.messages import with_ids
from lgkit._engine.parts import current_scope
from lgkit._engine.task import Task
from lgkit._introspect import fields
from lgkit.constants import TAG_NOSTREAM
from lgkit.types import Command


class TokenHandler(BaseCallbackHandler):
    run_inline = True

    def __init__(self, task: Task) -> None:
        self._task = task
        self._listeners = [each for each in task.run.listeners if "messages" in each.modes]
        self._models: dict[UUID, dict[str, Any]] = {}
        self._tools: dict[UUID, str] = {}
        if self._listeners:
            # A handler with these two methods makes a model's plain `invoke` stream.
            self.tap_output_iter = self.tap_output_aiter = lambda run_id, output: output

    def _is_mine(self) -> bool:
        """A subgraph's calls reach its parent's handlers too, but it has taps of its own."""
        self._task.note_progress()
        scope = current_scope()
        return scope is None or scope.task is self._task

    def send(self, message: Any, metadata: Mapping[str, Any], *, unless_seen: bool) -> None:
        with_ids(message)
        for listener in self._listeners:
            if not (unless_seen and message.id in listener.seen_messages):
                listener.seen_messages.add(message.id)
                listener.send(self._task.run.path, "messages", (message, metadata))

    def note_input(self, state: Any) -> None:
        for listener in self._listeners:
            listener.seen_messages.update(message.id for message in _messages_in(state))

    def note_result(self, result: Any) -> None:
        for message in _messages_in(result):
            self.send(message, self._task.config["metadata"], unless_seen=True)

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
            self.send(message, self._models[about["run_id"]], unless_seen=False)

    def on_llm_end(self, response: Any, **about: Any) -> None:
        metadata = self._models.pop(about["run_id"], None)
        if metadata is not None and response.generations and response.generations[0]:
            self.send(response.generations[0][0].message, metadata, unless_seen=True)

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
