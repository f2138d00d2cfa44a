"""Slips that show only when a graph runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from lgkit._text import suggest
from lgkit.debugger._changes.diff import same
from lgkit.debugger._changes.paths import WHOLE
from lgkit.debugger._shape import Shape
from lgkit.debugger._tree import TaskRef, TreeNode

_RECENT = 200


def notice_repeats(
    shape: Shape,
    entry: TreeNode,
    earlier: Sequence[TreeNode],
    results: Mapping[TaskRef, Any],
    after: Any,
) -> None:
    """Find a node that returned a whole list to a reducer that appends it.

    `entry` is the step that has just finished, and `earlier` those before it. `results` are what
    its tasks returned, and `after` is the state that they left.
    """
    state = after if isinstance(after, dict) else {WHOLE: after}
    lists = [
        (task, key, written)
        for task, update in results.items()
        for key, written in (update if isinstance(update, dict) else {WHOLE: update}).items()
        if isinstance(written, list) and isinstance(state.get(key), list)
    ]
    appended: Counter[str] = Counter()
    for _, key, written in lists:
        appended[key] += len(written)
    for task, key, written in lists:
        had = len(state[key]) - appended[key]
        if not 0 < had <= len(written) or not same(state[key][:had], written[:had]):
            continue
        # A reducer that merges, as `add_messages` does, can leave the same lengths.
        if not any(same(item, written[0]) for item in state[key][had:]):
            continue
        # Returning exactly what is there may be chance, as with a node that logs its own name.
        if had == len(written) and (had == 1 or any(task.node in e.nodes for e in earlier)):
            continue
        remedy = "Return only the new items."
        if task.node in shape.subgraphs:
            remedy = (
                "A subgraph returns its whole state: call it in a function that returns only the "
                "new items, or use a reducer that skips those it has."
            )
        entry.log.notice(
            ((task.node, task.id),),
            "repeated-items",
            f"{task.node!r} returned the whole of {key!r}, and the reducer appended it, so "
            f"{had} earlier {'item is' if had == 1 else 'items are'} there twice. {remedy}",
        )


def notice_dropped_input(shape: Shape, entry: TreeNode, input: Any) -> None:
    """Find the keys of an input that the graph does not take."""
    if shape.keys is None or not isinstance(input, Mapping):
        return
    for key in input:
        if key not in shape.input_keys and key not in shape.input_aliases:
            schema, remedy = "the state", suggest(key, shape.input_keys)
            if key in shape.keys:
                schema, remedy = "the graph's input_schema", "Declare it there too."
            message = f"The input has {key!r}, which {schema} lacks, so it was dropped. {remedy}"
            entry.log.notice((), "undeclared-key", message, "input")


def loop_in(entries: Sequence[TreeNode]) -> list[str]:
    """Return the nodes of the loop that these steps end in, or nothing if there is none."""
    steps = [" + ".join(dict.fromkeys(entry.nodes)) for entry in entries[-_RECENT:] if entry.nodes]
    for period in range(1, len(steps) // 2 + 1):
        span = max(period, len(steps) // 2 - period)
        if steps[-span:] == steps[-span - period : -period]:
            return steps[-period:]
    visits = Counter(steps)
    return [step for step, times in visits.items() if times > 1]
