"""`UntrackedValue`, under the path that LangGraph has for it."""

from lgkit._engine.channels import UntrackedValue

__all__ = ["UntrackedValue"]
