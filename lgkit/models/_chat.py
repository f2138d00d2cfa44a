"""`Chat`, the conversation that a script reads, and `call`, with which a script calls a tool."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool

HANDOFF_DESTINATION = "__handoff_destination"
HANDED_BACK = "__is_handoff_back"
_HANDOFF_MARKS = frozenset({HANDOFF_DESTINATION, HANDED_BACK})


@dataclass(frozen=True)
class Chat:
    """The conversation that a scripted model was given. A function in a script receives one.

    Its properties, such as `question` and `result`, pick out the parts that are most often needed.

    Attributes:
        messages: All the messages that the model was sent, oldest first.
        tools: The names of the tools that are bound to the model.
        blanks: What the `{blanks}` of the script's phrases have matched in this conversation.
    """

    messages: Sequence[BaseMessage]
    tools: Sequence[str] = ()
    blanks: Mapping[str, Any] = field(default_factory=dict)

    @property
    def question(self) -> str:
        """The latest message from the user; failing that, the system prompt."""
        asked = (m for m in reversed(self.messages) if isinstance(m, HumanMessage))
        return next((str(message.text) for message in asked), self.system)

    @property
    def system(self) -> str:
        """The system prompt, or an empty string."""
        return "\n".join(m.text for m in self.messages if isinstance(m, SystemMessage))

    @property
    def since_question(self) -> Sequence[BaseMessage]:
        """The messages that follow the user's latest."""
        asked = [i for i, m in enumerate(self.messages) if isinstance(m, HumanMessage)]
        return self.messages[asked[-1] + 1 :] if asked else self.messages

    @property
    def results(self) -> list[str]:
        """What tools have returned since the question, oldest first."""
        return self._said(ToolMessage)

    @property
    def result(self) -> str:
        """The latest tool result since the question, or an empty string."""
        return next(reversed(self.results), "")

    @property
    def answer(self) -> str:
        """What an agent last said since the question, such as a worker's conclusion."""
        return next(filter(None, reversed(self._said(AIMessage))), "")

    def _said(self, kind: type[BaseMessage]) -> list[str]:
        return [
            str(message.text)
            for message in self.since_question
            if isinstance(message, kind) and _HANDOFF_MARKS.isdisjoint(message.response_metadata)
        ]


@dataclass(frozen=True)
class Calls:
    """One reply that calls tools, perhaps with some text."""

    calls: tuple[tuple[str, dict[str, Any]], ...]
    text: str = ""

    def __add__(self, other: "Calls") -> "Calls":
        if not isinstance(other, Calls):
            return NotImplemented
        return Calls(self.calls + other.calls, self.text + other.text)

    def __radd__(self, other: str | int) -> "Calls":
        if isinstance(other, str):
            return Calls(self.calls, other + self.text)
        return self if other == 0 else NotImplemented  # So that `sum` works: it starts from 0.


def call(tool: str | BaseTool | Callable[..., Any], /, **arguments: Any) -> Calls:
    """In a script, reply by calling a tool.

    `call(...) + call(...)` makes both calls at once, and `"One moment." + call(...)` adds text.

    Args:
        tool: The tool, its function or its name. It must be bound to the model.
        **arguments: The tool's arguments. Text in them may have blanks, such as "{product}".

    Example:
        chat_model({"Weather in {city}": [call("get_weather", city="{city}"), "It is {result}."]})
    """
    name = tool if isinstance(tool, str) else getattr(tool, "name", getattr(tool, "__name__", None))
    if not isinstance(name, str):
        raise TypeError(f"call() takes a tool or its name first, not {tool!r}.")
    return Calls(((name, arguments),))
