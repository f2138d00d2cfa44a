"""Let a class of lgkit's pass for one of LangGraph's where it annotates a state key.

LangGraph reads an annotation with `isinstance` and `issubclass`. Only its public names are used
here, and it is never imported: a notebook may import it before or after it defines a state class,
so each check looks whether it is loaded by now.
"""

import sys
from typing import TYPE_CHECKING, Any


def loaded(module: str, name: str) -> Any:
    """Return what `langgraph.<module>` has under `name`, or None if that is not loaded."""
    return getattr(sys.modules.get(f"langgraph.{module}"), name, None)


class PassesForLangGraphs(type):
    """Makes a class a subclass of the abstract class of LangGraph's that its `_base` names."""

    _base: tuple[str, str]

    if not TYPE_CHECKING:

        @property
        def __class__(cls):
            # LangGraph asks `isinstance` of an annotation before it asks `issubclass`, and that
            # reads this. It is the last moment to register, and the first at which it surely can.
            if theirs := loaded(*cls._base):
                theirs.register(cls)
            return type(cls)
