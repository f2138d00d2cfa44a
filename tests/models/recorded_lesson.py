"""The lesson that the stored recordings hold.

`python -m tests.models.recorded_lesson FILE` records it, for a new version of the format.
"""

import os
import sys
from unittest import mock

from langchain_core.messages import ToolMessage
from pydantic import BaseModel

from lgkit.models import chat_model
from tests.models.openai_server import OpenAIServer

REPLIES = [
    [("stock", {"product": "绿茶"})],
    "还有 3",
    "不客气",
    [("Ticket", {"kind": "refund"})],
    "Yes",
]
TAUGHT = [{"product": "绿茶"}, "还有 3", "不客气", "refund", "Yes"]


def stock(product: str) -> int:
    """Count the stock."""


class Ticket(BaseModel):
    kind: str


def teacher(base_url):
    return chat_model(
        base_url=base_url, temperature=0, extra_body={"enable_thinking": False}, logprobs=False
    )


def lesson(model):
    chat, with_tools = (
        [("system", "Answer briefly. " * 15), "绿茶有货吗？"],
        model.bind_tools([stock]),
    )
    chat.append(asked := with_tools.invoke(chat))
    chat.append(ToolMessage("3", tool_call_id=asked.tool_calls[0]["id"]))
    chat += [answer := with_tools.invoke(chat), "谢谢"]
    return [
        asked.tool_calls[0]["args"],
        answer.content,
        with_tools.invoke(chat).content,
        model.with_structured_output(Ticket).invoke("Refund me").kind,
        model.invoke("Any tea?", stop=["."], extra_body={"top_k": 1}).content,
    ]


if __name__ == "__main__":
    with OpenAIServer(*REPLIES) as server:
        chosen = {
            "LGKIT_MODEL": "loopback",
            "LGKIT_RECORDING": sys.argv[1],
            "no_proxy": "127.0.0.1",
        }
        with mock.patch.dict(os.environ, chosen, OPENAI_BASE_URL=server.base_url):
            assert lesson(teacher(server.base_url)) == TAUGHT
