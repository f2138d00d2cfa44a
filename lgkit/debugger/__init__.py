"""A time-travel debugger with no display of its own. `lgkit.debug` adds the panel to it."""

from lgkit.debugger._breakpoints import Breakpoint
from lgkit.debugger._debugger import Debugger
from lgkit.debugger._move import Move

__all__ = ["Breakpoint", "Debugger", "Move"]
