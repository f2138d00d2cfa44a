"""Operations that are left out, each by a rule that looks only at LangGraph's thread.

The docstring of each rule in DIFFERENCES names its row in docs/langgraph.md, and test_excuses.py
shows what each runtime does there.
"""


def edit_would_lose_a_goto_or_send_target(op, player):
    """`update_state` after `Command(goto=...)` or `Send`"""
    if op.kind not in ("edit", "fork") or op.node in ("__end__", "__copy__"):
        return False
    nodes = player.case.graph.nodes
    targets = {name for node in nodes if node.goto for name in node.goto.to + node.goto.send}
    targets |= {node.parent_goto for child in player.case.graph.children for node in child.nodes}
    targets |= set(player.commands.values())
    held_back = any(node.defer and node.name in targets for node in nodes)
    due = player.history[player.position(op)].tasks
    # A router's sends are made again, unless the edit acts as another node.
    sends_lost = op.node and any(task.path[0] == "__pregel_push" for task in due)
    return held_back or sends_lost or any(task.name in targets for task in due)


def going_back_to_a_checkpoint_that_a_command_rewrote(op, player):
    """`invoke(Command(update=...))` or `goto=...` on a saved thread"""
    return bool(op.back) and player.position(op) in player.commands


def streaming_the_checkpoint_that_a_command_rewrites(op, player):
    """The `checkpoints` and `debug` streams of such a command"""
    rewritten = op.kind == "command" or op.writes or player.position(op) in player.commands
    return bool(rewritten and {"checkpoints", "debug"} & set(op.modes))


def building_on_a_command_that_no_step_has_stored(op, player):
    """An edit after such a command, before a step has ended"""
    return op.kind in ("edit", "command") and player.position(op) in player.commands


def continuing_would_repeat_an_answer(op, player):
    """`invoke(None, ...)` while a subgraph waits on its second question"""
    by_id = op.kind == "answer_one" and due_children(op, player)
    no_plain_answer = by_id or op.kind in ("continue", "command")
    return bool(no_plain_answer) and player.position(op) in player.plain_answers


def an_answer_that_a_failure_left_unused_would_go_astray(op, player):
    """An answer by id, after a plain answer that the node failed before taking"""
    if op.kind != "answer_one" or player.position(op) not in player.plain_answers:
        return False
    return any(task.error for task in player.state.tasks)


def answering_by_id_would_miss_a_hidden_question(op, player):
    """`get_state` after `invoke(Command(goto=...))`, before the step has ended"""
    by_id = op.kind == "answer_one" or (op.kind == "answer" and not player.sequential)
    target = player.commands.get(player.position(op))
    return by_id and any(n.name == target and (n.asks or n.child) for n in player.case.graph.nodes)


def edit_after_sends_would_act_as_an_earlier_node(op, player):
    """`update_state` without `as_node`, after a step of `Send`s"""
    if op.kind not in ("edit", "fork") or op.node:
        return False
    ran = player.last_to_run(player.history[player.position(op)])
    return any(task.path[0] == "__pregel_push" for task in ran)


def command_would_lose_a_deferred_target(op, player):
    """`invoke(Command(goto=...))` to a deferred node"""
    deferred = {node.name for node in player.case.graph.nodes if node.defer}
    return op.kind == "command" and op.node in deferred


def answer_would_be_lost_in_a_child_without_history(op, player):
    """An answer by id, or a second one, to a subgraph with `checkpointer=False`"""
    by_id = op.kind == "answer_one" or (op.kind.startswith("answer") and not player.sequential)
    again = op.kind == "answer" and player.position(op) in player.plain_answers
    children = [child for child in due_children(op, player) if child.checkpointer is False]
    # A second answer does arrive if the child is the only one to ask, and is not nested.
    direct = [node.child for node in player.case.graph.nodes if not node.asks]
    return any(
        by_id or (again and (c.before or c.after or c.callers or c not in direct)) for c in children
    )


def continuing_would_skip_a_child_that_remembers(op, player):
    """Continuing into a `checkpointer=True` subgraph whose last call has ended"""
    if op.kind in ("turn", "edit", "fork"):
        return False
    return any(child.checkpointer is True for child in due_children(op, player)) and (
        player.a_remembering_child_has_ended()
    )


def due_children(op, player):
    if not player.history:
        return []
    due = {*player.history[player.position(op)].next, op.node}
    nodes = [node for node in player.case.graph.nodes if node.name in due]
    return [graph for node in nodes for child in node.children for graph in child.family]


def editing_the_replay_of_an_input_would_be_ambiguous(op, player):
    """`update_state` without `as_node`, on the replay of an input"""
    if op.kind not in ("edit", "fork") or op.node:
        return False
    snapshot = player.history[player.position(op)]
    while snapshot.metadata["source"] == "update" and snapshot.parent_config:
        snapshot = player.parent_of(snapshot)
    return snapshot.metadata["source"] == "fork" and snapshot.next == ("__start__",)


def going_back_would_recall_another_branch(op, player):
    """Replay into a `checkpointer=True` subgraph, on a thread with several branches"""
    if op.kind != "replay" or not player.case.graph.remembers:
        return False
    return not player.has_one_line_to(player.position(op))


def skipping_would_apply_another_branchs_edit(op, player):
    """`update_state(old, None, as_node=END)`, where an edit once stood in for a due node"""
    if op.kind != "fork" or op.node != "__end__":
        return False
    old = player.history[player.position(op)]
    edits = [each for each in player.history if each.metadata["source"] == "update"]
    return any(task.result is not None for task in old.tasks) and any(
        player.parent_of(edit) is old for edit in edits
    )


def edit_would_restart_a_paused_subgraph(op, player):
    """`update_state` on a parent whose subgraph is paused or has failed"""
    if op.kind not in ("edit", "fork") or op.node in ("__end__", "__copy__"):
        return False
    if player.position(op) != len(player.history) - 1:
        return False
    # The `state` of a subgraph that has not been called yet has no metadata.
    started = {task.name for task in player.state.tasks if task.state and task.state.metadata}
    return bool(started) and op.node not in started


DIFFERENCES = (
    edit_would_restart_a_paused_subgraph,
    skipping_would_apply_another_branchs_edit,
    an_answer_that_a_failure_left_unused_would_go_astray,
    answering_by_id_would_miss_a_hidden_question,
    going_back_would_recall_another_branch,
    editing_the_replay_of_an_input_would_be_ambiguous,
    answer_would_be_lost_in_a_child_without_history,
    command_would_lose_a_deferred_target,
    continuing_would_skip_a_child_that_remembers,
    edit_after_sends_would_act_as_an_earlier_node,
    building_on_a_command_that_no_step_has_stored,
    continuing_would_repeat_an_answer,
    edit_would_lose_a_goto_or_send_target,
    going_back_to_a_checkpoint_that_a_command_rewrote,
    streaming_the_checkpoint_that_a_command_rewrites,
)


def nothing_to_answer(op, player):
    plain_answer = op.kind == "answer" and player.sequential
    return op.kind.startswith("answer") and not plain_answer and not player.state.interrupts


def one_node_had_two_triggers(op, player):
    """LangGraph counts a node once for a join and once for another edge."""
    names = {task.name for task in player.last_to_run(player.history[player.position(op)])}
    return len(names) == 1 and names <= {target for _, target in player.case.graph.joins}


def a_subgraph_was_cancelled(snapshot):
    return any(
        "CancelledError" in repr(task.error) or a_subgraph_was_cancelled(task.state)
        for task in snapshot.tasks
        if task.state
    )


def failure_raced_with_siblings(player):
    """On threads, whether a failed task's siblings had started is a matter of timing."""

    def has_siblings(snapshot, graph):
        if len(snapshot.tasks) != 1:
            return bool(snapshot.tasks)
        task = snapshot.tasks[0]
        child = next((node.child for node in graph.nodes if node.name == task.name), None)
        if child is None or child.sequential:
            return False
        return task.state is None or has_siblings(task.state, child)

    return not player.case.asynchronous and has_siblings(player.state, player.case.graph)
