"""Record all that the kernel could send to a panel, for `front/recorded.js` to replay.

The outermost graph and each call of a subgraph is a *level*. What a panel shows depends on its
*place*: a checkpoint, and the way on from it, which is one of its children or the end of a branch.
So one branch can show a question or a failure where another, which passes the same way, has none.
"""

from collections.abc import Hashable
from itertools import islice, permutations

from lgkit.debugger._view import Past, Remote, TreeNode, View
from lgkit.widgets import _inspector, _words
from lgkit.widgets._json import Json, difference, record
from lgkit.widgets._scene import Scene
from lgkit.widgets._unfolded import Unfolded
from lgkit.widgets._waterfall import Step

_LISTED = 200
_MOST_BRANCHES_PAIRED = 8


def recording(remote: Remote) -> Json:
    """Return the `levels`, the `way` to the one that is shown, and the `pool`.

    What levels repeat, such as a graph's picture or a message of a prompt, is kept once in the
    pool, and named by its index there.
    """
    entered = remote.around()
    recorder = _Recorder(entered)
    way = [
        record(level=recorder.level(each), leadsTo=view.leads_to, at=view.at, branch=view.branch)
        for each in entered
        for view in [each.view()]
    ]
    pool = [part for _, part in recorder.pool.values()]
    return {"levels": recorder.levels, "way": way, "pool": pool}


class _Recorder:
    def __init__(self, entered: list[Remote]) -> None:
        self.levels: list[Json] = []
        self.pool: dict[str, tuple[int, Json]] = {}
        self._scene = Scene(listed=_LISTED, places=Unfolded())
        self._numbers: dict[Hashable, int] = {}
        # A level that the user is in knows more than one that is read anew, such as its exception.
        self._entered = {each.view().subgraph: each for each in entered}

    def level(self, remote: Remote) -> int:
        """Record a level and all within it, unless that is done, and return its number.

        `shared` is what is the same at all its places. `steps` has the step that led to each
        checkpoint, by its number, and `unfinished` the one at the tip of each branch.
        """
        key = remote.view().subgraph
        if key in self._numbers:
            return self._numbers[key]
        remote = self._entered.get(key, remote)
        view, scene = remote.view(), self._scene
        self._numbers[key] = len(self.levels)
        shared = scene.whole_run(view)
        shared |= {"picture": self._pooled(shared["picture"]), "tokens": {}}
        level = {"shared": shared, "branch": view.branch, **_places(view, scene, shared["tree"])}
        self.levels.append(level)
        level["comparisons"] = [scene.comparison(view, a, b) for a, b in _pairs([*view.branches])]
        steps = {
            entry.number: self._step(remote, view, entry, scene.waterfall.finished(view.beside(n)))
            for n in shared["tree"]
            for entry in [view.entries[n]]
        }
        level["steps"] = {number: step for number, step in steps.items() if step}
        level["unfinished"] = [
            self._step(remote, tip, None, scene.waterfall.unfinished(tip))
            for tip in map(view.beside, view.branches)
        ]
        return self._numbers[key]

    def _step(self, remote: Remote, view: View, entry: TreeNode | None, step: Step) -> Json:
        """Return a step's `rows` in the Calls tab, the `calls` they open, and its `subgraphs`."""
        trace = view.trace_of(entry)
        agents = [row.span for row in trace if row.span.kind == "agent" and not row.agent]
        subgraphs = [
            record(
                name=name,
                label=name and _words.line(name),
                agents=[span.id for span in filter(inner.view().shows, agents)],
                level=self.level(inner),
            )
            for name, inner in remote.within(entry or view.branch)
        ]
        calls = {row.span.id: _inspector.described(row, editable=False) for row in trace}
        for call in calls.values():
            for name in ("opening", "parts"):
                call[name] = list(map(self._pooled, call[name]))
        rows = [each.row for each in step.lines]
        return record(rows=rows or None, calls=calls or None, subgraphs=subgraphs or None)

    def _pooled(self, part: Json) -> int:
        return self.pool.setdefault(repr(part), (len(self.pool), part))[0]


def _places(view: View, scene: Scene, tree: Json) -> Json:
    """Describe every place of a level, as patches.

    `frames` has one place of each checkpoint, as a patch to that of its parent. Its other places
    are patches to that one: in `before` by the number of the child, and in `tips` by branch.
    """
    onward: dict[int | None, list[int]] = {}
    ending: dict[int, list[str]] = {}
    for number, row in tree.items():
        onward.setdefault(row.get("parent"), []).append(number)
    for name, tip in view.branches.items():
        ending.setdefault(tip, []).append(name)
    frames: Json = {}
    others: dict[int | str, Json] = {}
    parents: dict[int | None, tuple[Json, Past]] = {}
    for number, row in tree.items():
        parent = row.get("parent")
        base, earlier = parents.get(parent, ({}, None))
        past = view.beside(number).past(earlier)
        places: Json = {child: view.before(view.entries[child]) for child in onward.get(number, ())}
        places |= {name: view.beside(name) for name in ending.get(number, ())}
        described = {way: scene.checkpoint(here, past, calls=False) for way, here in places.items()}
        first = next(iter(described.values()))
        frames[number] = difference(base, first)
        others |= {way: difference(first, each) for way, each in described.items()}
        if number in onward:
            parents[number] = first, past
        if onward[parent][-1] == number:
            parents.pop(parent, None)
    tips = [others.pop(name) for name in view.branches]
    return {"frames": frames, "tips": tips, "before": {n: p for n, p in others.items() if p}}


def _pairs(branches: list[str]) -> list[tuple[str, ...]]:
    """Return the branches to compare. All pairs of them would grow faster than the run."""
    first, later = branches[0], branches[_MOST_BRANCHES_PAIRED:]
    pairs = [*permutations(islice(branches, _MOST_BRANCHES_PAIRED), 2)]
    return pairs + [pair for other in later for pair in permutations((first, other))]
