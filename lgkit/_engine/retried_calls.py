"""Keep the subgraph calls of one attempt apart from those of the attempts before it.

A subgraph goes on where it left off if its call has been made before. That is right after a pause,
and wrong under a retry policy, where the node would get its rejected result again. So the label of
a call has one leading zero for each retry: the first call is "00" after one, and "000" after two.
"""

import re

from lgkit.checkpoint._records import Outcome

RETRIES = "__retries__"
"""Among the parts of an outcome, the number of retries, so that a resumed task finds its calls."""

_MARKED = re.compile(r"(0+)(\d[\d.]*)")


def marked(label: str, retries: int) -> str:
    return "0" * retries + (label or "0") if retries else label


def unmarked(label: str) -> tuple[str, int]:
    """Return the label that the call had in the first attempt, and the number of retries."""
    found = _MARKED.fullmatch(label)
    return ("" if found[2] == "0" else found[2], len(found[1])) if found else (label, 0)


def at_call(outcome: Outcome, call_path: str) -> Outcome:
    """Return a task's outcome, for a turn that is to make the call at `call_path` again."""
    retries = unmarked(call_path.rpartition("|")[2])[1]
    parts = {name: part for name, part in outcome.parts.items() if name != RETRIES}
    return outcome._replace(parts={**parts, RETRIES: retries} if retries else parts)
