"""Read the questions that ask whether a tool may be called, and put decisions in their words.

Three forms of question are known. LangChain's `HumanInTheLoopMiddleware` asks about all the calls
of a reply in one question, or about each call in its own. The third is a `HumanInterrupt`, alone or
in a list. Only their shapes are relied on, so a file can be read without LangChain.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from lgkit._text import listed, preview, suggest
from lgkit.debugger._changes.diff import same
from lgkit.debugger._span import Span

_DECISIONS = ("approve", "edit", "reject", "respond")
_FLAGS = {
    "approve": ("allow_accept",),
    "edit": ("allow_edit",),
    "reject": ("allow_ignore", "allow_respond"),
    "respond": ("allow_respond",),
}
"""For each decision, the flags of a `HumanInterrupt`, one of which must be set."""
_JSON_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list | tuple,
    "object": dict,
    "null": type(None),
}


class Approval(NamedTuple):
    """A tool call that waits for a decision.

    Attributes:
        question: The id of the question. Several calls may share one.
        tool: The tool's name.
        args: The call's arguments.
        description: What the question says about the call, or nothing.
        allowed: Which of `approve`, `edit`, `reject` and `respond` may be decided.
        optional: The names of the tool's other arguments, where they are known.
        types: The JSON types that each argument may have, where they are known.
        agent: The sub-agent whose model asked for the call, if it is known to be one.
    """

    question: str
    tool: str
    args: dict[str, Any]
    description: str
    allowed: tuple[str, ...]
    optional: tuple[str, ...] = ()
    types: Mapping[str, Sequence[str]] = {}
    agent: str | None = None


class Decision(NamedTuple):
    """What is to become of one call.

    Attributes:
        type: `approve`, `edit`, `reject`, or `respond` to answer in the tool's place.
        args: For `edit`, the arguments to change. The others stay.
        message: The reason for `reject`, or the answer for `respond`.
    """

    type: str
    args: Mapping[str, Any] | None = None
    message: str = ""


def approvals_in(interrupts: Iterable[Any], spans: Sequence[Span] = ()) -> list[Approval]:
    """Return the calls that some questions ask about. Models' `spans` describe the tools."""
    found = [each for interrupt in interrupts for each in _read(interrupt)]
    return [_described(each, spans)._replace(agent=_asker(each, spans)) for each in found]


def ask_the_same(one: Any, other: Any) -> bool:
    """Tell whether two questions are about equal calls, so that one decision holds for both."""
    calls = [[(each.tool, each.args) for each in _read(asked)] for asked in (one, other)]
    return same(*calls)


def for_all(approvals: Sequence[Approval], decision: Decision) -> list[Decision]:
    """Return one decision for every call, unless it is an edit and there are several."""
    if decision.type == "edit" and len(approvals) > 1:
        raise ValueError(
            f"Arguments edit one call, and {len(approvals)} are waiting: "
            f"{listed(each.tool for each in approvals)}. Approve them as they are, or decide "
            "each in the panel or with resume()."
        )
    return [decision] * len(approvals)


def answers_for(
    interrupts: Iterable[Any], approvals: Sequence[Approval], decisions: Sequence[Decision]
) -> dict[str, Any]:
    """Return the answers by question id, or raise if any decision does not fit its call."""
    pairs = _paired(approvals, decisions)
    own = {asked.id: [p for p in pairs if p[0].question == asked.id] for asked in interrupts}
    return {asked.id: _answer(asked.value, own[asked.id]) for asked in interrupts if own[asked.id]}


def _paired(
    approvals: Sequence[Approval], decisions: Sequence[Decision]
) -> list[tuple[Approval, Decision]]:
    if len(decisions) != len(approvals):
        raise ValueError(
            f"Give one decision for each call that waits, which are "
            f"{listed(each.tool for each in approvals)}. There were {len(decisions)}."
        )
    pairs = list(zip(approvals, decisions, strict=True))
    for approval, decision in pairs:
        _check(approval, decision)
    return pairs


def _read(interrupt: Any) -> list[Approval]:
    """Return the calls in one question. A question of any other shape has none."""
    value = interrupt.value

    def approval(name: Any, args: Any, about: Any, allowed: Any, *declared: str) -> Approval:
        if not (isinstance(name, str) and isinstance(args, Mapping)):
            raise TypeError
        kinds = tuple(kind for kind in _DECISIONS if kind in allowed)
        return Approval(interrupt.id, name, dict(args), str(about or ""), kinds, declared)

    try:
        if _has(value, "action_requests"):
            allowed = {c["action_name"]: c["allowed_decisions"] for c in value["review_configs"]}
            return [
                approval(call["name"], call["args"], call.get("description"), allowed[call["name"]])
                for call in value["action_requests"]
            ]
        if _is_per_call(value):
            kinds, declared = _in_schema(getattr(interrupt, "response_schema", None))
            about = value.get("description")
            return [approval(value["name"], value["args"], about, kinds, *declared)]
        requests = value if isinstance(value, list | tuple) else [value]
        if not all(_has(each, "action_request") for each in requests):
            return []
        return [
            approval(
                each["action_request"]["action"],
                each["action_request"]["args"],
                each.get("description"),
                [kind for kind, flags in _FLAGS.items() if any(map(each["config"].get, flags))],
            )
            for each in requests
        ]
    except (AttributeError, KeyError, TypeError):
        return []


def _has(value: Any, key: str) -> bool:
    return isinstance(value, Mapping) and key in value


def _is_per_call(value: Any) -> bool:
    return _has(value, "type") and same(value["type"], "tool_approval")


def _in_schema(schema: Any) -> tuple[Sequence[str], Sequence[str]]:
    """Return the decisions and the tool's arguments that the JSON schema of an answer names."""
    if not schema:
        return _DECISIONS, ()

    def properties(part: Mapping[str, Any]) -> Any:
        name = part.get("$ref", "").rpartition("/")[2]
        return schema.get("$defs", {}).get(name, part).get("properties", {})

    choices = {p["type"]["const"]: p for p in map(properties, schema.get("oneOf", [schema]))}
    if "edit" not in choices:
        return list(choices), ()
    return list(choices), list(properties(properties(choices["edit"]["edited_action"])["args"]))


def _described(approval: Approval, spans: Sequence[Span]) -> Approval:
    """Add what a model was last told of the tool's arguments."""
    told = (tool for span in reversed(spans) for tool in span.details.get("tools") or ())
    described = (tool.get("function", tool) for tool in told if isinstance(tool, Mapping))
    tool: Mapping[str, Any] = next((t for t in described if t.get("name") == approval.tool), {})
    schema = tool.get("parameters") or tool.get("input_schema") or {}
    declared = schema.get("properties") or {}
    return approval._replace(
        optional=tuple(name for name in approval.optional or declared if name not in approval.args),
        types={name: types for name, part in declared.items() if (types := _types_in(part))},
    )


def _types_in(schema: Any) -> list[str]:
    """Return the types that a JSON schema allows, or none if it does not plainly say."""
    parts = schema.get("anyOf", [schema]) if isinstance(schema, Mapping) else []
    types = [part.get("type") if isinstance(part, Mapping) else None for part in parts]
    return [*map(str, types)] if all(str(each) in _JSON_TYPES for each in types) else []


def _asker(approval: Approval, spans: Sequence[Span]) -> str | None:
    """Return the name of the waiting agent whose model asked for a call, if only one fits."""
    waiting = {s.id: s.name for s in spans if s.kind == "agent" and s.status == "interrupted"}
    names = {
        waiting[span.parent]
        for span in spans
        if span.kind == "model" and span.parent in waiting
        for call in getattr(span.result, "tool_calls", ())
        if call["name"] == approval.tool and same(call["args"], approval.args)
    }
    return names.pop() if len(names) == 1 else None


def _check(approval: Approval, decision: Decision) -> None:
    tool = approval.tool
    if decision.type not in approval.allowed:
        raise ValueError(
            f"The call of {tool!r} does not allow the decision {preview(decision.type)}. "
            f"It allows {listed(approval.allowed) or 'none'}."
        )
    if not isinstance(decision.message, str):
        raise TypeError(f"A reason or a response is text, not {preview(decision.message)}.")
    if decision.args and decision.type != "edit":
        raise ValueError(f"Only the decision 'edit' takes arguments, and not {decision.type!r}.")
    known = [*approval.args, *approval.optional]
    for name, value in (decision.args or {}).items():
        if name not in known:
            hint = suggest(name, known) if known else "It has none."
            raise ValueError(f"The call of {tool!r} has no argument {name!r}. {hint}")
        types = approval.types.get(name)
        if types and not any(_is_of_type(value, each) for each in types):
            raise ValueError(
                f"The argument {name!r} of {tool!r} takes {' or '.join(types)}, and not "
                f"{preview(value)}. The call still waits."
            )


def _is_of_type(value: Any, name: str) -> bool:
    """A value that JSON has no type for, such as a date, is left for the tool to judge."""
    if not isinstance(value, tuple(_JSON_TYPES.values())):
        return True
    if name == "integer" and isinstance(value, float):
        return value.is_integer()
    return isinstance(value, _JSON_TYPES[name]) and (name == "boolean") == isinstance(value, bool)


def check_answer(interrupt: Any, answer: Any) -> None:
    """Raise unless an answer to the middleware's question has a valid decision for each call.

    The middleware would fail the step instead, and over an answer such as True with no word of why.
    """
    if not (_has(interrupt.value, "review_configs") and (approvals := _read(interrupt))):
        return
    decisions = answer["decisions"] if _has(answer, "decisions") else None
    if not (isinstance(decisions, list | tuple) and all(_has(each, "type") for each in decisions)):
        raise TypeError(
            f"This question takes decisions about tool calls, and not {preview(answer)}. "
            "Call approve() or reject(reason)."
        )
    _paired(approvals, [Decision(each["type"]) for each in decisions])


def _answer(value: Any, pairs: Sequence[tuple[Approval, Decision]]) -> Any:
    """Return the answer to one question, in the form that goes with the question's own."""
    if _has(value, "action_requests"):
        return {"decisions": [_for_middleware(*pair) for pair in pairs]}
    if _is_per_call(value):
        return _for_middleware(*pairs[0])
    if isinstance(value, Mapping):
        return _human_response(value["config"], *pairs[0])
    return [_human_response(each["config"], *p) for each, p in zip(value, pairs, strict=True)]


def _for_middleware(approval: Approval, decision: Decision) -> dict[str, Any]:
    if decision.type == "edit":
        args = {**approval.args, **(decision.args or {})}
        return {"type": "edit", "edited_action": {"name": approval.tool, "args": args}}
    if decision.type == "respond" or (decision.type == "reject" and decision.message):
        return {"type": decision.type, "message": decision.message}
    return {"type": decision.type}


def _human_response(
    config: Mapping[str, Any], approval: Approval, decision: Decision
) -> dict[str, Any]:
    if decision.type in ("approve", "edit"):
        action = {"action": approval.tool, "args": {**approval.args, **(decision.args or {})}}
        return {"type": "accept" if decision.type == "approve" else "edit", "args": action}
    if decision.type == "reject" and not decision.message:
        if not config.get("allow_ignore"):
            raise ValueError(f"The call of {approval.tool!r} cannot be ignored. Give a reason.")
        return {"type": "ignore", "args": None}
    if not config.get("allow_respond"):
        raise ValueError(f"The call of {approval.tool!r} takes no reason. Reject it without one.")
    return {"type": "response", "args": decision.message}
