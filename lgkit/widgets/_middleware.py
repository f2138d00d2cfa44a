"""Keep an agent's middleware out of the way: short names, and steps that the panel passes over.

`create_agent` makes a node of each hook of each middleware, with a name such as
`HumanInTheLoopMiddleware.after_model`. Most of their steps are *idle*: they leave no trace.
"""

from collections.abc import Callable

from lgkit._text import MIDDLEWARE_HOOK, short_name
from lgkit.debugger import Debugger
from lgkit.debugger._view import TreeNode, View
from lgkit.draw import Diagram, Node

_MOST_PASSED = 100


def with_short_names(diagram: Diagram) -> Diagram:
    """Return a diagram in which a middleware's node has its short name, and its hook below."""

    def renamed(node: Node) -> Node:
        hook = MIDDLEWARE_HOOK.fullmatch(node.name)
        if hook is None:
            return node
        return node.copy(name=short_name(node.name), description=hook[2].replace("_", " "))

    return Diagram({key: renamed(node) for key, node in diagram.nodes.items()}, diagram.edges)


def is_idle(view: View, entry: TreeNode) -> bool:
    """Tell whether to pass over a step. The last of a run is never idle."""
    return bool(entry.next) and changed_nothing(view, entry)


def changed_nothing(view: View, entry: TreeNode) -> bool:
    """Tell whether only middleware ran, and it changed, asked, printed and redirected nothing."""
    if not (entry.nodes and all(map(MIDDLEWARE_HOOK.fullmatch, entry.nodes))):
        return False
    log = entry.log
    if entry.asked or log.prints or log.spans or log.findings:
        return False
    updates = view.updates(entry)
    if any(isinstance(update, dict) and update.get("jump_to") for update in updates):
        return False
    return not (updates and view.changed_keys(entry))


def step_over(debugger: Debugger, is_held: Callable[[View], bool]) -> object:
    """Step until a step is not idle, or a question, a breakpoint or `is_held` says to stop."""
    remote = debugger._remote
    for _ in range(_MOST_PASSED):
        start = remote.view()
        move = debugger.step()
        view = remote.view()
        moved = view.tree_id == start.tree_id and view.at != start.at
        if not moved or move.status != "paused" or not is_idle(view, view.entry):
            break
        if view.breakpoints.intersection(view.next) or is_held(view):
            break
    return move


def back_over(debugger: Debugger) -> object:
    """Go back to the last checkpoint that is not idle, or at which a question was asked."""
    view = debugger._remote.view()
    later, count = view.entry, 1
    while (entry := later.previous) and not later.asked and is_idle(view, entry):
        later, count = entry, count + 1
    return debugger.back(count)
