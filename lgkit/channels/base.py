"""`BaseChannel`, under the path that LangGraph has for it."""

from lgkit._engine.channels import BaseChannel

__all__ = ["BaseChannel"]
