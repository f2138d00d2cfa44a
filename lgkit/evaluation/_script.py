"""Take a debugger to the end of its run, and give it an example's answers on the way."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from lgkit._engine.configs import DEFAULT_RECURSION_LIMIT
from lgkit._text import preview
from lgkit.debugger import Debugger
from lgkit.debugger._approvals import Decision, answers_for, approvals_in
from lgkit.debugger._capture.findings import loop_in

_DECISIONS = {"approve": True, "reject": False}


def play(
    debugger: Debugger, answers: Iterable[Any], stopped: Callable[[], bool]
) -> tuple[str, str]:
    """Run as `invoke` would. Return the run's status, and a sentence if something went wrong."""
    session, left = debugger._session, deque(answers)
    limit = session.backend.recursion_limit or DEFAULT_RECURSION_LIMIT
    while not stopped():
        cursor = session.root.cursor
        entry, attempt = cursor.entry, cursor.attempt
        if attempt and attempt.failed:
            return "failed", attempt.headline
        if cursor.status == "done":
            return (
                "done",
                f"No question came for the answers {preview(list(left), 60)}." if left else "",
            )
        if questions := [question.interrupt for question in cursor.questions]:
            if not left:
                return "interrupted", f"No answer was given to {_shown(questions[0])}."
            debugger.resume({q.id: _answer(q, left.popleft()) for q in questions[: len(left)]})
            continue
        if entry.steps >= limit:
            loop = loop_in(entry.lineage())
            where = f", in the loop {' → '.join([*loop, loop[0]])}" if loop else ""
            return "failed", f"It reached the recursion_limit of {limit}{where}."
        # A breakpoint that was given to `compile` may guard a tool, so it counts as a question.
        place = "in a subgraph" if attempt else session.backend.shape.stops(entry.nodes, entry.next)
        if place and not (left and left.popleft() is True):
            return "interrupted", f"The graph has a breakpoint {place}. The answer True passes it."
        debugger.run(max_steps=limit - entry.steps)
    return "paused", "It was stopped."


def _shown(question: Any) -> str:
    tools = ", ".join(each.tool for each in approvals_in([question]))
    return f"the approval of {tools}" if tools else preview(question.value, 80)


def _answer(question: Any, given: Any) -> Any:
    """Put a yes or a no to tool calls in the form that their question takes. Leave all else."""
    calls = approvals_in([question])
    plain = given.tolist() if type(given).__module__ == "numpy" else given
    each = plain if isinstance(plain, list | tuple) else [plain] * len(calls)
    votes = [_DECISIONS.get(one) if isinstance(one, str) else one for one in each]
    if not (calls and votes and all(isinstance(vote, bool) for vote in votes)):
        return given
    decisions = [Decision("approve" if vote else "reject") for vote in votes]
    return answers_for([question], calls, decisions)[question.id]
