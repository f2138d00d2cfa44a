"""The form for tool calls that wait for approval."""

from typing import Any

from lgkit.debugger._view import ABSENT, Approval, Decision, View
from lgkit.widgets import _fields
from lgkit.widgets._json import Json, record
from lgkit.widgets._words import block, line

_MOST_ARGUMENTS = 50
_LONGEST_DESCRIPTION = 1_000


def approvals(view: View) -> Json | None:
    """Describe the calls that wait, if any do."""
    calls = [_call(approval) for approval in view.approvals]
    return {"at": view.at, "calls": calls} if calls else None


def _call(approval: Approval) -> Json:
    arguments = _arguments(approval)
    # The middleware's own description only repeats the tool and its arguments.
    about = approval.description.removesuffix(f"\n\nTool: {approval.tool}\nArgs: {approval.args}")
    about = about.removeprefix("Tool execution requires approval").strip()
    return record(
        question=approval.question,
        tool=line(approval.tool),
        agent=approval.agent and line(approval.agent),
        about=block(about, _LONGEST_DESCRIPTION),
        allowed=list(approval.allowed),
        fields=[_fields.field(*argument) for argument in arguments[:_MOST_ARGUMENTS]],
        more=max(0, len(arguments) - _MOST_ARGUMENTS),
    )


def _arguments(approval: Approval) -> list[tuple[str, Any]]:
    left_out = approval.optional if "edit" in approval.allowed else ()
    return [*approval.args.items(), *((name, ABSENT) for name in left_out)]


def decisions(view: View, action: Json) -> list[Decision]:
    """Read what the form sent: for each call a `type`, a `message` and the `edits` by position."""
    waiting, sent = view.approvals, action["calls"]
    asked = [approval.question for approval in waiting]
    if view.at != action["at"] or asked != [each["question"] for each in sent]:
        raise ValueError("Those calls are no longer the ones that are waiting.")
    found = []
    for number, (approval, choice) in enumerate(zip(waiting, sent, strict=True), 1):
        try:
            found.append(_decision(approval, choice))
        except ValueError as error:
            which = f"Call {number}, {line(approval.tool)}: " if len(sent) > 1 else ""
            raise ValueError(f"{which}{error}") from None
    return found


def _decision(approval: Approval, choice: Json) -> Decision:
    if choice["type"] != "approve":
        message = choice.get("message", "").strip()
        if choice["type"] == "respond" and not message:
            raise ValueError("Type the reply that the model is to get in the tool's place.")
        return Decision(choice["type"], message=message)
    arguments, edits = _arguments(approval), {}
    for position, text in choice.get("edits", ()):
        name, old = arguments[position]
        edits[name] = _fields.typed(name, text, old)
    if edits or "approve" not in approval.allowed:
        return Decision("edit", edits)
    return Decision("approve")
