"""Choose a script's reply to a conversation.

A script is a list of *rules*, each with a key that says when it applies and a reply. A reply that
is a list has *steps*, which are given one after another.

Nothing is remembered between two calls: which step is next is read from the conversation. So a run
that is rewound or forked gets the reply that fits its own history.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic import BaseModel

from lgkit._text import listed, suggest
from lgkit.models._chat import Calls, Chat
from lgkit.models._phrases import Phrase, blanks_in, fill

Reply = str | Calls | AIMessage | dict[str, Any]
_BUILT_IN_BLANKS = ("question", "result", "results", "answer")


@dataclass(frozen=True)
class Wanted:
    """The kind of reply that the caller asked for.

    Attributes:
        data: Structured output, which only a dict in the script can give.
        no_calls: A reply that calls no tool.
        one_call: A reply that calls one tool at most.
    """

    data: bool = False
    no_calls: bool = False
    one_call: bool = False


class _Rule:
    def __init__(self, key: Any, reply: Any) -> None:
        self.key, self.reply = key, reply
        options = key if isinstance(key, tuple) else (key,)
        self.always = ... in options
        self.tests: list[Callable[[Chat], Any]] = [test for test in options if callable(test)]
        phrases = [option for option in options if option is not ... and not callable(option)]
        if not all(isinstance(phrase, str | re.Pattern) for phrase in phrases):
            raise TypeError(
                f"A script cannot have the key {key!r}. Use a phrase, a compiled pattern, a "
                "function of the chat, a tuple of those, or ... for anything else."
            )
        self.phrases = [Phrase(phrase) for phrase in phrases]
        self.needs = blanks_in(reply)
        _steps(reply)

    def find(self, text: str) -> dict[str, Any] | None:
        found = (phrase.find(text) for phrase in self.phrases)
        return next((blanks for blanks in found if blanks is not None), None)


class Script:
    def __init__(self, source: Any) -> None:
        if not isinstance(source, Mapping):
            source = {} if source is None else {...: source}
        self.source = source
        rules = [_Rule(key, reply) for key, reply in source.items()]
        self._rules = sorted(rules, key=lambda rule: rule.always)
        blanks = {name for rule in rules for phrase in rule.phrases for name in phrase.blanks}
        known = [*sorted(blanks), *_BUILT_IN_BLANKS]
        for rule in rules:
            for name in sorted(rule.needs.difference(known)):
                raise ValueError(
                    f"The script's reply to {rule.key!r} has the blank {{{name}}}, which none of "
                    f"its phrases fills. {suggest(name, known)}"
                )

    def reply(self, chat: Chat, wanted: Wanted) -> Reply | None:
        """Return the first fitting rule's next reply, or None."""
        chat = replace(chat, blanks=self._remembered(chat))
        question = chat.question
        built_in = {
            "question": question,
            "result": chat.result,
            "results": "; ".join(chat.results),
            "answer": chat.answer,
        }
        for rule in self._rules:
            found = rule.find(question)
            if found is None and not rule.always and not any(test(chat) for test in rule.tests):
                continue
            matched = replace(chat, blanks={**chat.blanks, **(found or {})})
            values = {**built_in, **matched.blanks}
            if rule.needs <= values.keys():
                steps = [fill(step, values) for step in _steps(rule.reply)]
                if (reply := _next_step(steps, matched, wanted)) is not None:
                    return reply
        return None

    def admit_gap(self, chat: Chat) -> str:
        """Return the reply for a conversation that no rule fits."""
        keys = [rule.key for rule in self._rules if rule.phrases]
        known = f" It knows {listed(keys)}." if keys else ""
        return f"I am a scripted model, and my script has no reply to {chat.question!r}.{known}"

    def _remembered(self, chat: Chat) -> dict[str, Any]:
        """Fill blanks from all that the user and the system prompt said; the latest wins."""
        blanks: dict[str, Any] = {}
        rules = [rule for rule in self._rules if any(phrase.blanks for phrase in rule.phrases)]
        for message in chat.messages:
            if isinstance(message, HumanMessage | SystemMessage):
                for rule in reversed(rules):
                    blanks.update(rule.find(message.text) or {})
        return blanks


def _steps(reply: Any) -> list[Any]:
    steps = reply if isinstance(reply, list) else [reply]
    for step in steps:
        if not (isinstance(step, str | Calls | dict | BaseModel) or callable(step)):
            raise TypeError(
                f"A script cannot reply with {step!r}. Use text, call(...), a dict for structured "
                "output, a function of the chat, or a list of those to give one after another."
            )
    return [
        step.model_dump(mode="json", by_alias=True)
        if isinstance(step, BaseModel) and not isinstance(step, AIMessage)
        else step
        for step in steps
    ]


def _next_step(steps: list[Any], chat: Chat, wanted: Wanted) -> Reply | None:
    """Return the first step that has not been given since the user's latest message.

    When all have been given, the last one is repeated. If that is a tool call, the tools' results
    are reported in its place, so that an agent does not loop for ever.
    """
    said = (message for message in chat.since_question if isinstance(message, AIMessage))
    last: Reply | None = None
    for last in _fitting(steps, chat, wanted):
        # Other agents' messages may lie between this script's own, so look ahead for each step.
        if not any(_tool_names(message) == _tool_names(last) for message in said):
            return last
    if last is not None and _tool_names(last):
        return "; ".join(chat.results) or chat.answer
    return last


def _fitting(steps: list[Any], chat: Chat, wanted: Wanted) -> Iterator[Reply]:
    """Yield the steps that are of the wanted kind, calling those that are functions."""
    only_data = all(isinstance(step, dict) for step in steps)
    for step in steps:
        if callable(step):
            if (made := step(chat)) is not None:
                yield from _fitting(_steps(made), chat, wanted)
        elif isinstance(step, dict):
            if wanted.data or only_data:
                yield step
        elif wanted.data or (wanted.no_calls and _tool_names(step)):
            continue
        elif isinstance(step, Calls) and wanted.one_call:
            yield from (Calls((one,), "" if i else step.text) for i, one in enumerate(step.calls))
        else:
            yield step


def _tool_names(reply: Reply) -> list[str]:
    if isinstance(reply, AIMessage):
        return [call["name"] for call in reply.tool_calls]
    return [name for name, _ in reply.calls] if isinstance(reply, Calls) else []
