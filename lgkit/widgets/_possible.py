"""Which controls are enabled, why each of the others is not, and where Into can lead."""

from lgkit.debugger._view import View
from lgkit.widgets._chat import takes_a_turn
from lgkit.widgets._json import Json
from lgkit.widgets._words import line

_MOVES = ("start", "back", "step", "run", "into", "out", "fork", "answer", "send")
_MOST_ENTRANCES = 20


def possible(view: View) -> Json:
    """Return the actions that are enabled as `can`, and the reason for each other as `cannot`."""
    if view.status == "running":
        way_out = "press Stop" if view.pausing else "press Pause"
        busy = f"A run is under way, so that was not done. Wait for it to end, or {way_out}."
        return {"can": ["stop" if view.pausing else "pause"], "cannot": dict.fromkeys(_MOVES, busy)}
    first = "This is the first checkpoint." if view.entry.parent is None else ""
    codeless, onward = _why_nothing_runs(view), _why_no_step(view)
    has_subgraph = view.can_step_into or view.recorded_children
    reasons = {
        "start": first,
        "back": first,
        "step": onward,
        "run": onward,
        "into": "" if has_subgraph else "No subgraph is known to be next, and none has just run.",
        "out": "" if view.breadcrumb else "This is the outermost graph.",
        "fork": codeless,
        "answer": codeless,
        "send": "" if takes_a_turn(view) else codeless or "No chat has ended its turn here.",
        "pause": "Nothing is running.",
    }
    return {
        "can": [move for move, reason in reasons.items() if not reason],
        "cannot": {move: reason for move, reason in reasons.items() if reason},
    }


def entrances(view: View) -> Json:
    """Return what Into asks the user to choose among, which is nothing if there is one way in."""
    names = view.entrances if len(view.entrances) > 1 else []
    choices = [{"name": name, "label": line(name)} for name in names[:_MOST_ENTRANCES]]
    return {"choices": choices, "more": len(names) - len(choices)}


def _why_nothing_runs(view: View) -> str:
    if view.can_run:
        return ""
    if view.has_graph:
        return (
            "This subgraph is only known once its node runs, so it can only be browsed. "
            "Press Out, fork before that node, and press Into."
        )
    return (
        "This run was loaded without its graph, so it can only be browsed. "
        "To run or fork it, open it with lgkit.load(path, graph)."
    )


def _why_no_step(view: View) -> str:
    if view.at != view.branches[view.branch]:
        return ""
    if view.status == "done":
        return f"The run ends here. Go back, or {'press Out' if view.breadcrumb else 'fork'}."
    asks = "A question waits. Answer it first." if view.status == "interrupted" else ""
    return _why_nothing_runs(view) or asks
