"""Chat models that need no key and no network, and one switch to a real model.

`chat_model(script)` returns a model that reads its replies from a *script*, which maps phrases to
replies. With the environment variable `LGKIT_MODEL` set, the same call returns a real model.
`recorded` saves a real model's replies in a file and plays them back.

All of these are LangChain chat models, so they work in LangGraph too.
"""

from lgkit.models._chat import Chat, call
from lgkit.models._choose import chat_model, recorded
from lgkit.models._scripted import ScriptedChatModel

__all__ = ["Chat", "ScriptedChatModel", "call", "chat_model", "recorded"]
