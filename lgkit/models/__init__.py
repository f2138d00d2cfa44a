"""Chat models that need no key and no network, and one switch to a real model."""

from lgkit.models._chat import Chat, call
from lgkit.models._choose import chat_model, recorded
from lgkit.models._scripted import ScriptedChatModel

__all__ = ["Chat", "ScriptedChatModel", "call", "chat_model", "recorded"]
