"""The fork form: the paths that it offers, and the fork that it makes of what was typed.

Only later nodes see an edit. So a message that is reworded after the replies to it is not forked at
once: the form first *offers* the checkpoint that added the message.
"""

from itertools import islice
from typing import Any

from lgkit.debugger import Debugger
from lgkit.debugger._view import ABSENT, Keys, View, children, find, format_path
from lgkit.widgets._json import Json, record
from lgkit.widgets._literals import read, written
from lgkit.widgets._places import ROOT, Places
from lgkit.widgets._tabs import chat_in, last_request
from lgkit.widgets._words import line

_MOST_KEYS = 100
_HINTS = {str: "text", bool: "True or False", int: "a number", float: "a number"}
_READ_BY_CLASS = (*_HINTS, list, tuple, dict)


class ForkForm:
    """The part of the form that is in the kernel. What is typed stays in the browser.

    Attributes:
        _chosen: None until the user picks a path, and `()` for a fork with no edit.
        _described: The form as last described, and what that was for.
        _offer: Where else to fork, and the checkpoint at which that was offered.
    """

    def __init__(self, debugger: Debugger, places: Places) -> None:
        self._debugger, self._places = debugger, places
        self._chosen: Keys | None = None
        self._described: tuple[object, Json] = None, {}
        self._offer: tuple[object, Json] | None = None

    def choose(self, place: int | None) -> None:
        self._chosen, self._offer = self._places.keys(place or ROOT), None

    def withdraw(self) -> None:
        """Drop the offer."""
        self._offer = None

    def describe(self, view: View) -> Json:
        """Return the `editor`, and the `offer` while there is one."""
        here, chosen, offer = (view.tree_id, view.at), self._chosen, self._offer
        if self._described[0] != (key := (here, chosen, view.unset_keys())):
            self._described = key, self._editor(view, chosen)
        return record(
            editor=self._described[1], offer=offer[1] if offer and offer[0] == here else None
        )

    def _editor(self, view: View, chosen: Keys | None) -> Json:
        """Describe the paths on offer, the chosen one, and its value as text.

        What the human said last is on offer, since a list of messages cannot be typed into a field.
        """
        values, number = view.values(), self._places.number
        request, unset = last_request(values), [(key,) for key in view.unset_keys()[:_MOST_KEYS]]
        tops = [((key,), value) for key, value in islice(children(values) or (), _MOST_KEYS)]
        if chosen is None or (chosen not in unset and find(values, chosen) is ABSENT):
            plain = (keys for keys, value in tops if isinstance(value, str | int | float))
            chosen = next(plain, request or (tops[0][0] if tops else ()))
        paths = dict.fromkeys([*(keys for keys, _ in tops), request, *unset, chosen])
        choices = [
            [number(keys), line(format_path(keys)) + (" (no value)" if keys in unset else "")]
            for keys in paths
            if keys
        ]
        if not chosen:
            return {"choices": choices, "text": "", "hint": "run again from here"}
        old = find(values, chosen)
        hint = _HINTS.get(type(_like(view, chosen, old)), "JSON or Python literal")
        return {"choices": choices, "place": number(chosen), "text": _text(old), "hint": hint}

    def fork(self, action: Json) -> object:
        """Make the fork, or else an offer. `settled` says that the user has answered one."""
        at, name, text = action["at"], action["name"].strip() or None, action["text"]
        keys, view = self._places.keys(action.get("place") or ROOT), self._debugger._remote.view(at)
        old = find(view.values(), keys)
        if not keys or (old is not ABSENT and text == written(old)):
            return self._debugger.fork(at, name=name)
        value = read(text, _like(view, keys, old))
        if not action.get("settled") and (offer := self._earlier_place(view, keys)):
            self._offer = (view.tree_id, view.at), offer
            return None
        return self._debugger.edit(keys, value, at=at, name=name)

    def _earlier_place(self, view: View, keys: Keys) -> Json | None:
        """Return where a message was added, if nodes have run since."""
        if len(keys) < 2 or keys[0] != chat_in(view.values())[0]:
            return None
        entry, path = view.origin(keys)
        if not any(later.kind == "step" for later in view.entry.lineage()[entry.depth + 1 :]):
            return None
        return {"at": entry.number, "place": self._places.number(path)}


def _text(value: Any) -> str:
    return "" if value is ABSENT else written(value) or ""


def _like(view: View, keys: Keys, old: Any) -> Any:
    """Return a value of the type to read: the declared one where `old` is no guide to that."""
    declared = view.declared_class(keys[0]) if len(keys) == 1 else None
    if declared in _READ_BY_CLASS and (old is ABSENT or old is None or type(old) is str):
        return declared()
    return None if old is ABSENT else old
