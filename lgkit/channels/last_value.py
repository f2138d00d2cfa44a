"""`LastValue`, under the path that LangGraph has for it."""

from lgkit._engine.channels import LastValue

__all__ = ["LastValue"]
