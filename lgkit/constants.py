"""The reserved names: `START` and `END`, the key of pending questions, and two tags."""

from typing import Final

from lgkit._aliases import aliases as _aliases

__all__ = ["END", "INTERRUPT", "START", "TAG_HIDDEN", "TAG_NOSTREAM"]

START: Final = "__start__"
"""Where a run begins. An edge from it leads to a first node."""
END: Final = "__end__"
"""Where a branch of a run ends. The run ends when no branch is left."""
INTERRUPT: Final = "__interrupt__"
"""The key under which a result or a stream holds the pending questions."""
TAG_NOSTREAM: Final = "nostream"
"""A model with this tag stays out of the `messages` stream."""
TAG_HIDDEN: Final = "langsmith:hidden"
"""A run with this tag is hidden by tracers."""


__getattr__ = _aliases(__name__, {"lgkit.types": ["Send", "Interrupt"]})
