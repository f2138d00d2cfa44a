"""`Topic`, under the path that LangGraph has for it."""

from lgkit._engine.channels import Topic

__all__ = ["Topic"]
