"""Try on a real model the three things that the lessons ask of one."""

from typing import Any

from lgkit._text import preview

_THINKING = "If it is a thinking model, turn that off with LGKIT_EXTRA_BODY: see docs/models.md."


def try_out(model: Any) -> str:
    """Say what the model did. Raise if it cannot reply, call a tool or give a structured reply."""
    from pydantic import BaseModel

    class Order(BaseModel):
        """An order in a tea shop."""

        boxes: int

    def check_stock(product: str) -> int:
        """Count how many boxes of a product are in stock."""
        return 12

    said = preview(model.invoke("Reply with OK.").text, limit=40)
    doing = "call a tool"
    try:
        chat: list[Any] = [("user", "How many boxes of tea are in stock? Use the tool.")]
        with_tool = model.bind_tools([check_stock])
        if not (reply := with_tool.invoke(chat)).tool_calls:
            raise ValueError(f"It answered {preview(reply.text, limit=40)}")
        doing = "read a tool's result"
        results = [
            {"role": "tool", "content": "12", "tool_call_id": c["id"]} for c in reply.tool_calls
        ]
        with_tool.invoke([*chat, reply, *results])
        doing = "give a structured reply"
        if model.with_structured_output(Order).invoke("I order three boxes.") is None:
            raise ValueError("It answered in plain text")
    except Exception as error:
        cause = str(error).rstrip(".")
        raise RuntimeError(
            f"It replied {said}, but failed to {doing}. {cause}. {_THINKING}"
        ) from None
    return f"replied {said}, called a tool, and gave a structured reply"
