"""Check the names of tools that the user gives, since a typo in a policy would let a tool act."""

from collections.abc import Iterable, Mapping
from types import CodeType, FunctionType
from typing import Any

from lgkit._introspect import is_tool, is_users
from lgkit._text import nearest, preview, suggest
from lgkit.debugger._marks import reachable

_MAY_BRING_TOOLS = frozenset(
    {"invoke", "ainvoke", "stream", "astream", "batch", "abatch", "run", "arun", "override"}
)
"""Names in a user's code by which it may call a tool or an agent that it makes as it runs."""


def checked_policies(tools: Any) -> dict[str, Any]:
    """Return the policies by name, or raise if `tools` is not a dict of them."""
    if not isinstance(tools, Mapping | None):
        raise TypeError(f'tools is a dict such as {{"refund": "once"}}, not {preview(tools)}.')
    tools = {name: _function_of(policy) for name, policy in (tools or {}).items()}
    for name, policy in tools.items():
        if not (callable(policy) or (isinstance(policy, str) and policy.strip() == "once")):
            raise ValueError(
                f'The policy of tool {name!r} is "once" or a function, not {preview(policy)}.'
            )
    return {checked_name(name): p if callable(p) else "once" for name, p in tools.items()}


def _function_of(policy: Any) -> Any:
    parts = (getattr(policy, form, None) for form in ("func", "coroutine"))
    return next(filter(None, parts), policy) if is_tool(policy) else policy


def checked_name(tool: Any) -> str:
    """Return a tool's name, given that name or the tool."""
    name = tool.name if is_tool(tool) else getattr(tool, "__name__", tool)
    if not isinstance(name, str):
        raise TypeError(f"A tool is given by its name, not by {preview(tool)}.")
    return name.strip()


def tools_in(graph: Any) -> list[str]:
    return [each.name for each in reachable([graph]) if is_tool(each)]


def doubts_about(names: Iterable[str], graphs: Iterable[Any], called: Iterable[str]) -> list[str]:
    """Raise for a name that the graphs are known not to have. Return a warning for any in doubt."""
    parts = [part for graph in graphs for part in reachable([graph])]
    known = dict.fromkeys([*(each.name for each in parts if is_tool(each)), *called])
    functions = (each for each in parts if isinstance(each, FunctionType) and is_users(each))
    may_have_more = any(_may_bring_tools(each.__code__) for each in functions)
    doubts = []
    for name in (name for name in names if name != "*" and name not in known):
        if _is_misspelt(name, known) or not may_have_more:
            raise ValueError(f"The graph has no tool {name!r}. {suggest(name, known)}")
        doubts.append(
            f"No tool {name!r} was found in the graph, though its code may make one as it runs. "
            f"Check the spelling. {suggest(name, known)}"
        )
    return doubts


def _is_misspelt(name: str, known: Iterable[str]) -> bool:
    from difflib import SequenceMatcher

    near = nearest(name, known)
    return (
        bool(near) and SequenceMatcher(None, name.casefold(), str(near).casefold()).ratio() >= 0.8
    )


def _may_bring_tools(code: CodeType) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return not _MAY_BRING_TOOLS.isdisjoint(code.co_names) or any(map(_may_bring_tools, inner))
