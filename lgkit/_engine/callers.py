"""Find the task that is calling a graph, which makes that graph a subgraph.

The task may be one of LangGraph's. The bridge then gives a stand-in for it, so that the rest of the
engine need not know.
"""

from collections.abc import Mapping
from typing import Any

from lgkit._context import langchain_config_variable, running_task
from lgkit._engine import configs
from lgkit._engine.actions import warn
from lgkit._engine.listener import Listener, hearing_only_calls
from lgkit._engine.program import Executable
from lgkit._engine.task import Scope, current_scope
from lgkit._imports import when_imported
from lgkit._langgraph import LGKIT_TASK, TASK_ID, entries_for, is_task_of_langgraph, nesting


def find_caller(
    graph: Executable, given: Mapping[str, Any] | None
) -> tuple[Scope | None, dict[str, Any]]:
    """Return the scope that is calling `graph` as a subgraph, if any, and the call's whole config.

    A call with a `thread_id` of its own is no subgraph but a separate run. So is a call from a
    task that has ended. Both still inherit the rest of the surrounding config.
    """
    config = configs.merge(graph.config, given)
    configurable = config["configurable"]
    scope: Any = running_task.get() or configurable.get(LGKIT_TASK)
    variable = langchain_config_variable()
    around = (variable and variable.get()) or (scope.config if scope else None)
    if scope or around or TASK_ID in configurable:
        scope, config = _within(scope, around or {}, config)
    if "recursion_limit" in graph.config and given and configs.has_langchain_limit(given):
        config["recursion_limit"] = graph.config["recursion_limit"]
    return scope, config


def _within(
    scope: Any, around: Mapping[str, Any], config: dict[str, Any]
) -> tuple[Scope | None, dict[str, Any]]:
    """Do so for a call from inside a node or a Runnable, whose config is `around`."""
    given = config["configurable"]
    separate = "thread_id" in given and not given.get("checkpoint_ns")
    nearest = given if TASK_ID in given else around.get("configurable") or {}
    if is_task_of_langgraph(nearest):
        scope = None if separate else nesting().StandIn(nearest)
    elif scope is not None and (separate or scope.task.ended):
        scope, separate = None, True
    if separate:
        around = configs.without_address(around)
        if LGKIT_TASK in given or TASK_ID in given:
            config = configs.without_address(config)
            config["configurable"]["thread_id"] = given.get("thread_id")
    inherited = {k: v for k, v in around.items() if k not in ("run_id", "run_name")}
    config = configs.without_langgraph(configs.merge(inherited, config))
    if separate and TASK_ID in nearest:
        config = nesting().without_streams(config)
    return scope, config


def listeners_above(scope: Scope | None) -> list[Listener]:
    """Return the streams that a run reports to besides its own. `scope` is what called it."""
    if scope:
        return [each for each in scope.task.run.listeners if each.subgraphs]
    around = current_scope()
    return hearing_only_calls(around.task.run.listeners) if around else []


def _catch_up(_: object) -> None:
    """Let LangGraph find the task whose own code has just imported it, as if it had been loaded."""
    scope, variable = current_scope(), langchain_config_variable()
    if scope is None or variable is None:
        return
    task = scope.task
    entries = entries_for(task)
    task.config["configurable"].update(entries)
    around = variable.get() or task.config
    variable.set({**around, "configurable": {**around["configurable"], **entries}})
    if scope is not task or len(task.at.agenda.tasks()) > 1:
        warn(
            f"Node {task.name!r} was the first to import LangGraph. An agent that is called beside "
            "it in this step gets no context from this graph, and cannot pause it. Move the "
            "import to the top of the file."
        )


when_imported("langgraph.pregel", _catch_up)
