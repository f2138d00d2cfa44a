"""Play a case on two runtimes in step, and report the first thing that differs."""

import warnings
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from traceback import format_exception

from tests.compat.clock import VirtualLoop
from tests.compat.differential.cases import Case, describe, source
from tests.compat.differential.excuses import (
    a_subgraph_was_cancelled,
    excuse,
    failure_raced_with_siblings,
    one_node_had_two_triggers,
)
from tests.compat.differential.observe import first_difference
from tests.compat.differential.player import Player

_ASYNC_PARENT = "`Command.PARENT` reaches a node that has an async router"
_UNREADABLE = "Reading a thread after two nodes wrote one key"
_RACE = "A sync sibling finishes after a node has failed"
_TWO_TRIGGERS = "`update_state` without `as_node`, after a join and an edge led to one node at once"
_CANCELLED = "A failure cancels an async subgraph that is running one node"
_NONE_RAN = "`update_state` without `as_node`, on the replay of an edit that no node preceded"
ENDINGS = (_NONE_RAN, _ASYNC_PARENT, _CANCELLED, _TWO_TRIGGERS, _UNREADABLE, _RACE)
"""Why a script can end early, each named by its row in docs/langgraph.md."""


@dataclass
class Mismatch:
    case: Case
    path: tuple
    expected: object
    actual: object
    error: Exception | None

    @property
    def kind(self):
        where = ".".join(part for part in self.path if isinstance(part, str))
        raised = f" ({type(self.error).__name__})" if self.error else ""
        return f"{self.case.script[-1].kind}: {where or 'outcome'}{raised}"

    def __str__(self):
        lines = [
            describe(self.case),
            f"After the last operation, at {list(self.path)}:",
            f"  expected {self.expected!r:.1500}",
            f"  actual   {self.actual!r:.1500}",
            *([("".join(format_exception(self.error, limit=-2)))] if self.error else []),
            f"To run it again: {source(self.case)}",
        ]
        return "\n".join(lines)


def compare(case, reference, subject, tally=None):
    """Return the first Mismatch, or None. `tally` counts what was played and left out."""
    tally = Counter() if tally is None else tally
    with closing(VirtualLoop()) as loop, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours, theirs = Player(subject, case, loop), Player(reference, case, loop)
        for number, op in enumerate(case.script):
            if rule := excuse(op, theirs):
                tally[f"left out: {rule}"] += 1
                continue
            tally[f"played: {op.kind}"] += 1
            ours.error = None
            expected, actual = [{**p.play(op, number), **p.look()} for p in (theirs, ours)]
            ending = _ending(op, expected, theirs)
            if ending:
                tally[f"ended early: {ending}"] += 1
                if ending in (_ASYNC_PARENT, _TWO_TRIGGERS, _NONE_RAN):
                    break
                expected, actual = [{"failed": "error" in seen} for seen in (expected, actual)]
            if difference := first_difference(expected, actual):
                played = replace(case, script=case.script[: number + 1])
                return Mismatch(played, *difference, ours.error)
            if ending:
                break
    return None


def _ending(op, seen, player):
    # LangGraph's get_state leaves out the task of an input's goto, and so misses the conflict.
    hidden = "error" in seen and player.commands and "only one value" in str(player.error)
    if "unreadable" in seen or hidden:
        return _UNREADABLE
    if seen.get("error") == "TypeError" and "No synchronous function" in str(player.error):
        return _ASYNC_PARENT
    ambiguous = "error" in seen and "Ambiguous update" in str(player.error)
    if ambiguous and one_node_had_two_triggers(op, player):
        return _TWO_TRIGGERS
    if ambiguous and not player.last_to_run(player.history[player.position(op)]):
        return _NONE_RAN
    ran = op.kind not in ("edit", "fork")
    if ran and "error" in seen and failure_raced_with_siblings(player):
        return _RACE
    if ran and "error" in seen and a_subgraph_was_cancelled(player.state):
        return _CANCELLED
    return None
