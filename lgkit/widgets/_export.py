"""The exported page: a run as one HTML file that needs no Python and no network.

It has the panel's own script and styles, and a recording of all that the kernel would have sent.
"""

import json
from base64 import b64encode
from hashlib import sha256
from itertools import islice, permutations

from lgkit.debugger import Debugger
from lgkit.debugger._view import Past, Remote
from lgkit.widgets._assets import script, styles
from lgkit.widgets._json import Json, difference
from lgkit.widgets._scene import Scene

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
    run = json.dumps(_recording(debugger._remote), ensure_ascii=False, separators=(",", ":"))
    return _PAGE.format(
        policy=f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'",
        styles=styles(),
        run=run.replace("<", "\\u003c"),
        script=code,
    )


def _recording(remote: Remote) -> Json:
    """Describe every checkpoint, each as a patch to its parent's description.

    `shared` is what is the same at all of them, and `frames` has the patches by number. `tips` has
    a further patch for the tip of each branch.
    """
    scene = Scene(listed=_LISTED, unasked_rows=_STATE_ROWS)
    view = remote.view()
    shared: Json = scene.whole_run(view) | {"tokens": {}, "crumbs": []}
    tree = shared["tree"]
    last_child = {row.get("parent"): number for number, row in tree.items()}
    frames: Json = {}
    tips: dict[str, Json] = {}
    parents: dict[int | None, tuple[Json, Past]] = {}
    for number, row in tree.items():
        parent, here = row.get("parent"), remote.view(number)
        before, earlier = parents.get(parent, ({}, None))
        past = here.past(earlier)
        described = scene.checkpoint(here, past)
        frames[number] = difference(before, described)
        # A question or a failure waits at the tip of one branch, though others pass through.
        for name in (name for name, tip in view.branches.items() if tip == number):
            tips[name] = difference(described, scene.checkpoint(remote.view(name), past))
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
        "comparisons": [scene.comparison(view, a, b) for a, b in pairs],
        "start": {"at": view.at, "branch": view.branch},
    }
