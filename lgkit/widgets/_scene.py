"""Describe a debugger's `View` as JSON, for the panel, the saved view and the exported page.

The description holds all that is shown, already worded and cut to size, so the JavaScript in
`front/` only lays it out. A scene reads the debugger and never moves it.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from lgkit.debugger._view import Past, TreeNode, View
from lgkit.draw import Diagram
from lgkit.widgets import _approvals, _questions, _tabs, _words
from lgkit.widgets._json import Json, record
from lgkit.widgets._middleware import is_idle
from lgkit.widgets._picture import Picture
from lgkit.widgets._places import Places
from lgkit.widgets._settings import settings
from lgkit.widgets._waterfall import Waterfall

_Part = TypeVar("_Part")

_PAGE = 40
_MOST_FAILURES = 5
_LONGEST_ROUTE = 30
_LONGEST_SENTENCE = 1_000
_WHAT_IS_DUE = {"failed": "✗ {} failed", "interrupted": "? {} asks", "paused": "next: {}"}


class Scene:
    """Describes one view after another, and remembers what need not be worked out again.

    Args:
        listed: How many of the latest messages and findings to list at first.
        places: Describes the state. By default, only what the user unfolds is described.

    Attributes:
        places: The numbers of the state's paths, and which are unfolded.
        picture: The graph that was described last, laid out.
        waterfall: The Calls tab.
        _listed: How many rows each of those two tabs lists now.
        _turns: The caption of each input, which takes a reading of its state.
        _cache: By the name of a part: the key for which it was last made, and the part.
    """

    def __init__(self, *, listed: int = _PAGE, places: Places | None = None) -> None:
        self.places = places or Places()
        self._listed = dict.fromkeys(("messages", "findings"), listed)
        self.picture = Picture(Diagram())
        self.waterfall = Waterfall()
        self._turns: WeakKeyDictionary[TreeNode, str] = WeakKeyDictionary()
        self._cache: dict[str, tuple[Hashable, Any]] = {}

    def list_earlier(self, tab: str) -> None:
        """Show another page of the older rows of `messages` or `findings`."""
        self._listed[tab] += _PAGE

    def _cached(self, name: str, key: Hashable, make: Callable[[], _Part]) -> _Part:
        """Return the part called `name`. It is made again only when its `key` has changed."""
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = key, make()
        part: _Part = self._cache[name][1]
        return part

    def whole_run(self, view: View) -> Json:
        """Return the parts that are the same wherever the cursor is."""
        # Each depth keeps its own, for a quick way out of an agent: see benchmarks/waterfall.py.
        depth, diagram = len(view.breadcrumb), view.diagram()
        self.picture = self._cached(f"picture {depth}", id(diagram), lambda: Picture(diagram))
        known: Json = self._cached(f"tree {depth}", (view.tree_id, *view.branches), dict)
        for entry in view.entries[len(known) :]:
            known[entry.number] = record(
                parent=entry.parent,
                depth=entry.depth,
                lane=entry.branch,
                label=(label := self._caption(view, entry)),
                full=_words.unshortened(entry.nodes, label),
                idle=is_idle(view, entry) or None,
                asked=bool(entry.asked) or None,
                edit=entry.kind == "edit" or None,
            )
        return {
            "picture": self.picture.part,
            "tree": dict(known),
            "branches": [_branch(view, name, tip) for name, tip in view.branches.items()],
            "crumbs": [
                _words.line(node if agent in (None, node) else f"{node} ({agent})")
                for node, agent in zip(view.breadcrumb, view.agents, strict=True)
            ],
        }

    def _caption(self, view: View, entry: TreeNode) -> str:
        """Return a checkpoint's label. An input that ends in a request has its first words."""
        if entry.kind != "input":
            return _words.caption(view, entry)
        if entry not in self._turns:
            words = _tabs.first_words(view.beside(entry.number).values())
            self._turns[entry] = f"“{words}”" if words else _words.caption(view, entry)
        return self._turns[entry]

    def checkpoint(self, view: View, past: Past | None = None, *, calls: bool = True) -> Json:
        """Return the parts that depend on the cursor. Call `whole_run` first.

        `past` is `view.past()`, for a caller that has a quicker way to it. `calls` is False for
        one that takes the rows of the Calls tab from `waterfall` by itself.
        """
        here = view.tree_id, view.at
        changes = self._cached("changes", here, view.changes)
        changed = [change.keys for change in changes]
        values, listed = view.values(), self._listed
        output = _tabs.outputs(view.output(), view.at)
        failures = [
            {"node": row["node"], "traceback": row["traceback"], "hint": _words.remedy(view)}
            for row in output
            if row["traceback"] and row["when"] != f"#{view.at}" and view.status == "failed"
        ]
        if len(failures) > _MOST_FAILURES:
            more = len(view.standing.failed) - _MOST_FAILURES
            failures[_MOST_FAILURES - 1]["traceback"] += f"\n\n… {more:,} more failed: see Output"
        past = view.with_unfinished(past or view.past())
        unfinished = self.waterfall.unfinished(view)
        return {
            "status": _words.status(view, unfinished.totals.words()),
            "marks": self.picture.marks(view, past),
            "diff": self._cached("diff", here, lambda: _tabs.changes(changes)),
            "state": self._cached(
                "state",
                (*here, *self.places.opened.items()),
                lambda: self.places.rows(values, changed),
            ),
            "messages": self._cached(
                "messages",
                (*here, listed["messages"]),
                lambda: _tabs.messages(values, changed, listed["messages"], self.places),
            ),
            "calls": self.waterfall.window(view, unfinished) if calls else {},
            "findings": _tabs.latest(past.findings, listed["findings"], _tabs.finding),
            "output": output,
            "settings": self._cached("settings", (*here, view.branch), lambda: settings(view)),
            "failures": failures[:_MOST_FAILURES],
            "questions": _questions.questions(view),
            **record(approvals=_approvals.approvals(view)),
        }

    def comparison(self, view: View, a: str, b: str) -> Json:
        """Return why two branches part, the route of each, and what differs between their tips."""
        if a == b:
            return {"a": a, "b": b, "problem": "Choose two different branches."}
        tips = view.branches[a], view.branches[b]

        def compare() -> Json:
            changes, parted = view.compare(*tips)
            routes = [_route(view, tip, parted) for tip in tips]
            found = view.why(a, b)
            why = record(
                sentence=_words.line(found.sentence, _LONGEST_SENTENCE),
                **_tabs.changes(found.changes),
            )
            return record(a=a, b=b, why=why, parted=parted, routes=routes, **_tabs.changes(changes))

        # A step that asks or fails moves no tip, and may still be where the two part.
        ends = view.tip_status(a), view.tip_status(b), view.status == "running"
        return self._cached("compare", (view.tree_id, a, b, tips, ends), compare)


def _branch(view: View, name: str, tip: int) -> Json:
    due, status = view.tip_nodes(name), view.tip_status(name)
    ahead = _WHAT_IS_DUE.get(status, "next: {}").format(_words.names(due))
    if status == "interrupted" and len(due) > 1:
        ahead = f"? {_words.names(due)} ask"
    if status != "failed" and (tools := view.tools_asked(name)):
        ahead = f"? {_words.names(tools)}"
    label, full = _words.line(name), _words.unshortened(due, ahead)
    return record(name=name, label=label, tip=tip, ahead=ahead if due else None, full=full)


def _route(view: View, tip: int, parted: int | None) -> str:
    """Return the steps from where two branches parted to the tip of one."""
    start = 0 if parted is None else view.entries[parted].depth + 1
    entries = [entry for entry in view.entries[tip].lineage()[start:] if not is_idle(view, entry)]
    steps = [_words.caption(view, entry) for entry in entries[:_LONGEST_ROUTE]]
    if len(entries) > len(steps):
        steps.append(f"{len(entries) - len(steps):,} more")
    return " → ".join(steps) or "(no further step)"
