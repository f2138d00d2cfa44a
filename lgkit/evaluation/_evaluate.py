"""`evaluate`: check all that was given, and only then run anything."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lgkit._introspect import actions_in
from lgkit._redefinitions import redefinitions
from lgkit._text import preview
from lgkit.debugger._backends.base import shape_of
from lgkit.debugger._backends.head import warn_the_user
from lgkit.debugger._backends.opening import compiled
from lgkit.debugger._moves.step import checked_count
from lgkit.debugger._tool_names import checked_policies, doubts_about
from lgkit.evaluation._checks import MATCHES, read_checks
from lgkit.evaluation._examples import check_contexts, read_examples
from lgkit.evaluation._pool import perform_all
from lgkit.evaluation._report import Report
from lgkit.evaluation._run import Run, Setup
from lgkit.evaluation._store import require_reachable

_OF_ONE_RUN = ("thread_id", "checkpoint_id")


def evaluate(
    graphs: Any,
    examples: Any,
    *,
    checks: Iterable[Callable[..., Any]] = (),
    repeats: int = 1,
    tools: Mapping[str, Any] | None = None,
    context: Any = None,
    config: Mapping[str, Any] | None = None,
    max_concurrency: int = 8,
    outputs: Iterable[str] | None = None,
) -> Report:
    """Run graphs on examples, score each run, and return a report from which any run opens.

    Each run has a fresh thread, and writes nothing to the graph's saver, store or cache. A run or a
    check that raises is a row of the report. Ctrl-C returns what has finished.

    Args:
        graphs: A graph or an entrypoint, of lgkit or LangGraph, or a dict of several by name.
        examples: A list of dicts. Each has `inputs`, and may have a `name`, the expected `outputs`,
            a `context`, and `answers` for its questions in order. Or a DataFrame, whose index names
            the examples and whose columns are their inputs.
        checks: Functions that take any of `inputs`, `outputs`, `reference_outputs` and `trace`.
            Each returns a bool, a number, or a dict with `score` and perhaps `key` and `comment`.
            With none, each key of an example's `outputs` must be equal in the final state.
        repeats: How many times to run each example on each graph.
        tools: By a tool's name, a function to call in its place, or `"once"` to let equal calls
            act once in all the runs of an example. `"*"` stands for every other tool.
        context: The context of every run. An example's dict changes some of its fields.
        config: The config of every run.
        max_concurrency: The most runs that are under way at once.
        outputs: The columns of a DataFrame that hold the expected outputs.
    """
    repeats = checked_count("repeats", repeats, 1)
    at_once = checked_count("max_concurrency", max_concurrency, 1)
    named, config, own_checks = _named(graphs), _checked(config), read_checks(checks)
    shapes = {name: shape_of(graph) for name, graph in named.items()}
    cases = read_examples(examples, outputs, shapes, compared=not own_checks)
    check_contexts(cases, context, named.values())
    policies = checked_policies(tools)
    for doubt in doubts_about(policies, named.values(), ()) if policies else ():
        warn_the_user(doubt)
    expects = any(case.outputs is not None for case in cases)
    used = own_checks or ([MATCHES] if expects else [])
    if expects and own_checks and not any(check.reads_the_expected for check in own_checks):
        warn_the_user(
            "The examples' outputs are not compared with anything, since no check takes "
            "reference_outputs. Give a check that parameter, or give no checks."
        )
    if repeats > 1 and _has_a_model_cache():
        warn_the_user(
            "LangChain's cache would answer every repeat of a prompt alike, and so hide what is "
            "flaky. Call set_llm_cache(None) first."
        )
    setups = [
        Setup(name, graph, used, policies, context, config, not _holds_old_code(name, named), {})
        for name, graph in named.items()
    ]
    runs = [Run(setup, case, n) for setup in setups for case in cases for n in range(repeats)]
    # In this order, a report that is cut short has every graph on the examples that it reached.
    places = {id(case): place for place, case in enumerate(cases)}
    groups: dict[Any, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.repeat, places[id(run.example)])):
        groups.setdefault(id(run.example if "once" in policies.values() else run), []).append(run)
    finished = perform_all(list(groups.values()), at_once)
    return Report(
        _setups=setups, _examples=cases, _repeats=repeats, _runs=[r for r in runs if r in finished]
    )


def _named(graphs: Any) -> dict[str, Any]:
    """Return the graphs by name. A cache would answer every repeat from the first."""
    if isinstance(graphs, list | tuple):
        raise TypeError("Give several graphs as a dict, such as {'old': old, 'new': new}.")
    given = graphs if isinstance(graphs, Mapping) else {"graph": graphs}
    if not given:
        raise ValueError("There are no graphs. Give at least one.")
    named = {}
    for name, graph in given.items():
        if not isinstance(name, str):
            raise TypeError(f"A graph's name is text, not {preview(name, 60)}.")
        named[name] = compiled(graph).copy({"checkpointer": None, "cache": None})
        require_reachable(named[name].store)
    return named


def _checked(config: Any) -> Mapping[str, Any]:
    if not isinstance(config, Mapping | None):
        raise TypeError(f"A config is a dict, not {preview(config)}.")
    config = config or {}
    for key in _OF_ONE_RUN:
        if key in config or key in (config.get("configurable") or {}):
            raise ValueError(f"Each run has a fresh thread. Take {key!r} out of the config.")
    return config  # type: ignore[no-any-return]


def _has_a_model_cache() -> bool:
    settings = sys.modules.get("langchain_core.globals")
    return settings is not None and settings.get_llm_cache() is not None


def _holds_old_code(name: str, graphs: Mapping[str, Any]) -> bool:
    """Tell whether a graph runs a function that was redefined. Warn if none runs the new one."""
    own = list(actions_in(graphs[name]))
    every = [action for graph in graphs.values() for action in actions_in(graph)]
    old = [action for action in own if any(each.changed for each in redefinitions(action, own))]
    found = (each for action in old for each in redefinitions(action, every) if each.changed)
    for function in dict.fromkeys(each.name for each in found):
        warn_the_user(
            f"Graph {name!r} still runs the old {function}(), which was redefined after the graph "
            "was built. To evaluate the new one, build the graph again."
        )
    return bool(old)
