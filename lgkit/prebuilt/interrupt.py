"""Conventional shapes for asking a person to review an action, and for the answer.

They are plain dicts to pass to `interrupt` and `Command(resume=...)`. lgkit does not check them or
act on them: the node that asks decides what each answer does.
"""

from typing import Any, Literal

from typing_extensions import TypedDict

__all__ = ["ActionRequest", "HumanInterrupt", "HumanInterruptConfig", "HumanResponse"]


class HumanInterruptConfig(TypedDict):
    """Which kinds of answer the person may give.

    Attributes:
        allow_ignore: They may skip the action.
        allow_respond: They may reply with text.
        allow_edit: They may change the action's arguments.
        allow_accept: They may approve the action as it is.
    """

    allow_ignore: bool
    allow_respond: bool
    allow_edit: bool
    allow_accept: bool


class ActionRequest(TypedDict):
    """An action that the graph wants to take, such as a tool call.

    Attributes:
        action: The action's name.
        args: Its arguments, by name.
    """

    action: str
    args: dict[str, Any]


class HumanInterrupt(TypedDict):
    """A request for review, to pass to `interrupt`.

    Attributes:
        action_request: The action to review.
        config: Which kinds of answer are allowed.
        description: Text that explains the request to the person, or None.
    """

    action_request: ActionRequest
    config: HumanInterruptConfig
    description: str | None


class HumanResponse(TypedDict):
    """The person's answer to a `HumanInterrupt`, to pass in `Command(resume=...)`.

    Attributes:
        type: The kind of answer: "accept", "ignore", "response" or "edit".
        args: The text of a "response", or the `ActionRequest` to carry out, or None.
    """

    type: Literal["accept", "ignore", "response", "edit"]
    args: str | ActionRequest | None
