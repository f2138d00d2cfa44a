"""Keep a step's spans true when the step goes on from its own middle.

That happens at a fork inside a subgraph or at a call, and when an old question is answered anew.
The step then has the calls that came before that place, and not those that came after it.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from lgkit.debugger._log import Address, Log
from lgkit.debugger._span import Span, new_span_id
from lgkit.debugger._trace import TraceRow, rows_of
from lgkit.debugger._tree import Attempt


def inherited(log: Log) -> Log:
    """Return a log for another branch, with a copy of each span."""
    spans = [(at, replace(s, is_inherited=True, details=dict(s.details))) for at, s in log.spans]
    return Log(spans=spans, paused_at=log.paused_at, answered=[*log.answered])


def until_the_question(log: Log) -> Log:
    """Return the log that a step had when it first paused."""
    then = log.paused_at or 0.0
    spans = [record for record in inherited(log).spans if (record[1].start or 0.0) < then]
    for _, span in spans:
        if span.end > then:
            span.interrupt()
            span.note_questions(span.questions[:1])
    return Log(spans=spans, paused_at=log.paused_at)


def awaiting_the_same(log: Log, kinds: Collection[str] = ("model", "tool")) -> Log:
    """Return a log for a new run of a step, which answers the calls made before its question."""
    spans = []
    for row in rows_of(None, until_the_question(log)):
        *above, span = (each.span for each in row.way_down())
        is_covered = any(each.kind == "tool" and each.has_result for each in above)
        if span.kind in kinds and span.has_result and not is_covered:
            span.stand(is_left=True, is_awaited=True)
            spans.append((row.address, span))
    return Log(spans=spans)


def mark_outdated(step: Attempt, *, is_answered: bool) -> None:
    """Mark the calls of the tasks that are about to start over because they failed or were stopped.

    A run that went straight through would lack those calls.
    """
    log, broken = step.log, set(step.log.tracebacks)
    if not is_answered:
        broken |= {at for at, span in log.spans if len(at) == 1 or not span.has_ended}
    since = 0.0 if step.questions else log.paused_at or 0.0
    for row in rows_of(None, log) if broken else ():
        span, around = row.span, (each for each in row.way_down() if each.address in broken)
        # A subgraph that failed goes on from its last checkpoint, and keeps its earlier calls.
        is_redone = row.address in broken or any(each.span.status == "done" for each in around)
        is_over = span.has_ended and not span.is_awaited and span.end >= since
        if is_over and is_redone and row.address[0][1] not in step.finished:
            span.note(is_outdated=True)


def leave_tasks(log: Log, task_ids: Collection[str]) -> None:
    """Set aside the calls of tasks that are on other branches of a subgraph."""
    for address, span in log.spans if task_ids else ():
        if any(task_id in task_ids for _, task_id in address):
            span.stand(is_left=True)


def go_back_to(
    log: Log, address: Address, call: Span, left: Collection[str], has_steps: Callable[[Span], bool]
) -> None:
    """Put a log back to the middle of `call`, which the task at `address` made.

    Args:
        log: The root graph's. It has `call`.
        address: That task starts over, and so does each task around it.
        call: An agent that is to go on from one of its steps, or a call that is to be repeated.
        left: The tasks on other branches of the subgraphs that lead there.
        has_steps: Tells whether an agent stored its steps, and so will not take them again.
    """
    for at, span in log.spans:
        is_below = len(at) > len(address) and at[: len(address)] == address
        span.stand(is_left=span.is_left and not is_below, is_awaited=span.is_awaited)
    leave_tasks(log, left)
    rows = rows_of(None, log)
    way = next((row.way_down() for row in rows if row.span is call), [])
    on_the_way = {row.span for row in way}
    for row in rows:
        span, above = row.span, row.way_down()
        # Where the row's own way down parts from that to the call.
        own = next((each for each in above if each.span not in on_the_way), None)
        if own is None or (own.parent and own.parent.span is call):
            span.stand(is_left=own is not None and call.kind != "agent")
            continue
        if not _starts_over(own, address, has_steps):
            continue
        is_later = (own.span.start or 0.0) >= way[own.depth].span.end
        # A model's call of a tool is the same call whatever came of the others that it asked for.
        if is_later and not (own.span.call_id and own.span.status == "done"):
            span.stand(is_left=True)
        elif not any(_is_kept(each.span, has_steps) for each in above[own.depth : -1]):
            is_in_a_left_call = row is not own and row.parent and row.parent.span.is_left
            is_redone = not _is_kept(span, has_steps) and span.status != "interrupted"
            span.stand(
                is_left=bool(is_redone or is_in_a_left_call),
                is_awaited=span.kind in ("model", "tool") and span.has_result,
            )
    for each in on_the_way:
        each.interrupt()


def plan_result(log: Log, span_id: str, result: object) -> None:
    """Put in the place of a span one that will answer its repeat with `result`."""
    old = next(span for _, span in log.spans if span.id == span_id)
    new = replace(old, id=new_span_id(), result=result, status="done", source="fork", usage={})
    log.replace_span(old, replace(new, is_awaited=True, is_inherited=False))


def _starts_over(row: TraceRow, address: Address, has_steps: Callable[[Span], bool]) -> bool:
    """Tell whether the code that made a call will run again."""
    agents = [each for each in row.way_down()[:-1] if each.span.kind == "agent"]
    whole = next((each.address for each in agents if not has_steps(each.span)), row.address)
    return address[: len(whole)] == whole


def _is_kept(span: Span, has_steps: Callable[[Span], bool]) -> bool:
    """Tell whether a call that is made again gets its result without doing its work again."""
    return has_steps(span) if span.kind == "agent" else span.kind != "store" and span.has_result
