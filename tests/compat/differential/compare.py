"""Play a case on two runtimes in step, and report the first thing that differs."""

import warnings
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from traceback import format_exception

from tests.compat.clock import VirtualLoop
from tests.compat.differential.cases import Case, describe, pure, source
from tests.compat.differential.excuses import (
    a_subgraph_was_cancelled,
    failure_raced_with_siblings,
    one_node_had_two_triggers,
)
from tests.compat.differential.nested_excuses import (
    differences,
    failure_raced_below_a_task,
    neither_runtime,
    nothing_to_do,
    parallel_tasks_asked_in_a_subgraph,
)
from tests.compat.differential.observe import first_difference, gist
from tests.compat.differential.player import Player

_ASYNC_PARENT = "`Command.PARENT` reaches a node that has an async router"
_UNREADABLE = "Reading a thread after two nodes wrote one key"
_RACE = "A sync sibling finishes after a node has failed"
_TWO_TRIGGERS = "`update_state` without `as_node`, after a join and an edge led to one node at once"
_CANCELLED = "A failure cancels an async subgraph that is running one node"
_NONE_RAN = "`update_state` without `as_node`, on the replay of an edit that no node preceded"
ENDINGS = (_NONE_RAN, _ASYNC_PARENT, _CANCELLED, _TWO_TRIGGERS, _UNREADABLE, _RACE)
"""Why a script can end early, each named by its row in docs/langgraph.md."""
ALL_ASK = "Parallel tasks of a subgraph that each ask a question"


@dataclass
class Mismatch:
    case: Case
    path: tuple
    expected: object
    actual: object
    error: Exception | None
    model: str
    """The runtime that gave what was expected."""

    @property
    def kind(self):
        where = ".".join(part for part in self.path if isinstance(part, str))
        raised = f" ({type(self.error).__name__})" if self.error else ""
        return f"{self.case.script[-1].kind}: {where or 'outcome'}{raised}"

    def __str__(self):
        lines = [
            describe(self.case),
            f"After the last operation, at {list(self.path)}:",
            f"  expected {self.expected!r:.1500} (from {self.model})",
            f"  actual   {self.actual!r:.1500}",
            *([("".join(format_exception(self.error, limit=-2)))] if self.error else []),
            f"To run it again: {source(self.case)}",
        ]
        return "\n".join(lines)


def compare(case, reference, subject, tally=None):
    """Return the first Mismatch, or None. `tally` counts what was played and left out."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        loop = stack.enter_context(closing(VirtualLoop()))
        sides = [(subject, case), (reference, case)]
        if case.graph.crossings:
            sides.append((subject, pure(case)))
        ours, *models = [stack.enter_context(closing(Player(*side, loop))) for side in sides]
        return _play(case, ours, models, Counter() if tally is None else tally)


def _play(case, ours, models, tally):
    """`models` are the players of one runtime that `ours` has matched so far, LangGraph's first.

    Where the runtimes differ on purpose, a mixed graph may follow either. Its history then holds
    the bookkeeping of both, so from there on only the gist is compared.
    """
    parted = False
    for number, op in enumerate(case.script):
        op = models[0].settled(op)
        skip = nothing_to_do(op, models[0]) or (parted and op.depth and op.back and "parted")
        skip = skip or neither_runtime(op, ours)
        rules = [] if skip or _all_langgraph(case) else differences(op, models[0])
        rule = next(iter(rules), None)
        # Under two rules at once, a mixed graph could rightly follow one runtime in each.
        if skip or (rule and (len(models) == 1 or len(rules) > 1)):
            tally[f"left out: {skip or rule}"] += 1
            continue
        tally[f"played: {op.kind}{' in a subgraph' * bool(op.depth)}"] += 1
        ours.error, edited = None, models[0].inside(op)
        *views, actual = [player.see(op, number) for player in (*models, ours)]
        played = replace(case, script=case.script[: number + 1])
        if ending := _ending(op, views[0], models[0], edited):
            tally[f"ended early: {ending}"] += 1
            must_fail = not (parted or rule or ending in (_ASYNC_PARENT, _TWO_TRIGGERS, _NONE_RAN))
            failed = [{"failed": "error" in seen} for seen in (views[0], actual)]
            found = must_fail and first_difference(*failed)
            return Mismatch(played, *found, ours.error, "langgraph") if found else None
        if (parted or rule) and _an_async_router_met_a_command(op, actual, ours):
            tally[f"ended early: {_ASYNC_PARENT}"] += 1
            return None
        if parted := parted or bool(rule):
            *views, actual = map(gist, (*views, actual))
            fitting = [model for model, view in zip(models, views, strict=True) if view == actual]
            if len(fitting) == 1 < len(models):
                tally[f"followed {fitting[0].api.package}: {rule or 'later'}"] += 1
            if fitting:
                models = fitting
                continue
        nearest = -1 if parted and not case.graph.langgraph else 0
        if found := first_difference(views[nearest], actual):
            return Mismatch(played, *found, ours.error, models[nearest].api.package)
    return None


def _all_langgraph(case):
    return case.graph.langgraph and not case.graph.crossings


def _an_async_router_met_a_command(op, seen, player):
    if op.edits or seen.get("error") != "TypeError":
        return False
    was_handing_off = type(player.error.__context__).__name__ == "ParentCommand"
    return was_handing_off and "No synchronous function" in str(player.error)


def _ending(op, seen, player, edited):
    """`edited` sees the graph that an edit was for."""
    # LangGraph's get_state leaves out the task of an input's goto, and so misses the conflict.
    hidden = "error" in seen and player.commands and "only one value" in str(player.error)
    if "unreadable" in seen or hidden:
        return _UNREADABLE
    if _an_async_router_met_a_command(op, seen, player):
        return _ASYNC_PARENT
    ambiguous = "error" in seen and "Ambiguous update" in str(player.error)
    if ambiguous and one_node_had_two_triggers(op, edited):
        return _TWO_TRIGGERS
    if ambiguous and not edited.last_to_run(edited.history[edited.position(op)]):
        return _NONE_RAN
    ran = not op.edits
    if ran and "error" in seen and failure_raced_with_siblings(player):
        return _RACE
    if ran and "error" in seen and a_subgraph_was_cancelled(player.state):
        return _CANCELLED
    if ran and failure_raced_below_a_task(player):
        return _RACE
    if ran and parallel_tasks_asked_in_a_subgraph(seen, player):
        return ALL_ASK
    return None
