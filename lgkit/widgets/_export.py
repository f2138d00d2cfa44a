"""The exported page: a run as one HTML file that needs no Python and no network.

It has the panel's own script and styles, and a recording of all that the kernel would have sent.
"""

import json
from base64 import b64encode
from hashlib import sha256
from itertools import islice, permutations

from lgkit.debugger import Debugger
from lgkit.debugger._view import Past, Remote, TraceRow
from lgkit.widgets import _inspector
from lgkit.widgets._assets import script, styles
from lgkit.widgets._json import Json, difference
from lgkit.widgets._scene import Scene
from lgkit.widgets._veil import Veil

_LISTED = 200
_STATE_ROWS = 200
_MOST_BRANCHES_PAIRED = 8

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>lgkit run</title>
<style>
:root {{ color-scheme: light dark; --lgk-height: clamp(390px, 100vh - 390px, 800px); }}
main {{ max-width: 1280px; margin: 24px auto; padding: 0 8px; }}
{styles}
</style>
<main><noscript>This page needs JavaScript to show the run.</noscript></main>
<script id="run" type="application/json">{run}</script>
<script type="module">{script}</script>
</html>
"""


def page(debugger: Debugger) -> str:
    code = script("page.js")
    digest = b64encode(sha256(code.encode()).digest()).decode()
    recorded = Veil(debugger._remote.secrets).hide(_Recording(debugger._remote).whole())
    run = json.dumps(recorded, ensure_ascii=False, separators=(",", ":"))
    return _PAGE.format(
        policy=f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'",
        styles=styles(),
        run=run.replace("<", "\\u003c"),
        script=code,
    )


class _Recording:
    """The graph that is shown and every agent within it, each as a *level*, and all their calls.

    What many of them repeat, such as a graph's picture or a message of a prompt, is kept once in
    `pool`, and named by its index there.
    """

    def __init__(self, remote: Remote) -> None:
        self._scene = Scene(listed=_LISTED, unasked_rows=_STATE_ROWS)
        self._outside = len(remote.view().breadcrumb)
        self._levels: list[Json] = []
        self._agents: dict[str, int] = {}
        self._calls: Json = {}
        self._pool: dict[str, tuple[int, Json]] = {}
        self._add_level(remote, None)

    def whole(self) -> Json:
        """`agents` has the level of each agent by its id, and `calls` the inspector of the rest."""
        pool = [part for _, part in self._pool.values()]
        return {"levels": self._levels, "agents": self._agents, "calls": self._calls, "pool": pool}

    def _pooled(self, part: Json) -> int:
        return self._pool.setdefault(repr(part), (len(self._pool), part))[0]

    def _add_level(self, remote: Remote, parent: int | None) -> int:
        number, level = len(self._levels), _level(remote, self._scene)
        shared = level["shared"]
        shared["picture"] = self._pooled(shared["picture"])
        shared["crumbs"] = shared["crumbs"][self._outside :]
        self._levels.append(level | {"parent": parent})
        view = remote.view()
        if parent is not None:
            level["start"]["at"] = view.branches[view.branch]
        rows = [row for entry in view.entries[:] for row in view.trace_of(entry)]
        rows += [row for name in view.branches for row in view.beside(name).trace_of(None)]
        for row in rows:
            # An agent within an agent is reached from the level of that one.
            is_new = row.span.kind == "agent" and not row.agent and row.span.id not in self._agents
            if is_new and (inside := remote.inside(row)):
                self._agents[row.span.id] = self._add_level(inside, number)
        for row in rows if parent is None else ():
            self._add_call(row)
        return number

    def _add_call(self, row: TraceRow) -> None:
        if row.span.id not in self._agents:
            call = self._calls[row.span.id] = _inspector.described(row, editable=False)
            for name in ("opening", "parts"):
                call[name] = list(map(self._pooled, call[name]))


def _level(remote: Remote, scene: Scene) -> Json:
    """Describe every checkpoint of one graph, each as a patch to its parent's description.

    `shared` is what is the same at all of them, and `frames` has the patches by number. `tips` has
    a further patch for the tip of each branch. `steps` has the rows of the Calls tab for the step
    that led to each checkpoint, and `unfinished` those for the step at each tip.
    """
    view = remote.view()
    shared: Json = scene.whole_run(view) | {"tokens": {}}
    tree = shared["tree"]
    last_child = {row.get("parent"): number for number, row in tree.items()}
    ending: dict[int, list[str]] = {}
    for name, tip in view.branches.items():
        ending.setdefault(tip, []).append(name)
    frames: Json = {}
    steps: Json = {}
    tips: dict[str, Json] = {}
    parents: dict[int | None, tuple[Json, Past]] = {}
    for number, row in tree.items():
        parent, here = row.get("parent"), view.beside(number)
        before, earlier = parents.get(parent, ({}, None))
        past = here.past(earlier)
        described = scene.checkpoint(here, past, calls=False)
        frames[number] = difference(before, described)
        if lines := scene.waterfall.finished(here).lines:
            steps[number] = [each.row for each in lines]
        # A question or a failure waits at the tip of one branch, though others pass through.
        for name in ending.get(number, ()):
            at_tip = scene.checkpoint(view.beside(name), past, calls=False)
            tips[name] = difference(described, at_tip)
        if number in last_child:
            parents[number] = described, past
        if last_child[parent] == number:
            parents.pop(parent, None)
    first, *others = view.branches
    pairs = [*permutations(islice(view.branches, _MOST_BRANCHES_PAIRED), 2)]
    pairs += [(first, other) for other in others[_MOST_BRANCHES_PAIRED - 1 :]]
    return {
        "shared": shared,
        "frames": frames,
        "tips": [tips[name] for name in view.branches],
        "steps": steps,
        "unfinished": [
            [each.row for each in scene.waterfall.unfinished(view.beside(name)).lines]
            for name in view.branches
        ],
        "comparisons": [scene.comparison(view, a, b) for a, b in pairs],
        "start": {"at": view.at, "branch": view.branch},
    }
