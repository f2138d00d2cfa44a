"""Describe a debugger's view as JSON. The panel, the saved view and the exported page show it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from lgkit.debugger._view import Call, Keys, Past, View
from lgkit.draw import Diagram
from lgkit.widgets import _contents, _words
from lgkit.widgets._memo import Memo
from lgkit.widgets._patch import Json, record
from lgkit.widgets._picture import Picture
from lgkit.widgets._places import Places

_Part = TypeVar("_Part")

PAGE = 40
_MOST_FAILURES = 5
_MOST_QUESTIONS = 50
_LONGEST_ROUTE = 30
_WHAT_IS_DUE = {"failed": "✗ {} failed", "interrupted": "? {} asks", "paused": "next: {}"}


class Scene:
    """Remembers what is unfolded, and what need not be worked out again."""

    def __init__(self, *, listed: int = PAGE, unasked_rows: int = 0) -> None:
        self.places = Places()
        self.listed = dict.fromkeys(("messages", "calls", "findings"), listed)
        self.picture = Picture(Diagram())
        self._unasked_rows = unasked_rows
        self._message_rows, self._call_rows = Memo(), Memo()
        self._remembered: dict[str, tuple[Hashable, Any]] = {}

    def _kept(self, name: str, key: Hashable, make: Callable[[], _Part]) -> _Part:
        if name not in self._remembered or self._remembered[name][0] != key:
            self._remembered[name] = key, make()
        part: _Part = self._remembered[name][1]
        return part

    def whole_run(self, view: View) -> Json:
        """Return the parts that are the same wherever the cursor is."""
        if (diagram := view.diagram()) is not self.picture.diagram:
            self.picture = Picture(diagram)
        known: Json = self._kept("tree", (view.tree_id, *view.branches), dict)
        for entry in view.entries[len(known) :]:
            known[entry.number] = record(
                parent=entry.parent,
                depth=entry.depth,
                lane=entry.branch,
                label=_words.caption(entry),
                edit=entry.kind == "edit" or None,
            )
        return {
            "picture": self.picture.part,
            "tree": dict(known),
            "branches": [_branch(view, name, tip) for name, tip in view.branches.items()],
            "crumbs": [_words.line(name) for name in view.breadcrumb],
        }

    def checkpoint(self, view: View, past: Past | None = None) -> Json:
        """Return the parts that depend on the cursor. Call `whole_run` first."""
        here = view.tree_id, view.at
        changes = self._kept("changes", here, view.changes)
        changed = [change.keys for change in changes]
        values, listed = view.values(), self.listed
        output = _contents.outputs(view.output(), view.at)
        failures = [
            {"node": row["node"], "traceback": row["traceback"], "hint": _words.remedy(view)}
            for row in output
            if row["traceback"] and row["when"] != f"#{view.at}" and view.status == "failed"
        ]
        questions = {
            index: {"id": asked.id, "at": view.at, "text": _contents.question(asked.value)}
            for index, asked in enumerate(view.interrupts[:_MOST_QUESTIONS])
        }
        past = view.with_unfinished(past or view.past())
        return {
            "status": _words.status(view),
            "marks": self.picture.marks(view, past),
            "diff": self._kept("diff", here, lambda: _contents.changes(changes)),
            "state": self._kept(
                "state",
                (*here, *self.places.opened.items()),
                lambda: self.places.rows(values, changed, unasked=self._unasked_rows),
            ),
            "messages": self._kept(
                "messages",
                (*here, listed["messages"]),
                lambda: _contents.messages(
                    values, changed, listed["messages"], self.places, self._message_rows
                ),
            ),
            "calls": self._calls(past.calls),
            "findings": _contents.latest(past.findings, listed["findings"], _contents.finding),
            "output": output,
            "failures": failures[:_MOST_FAILURES],
            "questions": questions,
        }

    def _calls(self, calls: list[Call]) -> Json:
        def describe(call: Call) -> Json:
            key = call.checkpoint, call.node, call.name, call.seconds, id(call.output)
            return self._call_rows.row(key, call.input, _contents.call, call)

        self._call_rows.next_round()
        return _contents.latest(calls, self.listed["calls"], describe)

    def editor(self, view: View, chosen: Keys | None) -> Json:
        def describe() -> Json:
            values = view.values()
            return self.places.editor(values, chosen, _contents.last_request(values))

        return self._kept("editor", (view.tree_id, view.at, chosen), describe)

    def comparison(self, view: View, a: str, b: str) -> Json:
        if a == b:
            return {"a": a, "b": b, "problem": "Choose two different branches."}
        tips = view.branches[a], view.branches[b]

        def compare() -> Json:
            changes, parted = view.compare(*tips)
            routes = [_route(view, tip, parted) for tip in tips]
            return record(a=a, b=b, parted=parted, routes=routes, **_contents.changes(changes))

        return self._kept("compare", (view.tree_id, a, b, tips), compare)


def _branch(view: View, name: str, tip: int) -> Json:
    due = view.entries[tip].next
    ahead = _WHAT_IS_DUE.get(view.tip_status(name), "next: {}").format(_words.names(due))
    return record(name=name, label=_words.line(name), tip=tip, ahead=ahead if due else None)


def _route(view: View, tip: int, parted: int | None) -> str:
    start = 0 if parted is None else view.entries[parted].depth + 1
    entries = view.entries[tip].lineage()[start:]
    steps = [_words.caption(entry) for entry in entries[:_LONGEST_ROUTE]]
    if len(entries) > len(steps):
        steps.append(f"{len(entries) - len(steps):,} more")
    return " → ".join(steps) or "(no further step)"
