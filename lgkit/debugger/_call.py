"""One call of the trace, to read and to ask again."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lgkit._introspect import is_message
from lgkit._text import preview, visible
from lgkit.debugger import _tables
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._span import Span

if TYPE_CHECKING:
    from pandas import DataFrame

_WIDTH = 100
_MOST_SHOWN = 8
_LACKS = {"system": "system prompt", "tools": "tools or settings"}


class Call:
    """A row of `Debugger.trace`, as `Debugger.call` returns it. Its values are copies.

    The debugger makes these. There is no need to make one yourself.

    Args:
        span: The record of the call.
        graph: Where to look for the model of a call that was read from a file, or None.
        secrets: What the text of an error must not show.

    Attributes:
        id: Its id in the trace.
        kind: `agent`, `model`, `tool`, `task` or `store`.
        name: The name of what was called.
    """

    def __init__(self, span: Span, graph: Any, secrets: tuple[str, ...]) -> None:
        self._span, self._graph, self._secrets = span, graph, secrets
        self.id, self.kind, self.name = span.id, span.kind, span.name

    @property
    def status(self) -> str:
        """`running`, `done`, `failed` or `interrupted`."""
        return self._span.status

    @property
    def input(self) -> Any:
        """What it was given, such as a tool's arguments."""
        return copied(self._span.input)

    @property
    def output(self) -> Any:
        """What it returned, or its error in one line."""
        return copied(self._span.output)

    @property
    def messages(self) -> list[Any]:
        """What a chat model read, with the system prompt, or the messages that an agent got."""
        return list(map(copied, self._messages()))

    @property
    def tools(self) -> list[Any]:
        """The tools that a model was offered, in its provider's format."""
        return list(map(copied, self._span.details.get("tools", ())))

    @property
    def settings(self) -> dict[str, Any]:
        """The rest of a model's request, such as `temperature`, with `***` for a secret."""
        return dict(copied(self._span.details.get("settings", {})))

    @property
    def missing(self) -> tuple[str, ...]:
        """Which of `system` and `tools` were not recorded, so that `retry` must be given them."""
        details = self._span.details
        if not self._is_a_chat() or "keywords" in details:
            return ()
        return ("system", "tools") if self._span.is_rebuilt else ("tools",)

    def retry(
        self,
        *,
        system: str | None = None,
        messages: Sequence[Any] | None = None,
        model: Any = None,
        n: int = 1,
        **settings: Any,
    ) -> "DataFrame":
        """Send a chat model's request again. No tool runs, and the tree is not changed.

        The DataFrame has a row for each reply, with `output, status, input_tokens, cached_tokens,
        output_tokens, cost, seconds`. The `output` of a request that failed is its error.

        Args:
            system: Takes the place of the system messages at the start. `""` removes them.
            messages: Takes the place of all the messages, the system prompt among them.
            model: A chat model to ask instead, of any provider. It gets the same tools, and those
                of the original's settings that it does not set itself.
            n: How many times to ask, one after another.
            settings: Changes to the request, such as `temperature=1` or `tools=[...]`. None
                removes a setting.
        """
        asked = self._asked(system=system, messages=messages, model=model, n=n, **settings)
        return _tables.retries(list(asked))

    def _asked(
        self,
        *,
        system: str | None = None,
        messages: Sequence[Any] | None = None,
        model: Any = None,
        n: int = 1,
        **settings: Any,
    ) -> Iterator[Span]:
        """Check the arguments at once. Each request is sent when its reply is asked for."""
        from lgkit.debugger import _retry

        if not self._is_a_chat():
            raise TypeError(
                f"Only a chat model's call can be asked again, and {self.id!r} is a call of the "
                f"{self.kind} {self.name!r}. To run it again, fork before its step."
            )
        if type(n) is not int or n < 1:
            raise ValueError(f"n is how many times to ask, so 1 or more, and not {preview(n)}.")
        given = {"system": system is not None or messages is not None, "tools": "tools" in settings}
        if lacking := [name for name in self.missing if not given[name]]:
            empty = " and ".join(
                'system=""' if name == "system" else "tools=[]" for name in lacking
            )
            what = ", ".join(_LACKS[name] for name in lacking)
            raise ValueError(
                f"The record of call {self.id!r} has no {what}, so this would be another request. "
                f"Pass {'= and '.join(lacking)}=, or {empty} to send none."
            )
        prompt = _retry.prompt(self.messages if messages is None else messages, system)
        request = _retry.request(self._span, self._graph, model, settings)
        return (_retry.ask(request, prompt, self._secrets) for _ in range(n))

    def _is_a_chat(self) -> bool:
        return self.kind == "model" and isinstance(self._span.input, list)

    def _messages(self) -> list[Any]:
        given = self._span.input
        if self.kind == "agent" and isinstance(given, dict):
            given = given.get("messages")
        if self.kind not in ("model", "agent") or not isinstance(given, list):
            return []
        if all(map(is_message, given)):
            return given
        from langchain_core.messages import convert_to_messages

        try:
            return convert_to_messages(given)
        except (ValueError, NotImplementedError):
            return []

    def __repr__(self) -> str:
        span, messages = self._span, self._messages()
        lines = [(message.type, _said(message)) for message in messages]
        if (hidden := len(lines) - _MOST_SHOWN) > 1:
            lines[2 : 2 + hidden] = [("…", f"{hidden} more messages")]
        if not messages:
            lines.append(("input", preview(span.input, _WIDTH)))
        if tools := span.details.get("tools"):
            lines.append(("tools", _cut(", ".join(map(_tool_name, tools)))))
        if settings := span.details.get("settings"):
            lines.append(("settings", preview(settings, _WIDTH)))
        if self.missing:
            lines.append(("not kept", ", ".join(map(_LACKS.__getitem__, self.missing))))
        output = span.output
        if self.kind == "agent" and isinstance(output, dict) and output.get("messages"):
            output = output["messages"][-1] if type(output["messages"]) is list else output
        lines.append(("output", _said(output)))
        head = f"<Call {self.id}: {self.kind} {_cut(self.name)}, {self.status}>"
        return "\n".join([head, *(f"  {label:<9}{text}" for label, text in lines)])


def replies(call: Call, changes: Mapping[str, Any]) -> Iterator[Span]:
    """Do what `retry` does with these arguments, a reply at a time and without pandas."""
    return call._asked(**changes)


def _said(value: Any) -> str:
    if not is_message(value):
        return _cut(value) if isinstance(value, str) else preview(value, _WIDTH)
    calls = (
        f"{call['name']}({preview(call['args'])})" for call in vars(value).get("tool_calls", ())
    )
    return _cut(" ".join(filter(None, [value.text, *calls])))


def _cut(text: str) -> str:
    return visible(text[:_WIDTH].replace("\n", " ")) + ("…" if len(text) > _WIDTH else "")


def _tool_name(tool: Any) -> str:
    if not isinstance(tool, dict):
        return str(getattr(tool, "name", type(tool).__name__))
    return str(tool.get("function", tool).get("name") or tool.get("type", "?"))
