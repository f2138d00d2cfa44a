"""`EphemeralValue`, under the path that LangGraph has for it."""

from lgkit._engine.channels import EphemeralValue

__all__ = ["EphemeralValue"]
