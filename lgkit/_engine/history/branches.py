"""Run again from an old checkpoint, which starts a branch.

A checkpoint's own superstep is history, and never changes. So the run first stores a *copy* of the
checkpoint as its child, and takes the new superstep from the copy. There are two kinds:

- To *replay* is to run every due task again. That is `invoke(None, old_config)`.
- To *reopen* is to go back to a pause and answer it anew, keeping the work that had been done
  before it. That is `invoke(Command(resume=...), old_config)`.
"""

from itertools import pairwise

from lgkit._engine.drivers.requests import Block, Flow
from lgkit._engine.history.load import caller_id
from lgkit._engine.history.record import Outcomes, Recorder
from lgkit._engine.retried_calls import at_call
from lgkit._langgraph import nesting
from lgkit.checkpoint._records import NOTHING, Checkpoint, Origin, Outcome
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._views import task_id
from lgkit.errors import InvalidUpdateError


def replay(recorder: Recorder) -> Flow[None]:
    """Run every due task again. The newest edit or fork has not run yet, and needs no copy."""
    old = recorder.checkpoint
    assert old
    if old.source not in ("update", "fork") or old is not recorder.thread.heads[""]:
        recorder.stand_at((yield from recorder.commit_copy(old, recorder.origin, None)))


def reopen(recorder: Recorder) -> Flow[None]:
    """Go back to a pause that has been left, with the work that was done before it."""
    old = recorder.checkpoint
    assert old
    carried = _when_paused(recorder.thread, old)
    recorder.stand_at((yield from recorder.commit_copy(old, recorder.origin, carried)))


def _when_paused(thread: Thread, checkpoint: Checkpoint) -> Outcomes:
    if checkpoint.id in thread.finished:
        return thread.first_pauses.get(checkpoint.id, NOTHING)
    return thread.outcomes_of(checkpoint)


def way_to(thread: Thread, inner: Checkpoint, *, replay: bool) -> list[Checkpoint]:
    """Return the checkpoints whose calls lead to one of a subgraph: the root's first, it last."""
    chain = [inner]
    while chain[0].origin.parents:
        outer = thread.checkpoints.get(list(chain[0].origin.parents.values())[-1])
        if outer is None:
            raise InvalidUpdateError(
                f"Cannot run from inside {inner.origin.namespace!r}: a graph around it did not "
                'store that step, having checkpointer=False or durability="exit". '
                "Run from a checkpoint of the root graph."
            )
        chain.insert(0, _as_amended(thread, outer) if _is_newest(thread, chain[0]) else outer)
    answers_a_pause = not replay and len(chain) > 1 and _is_current(thread, chain)
    if answers_a_pause and _outlasts_an_edit(thread, chain[0], chain[1]):
        chain[0] = thread.heads[""]
    return chain


def reenter_subgraph(recorder: Recorder, chain: list[Checkpoint], *, replay: bool) -> Flow[None]:
    """Stand at the root checkpoint from which the run leads straight down a `way_to` a subgraph.

    Each graph around that one gets a copy of the checkpoint that made the call, and that copy's
    call is pointed at the copy below.
    """
    thread, inner = recorder.thread, chain[-1]
    if _is_current(thread, chain) and not replay:
        recorder.stand_at(chain[0])
        return
    origin, caller = recorder.origin, ""
    for outer, below in pairwise(chain):
        assert below.origin.caller
        call_path = below.origin.caller[1]
        if outer.runtime == "lgkit":
            rewound = _rewound(thread, outer, call_path)
            copy = yield from recorder.commit_copy(outer, origin, rewound)
            caller = copy.id  # The nearest lgkit task files all the calls below it.
        else:
            copy = yield _copy_of_langgraph(recorder, outer, origin, call_path, replay)
        if outer is chain[0]:
            recorder.stand_at(copy)
        parents = {**origin.parents, origin.namespace: copy.id}
        origin = below.origin._replace(parents=parents, caller=(caller, call_path))
    if inner.runtime == "lgkit":
        carried = None if replay else _when_paused(thread, inner)
        yield from recorder.commit_copy(inner, origin, carried)
    else:
        yield _copy_of_langgraph(recorder, inner, origin, None, replay)


def _is_current(thread: Thread, chain: list[Checkpoint]) -> bool:
    return all(c.id not in thread.finished and _is_newest(thread, c) for c in chain)


def _outlasts_an_edit(thread: Thread, root: Checkpoint, below: Checkpoint) -> bool:
    """A subgraph that remembers keeps its pause, even if the edit gave its task a new id."""
    head, remembers = thread.heads[""], ":" not in below.origin.namespace
    still_due = head.agenda.tasks() == root.agenda.tasks()
    return remembers and still_due and paused_before_edit(thread, below, head)


def _is_newest(thread: Thread, checkpoint: Checkpoint) -> bool:
    """Tell whether it is the last of its call. The root graph was not called, and so passes."""
    caller = checkpoint.origin.caller
    return not caller or thread.by_caller[caller] is checkpoint


def _as_amended(thread: Thread, outer: Checkpoint) -> Checkpoint:
    """Return the copy that has taken over the tasks of `outer` and still has them, or else that."""
    caller = outer.origin.caller
    newest = thread.by_caller[caller] if caller else thread.heads[""]
    return newest if caller_id(thread, newest) == caller_id(thread, outer) else outer


def _copy_of_langgraph(
    recorder: Recorder, old: Checkpoint, origin: Origin, call_path: str | None, replay: bool
) -> Block:
    arguments = (recorder.saver, recorder.thread, old, origin, call_path, replay)
    return Block(nesting().copy_for_reentry, arguments)


def _rewound(thread: Thread, outer: Checkpoint, call_path: str) -> Outcomes:
    """Return the outcomes at `outer`, with the task that made the call taken back to that call."""
    outcomes = dict(thread.outcomes_of(outer))
    for key, _ in outer.agenda.tasks():
        if task_id(outer.task_seed or outer.id, key) in call_path:
            done = outcomes.get(key, Outcome())
            paths = [*done.children, call_path]
            earlier = {path: done.children[path] for path in paths[: paths.index(call_path)]}
            outcomes[key] = at_call(Outcome(children=earlier), call_path)
    return outcomes


def remembered(thread: Thread, namespace: str, branch_tip: Checkpoint | None) -> Checkpoint | None:
    """Return where a subgraph with `checkpointer=True` was left.

    A run that forks gives its root graph's checkpoint as `branch_tip`, so that the subgraph
    remembers nothing that happened on other branches.
    """
    if branch_tip is None:
        return thread.heads.get(namespace)
    later = branch_tip
    on_branch = {later.id, caller_id(thread, later)}
    while parent := thread.checkpoints.get(later.parent_id or ""):
        replays_parent = later.source == "fork" and later.step == parent.step + 1
        # An edit or an input may branch off where a superstep has already led elsewhere.
        went_elsewhere = not _follows_a_step(thread, later) and _has_ended(thread, parent)
        if later.amends_parent or not (replays_parent or went_elsewhere):
            on_branch.add(parent.id)
        later = parent
    found = thread.newest_first(namespace)
    return next((c for c in found if c.origin.parents.get("") in on_branch), None)


def _follows_a_step(thread: Thread, checkpoint: Checkpoint) -> bool:
    """Tell whether a superstep made it, or made the checkpoint beside it that it is a copy of."""
    if checkpoint.source != "fork":
        return checkpoint.source == "loop"
    return any(
        each.source == "loop" and each.values == checkpoint.values
        for each in thread.newest_first(checkpoint.origin.namespace)
        if each.parent_id == checkpoint.parent_id
    )


def _has_ended(thread: Thread, checkpoint: Checkpoint) -> bool:
    """Tell whether its superstep has. Only its tasks' outcomes say so for one of LangGraph's."""
    if checkpoint.runtime == "lgkit":
        return checkpoint.id in thread.finished
    outcomes = thread.outcomes_of(checkpoint)
    return all(
        outcomes.get(key, Outcome()).routes is not None for key, _ in checkpoint.agenda.tasks()
    )


def paused_before_edit(thread: Thread, inner: Checkpoint | None, tip: Checkpoint) -> bool:
    """Tell whether a subgraph stopped at `inner` in a step that only edits part from `tip`."""
    while inner and inner.agenda.tasks() and tip.source == "update" and tip.parent_id:
        tip = thread.checkpoints[tip.parent_id]
        if inner.origin.parents.get("") == tip.id:
            return True
    return False
