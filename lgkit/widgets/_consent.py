"""Ask before a click changes what an application sees as the head of its thread.

The debugger words the warning, and offers it as `View.fork_warning` for as long as it applies. This
module decides which clicks must wait for the user's consent, and keeps the one that does. The user
consents once.
"""

from lgkit.debugger._view import View
from lgkit.widgets._json import Json
from lgkit.widgets._words import block

_LONGEST_WARNING = 2_000
_VERBS = {
    "fork": "Fork",
    "fork_call": "Fork",
    "vary": "Fork",
    "answer": "Answer",
    "step": "Step",
    "into": "Step in",
    "run": "Run",
    "send": "Send",
    "decide": "Decide",
}


class Consent:
    """Holds back the first click that would leave the application's branch.

    Attributes:
        _given: Whether the user has consented.
        _held: The action that waits, and the place in the debugger that it was meant for.
    """

    def __init__(self) -> None:
        self._given = False
        self._held: tuple[Json, object] | None = None

    def is_needed(self, action: Json, view: View) -> bool:
        """Tell whether a move may not be made without asking."""
        return bool(view.fork_warning) and not self._given and _leaves_the_head(action, view)

    def holds_back(self, action: Json, view: View) -> bool:
        """Tell whether a move has to wait for consent. It takes the place of any that did."""
        needed = self.is_needed(action, view)
        self._held = (action, _place(view)) if needed else None
        return needed

    def give(self, view: View) -> Json:
        """Return the action that was held back, to be carried out."""
        action = self._waiting(view)
        if action is None:
            raise ValueError("The debugger has moved since that was asked, so nothing was done.")
        self._given, self._held = True, None
        return action

    def withdraw(self) -> None:
        """Drop the action that was held back."""
        self._held = None

    def describe(self, view: View) -> Json | None:
        """Return the question, while there is one."""
        action = self._waiting(view)
        if action is None or not view.fork_warning:
            return None
        text, move = block(view.fork_warning, _LONGEST_WARNING), action["do"]
        return {"text": text, "move": move, "label": f"{_VERBS[move]} anyway"}

    def _waiting(self, view: View) -> Json | None:
        held = self._held
        return held[0] if held and held[1] == _place(view) else None


def _place(view: View) -> object:
    return view.tree_id, view.at, view.branch, view.status, len(view.entries)


def _leaves_the_head(action: Json, view: View) -> bool:
    """Tell whether a move forks, or runs nodes on another branch than that of the newest entry."""
    at_tip = view.at == view.branches[view.branch]
    elsewhere = view.can_run and view.branch != view.entries[-1].branch
    match action["do"]:
        case "fork" | "fork_call" | "vary":
            return True
        case "answer" | "decide":
            return elsewhere or not at_tip or view.status == "failed"
        case "send":
            return elsewhere or not at_tip
        case "step" | "into":
            return elsewhere and at_tip
        case "run":
            return elsewhere and view.tip_status(view.branch) in ("paused", "failed")
    return False
