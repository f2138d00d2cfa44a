"""What the comparison allows for in subgraphs' configs, called tasks and mixed graphs.

As in excuses.py, a rule's docstring names the difference, and test_nested_excuses.py shows it.
"""

import re
from dataclasses import replace
from itertools import permutations

from tests.compat.differential import excuses, observe
from tests.compat.runtimes import START


def answering_an_old_pause(op, player):
    """A second answer to the same saved pause"""
    return op.kind == "answer_again"


def running_from_inside_a_subgraph(op, player):
    """Replay from inside a subgraph"""
    return bool(op.depth) and not op.edits


def edit_as_start_would_lose_a_key_that_is_no_input(op, player):
    """`update_state` as START, of a key that the input schema lacks"""
    if not (op.edits and op.depth and "log" in (op.writes or "")):
        return False
    ran = player.last_to_run(player.history[player.position(op)])
    return op.node == START or (not op.node and all(task.name == START for task in ran))


def a_new_input_would_get_the_last_runs_answer(op, player):
    """A new input to an entrypoint that took a plain answer and did not finish"""
    unfinished = player.position(op) in player.plain_answers
    return op.kind == "turn" and player.case.graph.entrypoint and unfinished


def a_plain_answer_would_be_used_twice(op, player):
    """A plain answer before any question was shown, to a node that calls tasks"""
    unasked = op.kind == "answer" and player.sequential and not player.state.interrupts
    several = sum(node.asks for node in _nodes_in(player.case.graph)) > 1
    return unasked and several and bool(player.state.next and player.case.graph.callers)


def an_answer_by_id_would_revive_a_plain_one(op, player):
    """An answer by id, after a plain answer that a `@task` took"""
    if op.kind != "answer_one" or player.position(op) not in player.plain_answers:
        return False
    return any(node.tasks for node in player.case.graph.nodes if node.name in player.state.next)


DIFFERENCES = (
    a_plain_answer_would_be_used_twice,
    an_answer_by_id_would_revive_a_plain_one,
    a_new_input_would_get_the_last_runs_answer,
    answering_an_old_pause,
    running_from_inside_a_subgraph,
    edit_as_start_would_lose_a_key_that_is_no_input,
)


def a_run_from_deep_inside_would_take_an_input_twice(op, player):
    """Replay from a `checkpointer=True` subgraph, when the graph around it starts over"""
    if op.edits or op.depth < 2 or not player.case.graph.langgraph:
        return False
    inner, upper = player.inside(op), player.inside(replace(op, depth=1))
    path = inner.state.config["configurable"]["checkpoint_ns"]
    return "|" in path and ":" not in path and not upper.case.graph.checkpointer


def a_child_without_history_would_forget_an_answer(op, player):
    """The second question of a subgraph with `checkpointer=False`"""
    at = player.position(op)
    answered = at in player.id_answers or (at in player.plain_answers and op.kind != "answer")
    if op.edits or op.kind == "turn" or not answered:
        return False
    return any(
        sum(node.asks for node in _nodes_in(child)) > 1
        and any(graph.langgraph for graph in (player.case.graph, *child.family))
        for child in excuses.due_children(op, player)
        if child.checkpointer is False
    )


def a_plain_answer_would_go_to_an_answered_question(op, player):
    """A plain answer, after a node of a LangGraph subgraph took one and then failed"""
    if op.kind != "answer" or player.position(op) not in player.plain_answers:
        return False
    failed = any(task.error for task in player.state.tasks)
    # A drawn node fails before it asks, so only its tasks can do this.
    return failed and any(graph.langgraph for graph in player.case.graph.callers)


IN_A_MIX = (
    a_run_from_deep_inside_would_take_an_input_twice,
    a_child_without_history_would_forget_an_answer,
    a_plain_answer_would_go_to_an_answered_question,
)
"""Where a mixed graph follows neither runtime. These rules look at the mixed graph's own thread."""


def _nodes_in(graph):
    return [each for below in graph.family for node in below.nodes for each in node.with_tasks]


def neither_runtime(op, player):
    """Return the name of the rule by which a mixed graph goes its own way at `op`, or None."""
    rules = IN_A_MIX if player.case.graph.crossings else ()
    return next((rule.__name__ for rule in rules if rule(op, player)), None)


def nothing_to_do(op, player):
    """Return why `op` makes no sense on the thread as it stands, or None."""
    if op.kind == "answer_again":
        return None if op.back else "no_old_pause"
    if op.edits and player.inside(op).case.graph.entrypoint:
        return "no_keys_to_edit"
    return "nothing_to_answer" if excuses.nothing_to_answer(op, player) else None


def differences(op, player):
    """Return the names of the rules by which the two runtimes may part ways at `op`."""
    if op.edits:
        player = player.inside(op)
    elif op.depth:
        op = replace(op, back=0)  # The other rules would count that many checkpoints of the root.
    rules = (*DIFFERENCES, *excuses.DIFFERENCES)
    return [rule.__name__ for rule in rules if rule(op, player)]


def parallel_tasks_asked_in_a_subgraph(seen, player):
    """Below the root, LangGraph shows the questions of all parallel tasks, and lgkit the first."""
    now = seen.get("result"), seen.get("stream"), observe.plain(player.state.interrupts)
    shown = set(re.findall(r"Interrupt\((\w+)\d\?", repr(now)))

    def asked(task):
        below = [node for child in task.children for g in child.family for node in g.nodes]
        return any(each.name in shown for node in (task, *below) for each in node.with_tasks)

    nodes = [node for graph in player.case.graph.family[1:] for node in graph.nodes]
    groups = [group for node in nodes for each in node.with_tasks for group in each.tasks]
    pairs = [pair for group in groups for pair in permutations(group, 2)]
    return any(asked(one) and (asked(other) or _has_a_breakpoint(other)) for one, other in pairs)


def _has_a_breakpoint(task):
    return any(graph.before or graph.after for child in task.children for graph in child.family)


def failure_raced_below_a_task(player):
    """A snapshot does not show the graphs that tasks call, so any that runs in parallel counts."""
    nodes = [node for graph in player.case.graph.family for node in graph.nodes]
    called = [child for node in nodes for task in node.with_tasks[1:] for child in task.children]
    racing = player.world.failed and not player.case.asynchronous
    return racing and not all(child.sequential for child in called)


def a_task_pauses_beside_one_that_asks(graph):
    """LangGraph then streams no `__interrupt__` for the breakpoint in the first one's subgraph."""

    def asks(task):
        below = [node for child in task.children for node in _nodes_in(child)]
        return any(node.asks for node in (*task.with_tasks, *below))

    groups = [group for node in _nodes_in(graph) for group in node.tasks]
    pairs = [pair for group in groups for pair in permutations(group, 2)]
    return any(_has_a_breakpoint(one) and asks(other) for one, other in pairs)
