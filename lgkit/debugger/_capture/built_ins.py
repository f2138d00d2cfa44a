"""Know the tools that agent libraries bring, and that do not act on the world.

Such a tool is part of the agent's own working. If it were answered in place of being called, a
sub-agent would not run, or a file would be missing from the state.
"""

from typing import Any, Literal, TypeAlias

from lgkit._introspect import captured, function_behind, is_a

Reach: TypeAlias = Literal["world", "agent", "state"]
"""What a call acts on: anything at all, only a sub-agent, or only the graph's state."""

_BY_MODULE: dict[str, Reach] = {
    "deepagents.middleware.subagents": "agent",
    "langchain.agents.middleware.todo": "state",
    "langgraph_supervisor.handoff": "state",
}
_FILES = "deepagents.middleware.filesystem"


def reach_of(tool: Any, arguments: Any) -> Reach:
    """A deep agent's files are in its state, unless it was given a disk, a store or a sandbox."""
    function = function_behind(getattr(tool, "func", None))
    if function is None:
        return "world"
    if function.__module__ != _FILES:
        return _BY_MODULE.get(function.__module__, "world")
    backend = next((each.backend for each in captured(function) if hasattr(each, "backend")), None)
    path = arguments.get("file_path") if isinstance(arguments, dict) else None
    if isinstance(path, str) and is_a(backend, "deepagents.backends.composite", "CompositeBackend"):
        backend = _routed(backend, path)
    return "state" if is_a(backend, "deepagents.backends.state", "StateBackend") else "world"


def _routed(composite: Any, path: str) -> Any:
    from posixpath import normpath

    whole = normpath("/" + path.replace("\\", "/").lstrip("/")) + "/"
    routes = (each for prefix, each in composite.sorted_routes if whole.startswith(prefix))
    return next(routes, composite.default)
