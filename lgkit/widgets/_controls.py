"""The panel's half in the kernel: actions come in, and numbered patches go out.

An *action* is a message from the browser, such as `{"do": "step", "ticket": "..."}`. Either it is a
move, which is made on a worker thread so that the kernel stays free, or it adjusts what is shown.
Its *ticket* comes back in the description, first under `heard` and then under `ended`, which is how
the browser knows when to take the next click. A *refusal* is the reason why an action failed.

`Controls` owns the state of the panel that is not the debugger's: what is being edited or compared,
and the tokens of replies under way. It knows nothing of Jupyter or of how messages travel. Every
move is a call of one of the debugger's public methods.
"""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from lgkit._introspect import is_a
from lgkit._text import preview
from lgkit.debugger import Debugger
from lgkit.debugger._view import Event, View, format_path
from lgkit.widgets import _questions
from lgkit.widgets._approvals import decisions
from lgkit.widgets._chat import next_turn, takes_a_turn
from lgkit.widgets._consent import Consent
from lgkit.widgets._fork_form import ForkForm
from lgkit.widgets._inspection import Inspection
from lgkit.widgets._json import Json, difference, patched, record
from lgkit.widgets._middleware import back_over, step_over
from lgkit.widgets._possible import entrances, possible
from lgkit.widgets._scene import Scene
from lgkit.widgets._settings import changed_settings
from lgkit.widgets._veil import Veil
from lgkit.widgets._words import block, failure, line

_TICKETS_KEPT = 4
_LONGEST_NOTICE = 1_000
_TOKEN_TEXT = 4_000
_MOST_WRITERS = 10
_FORMS = ("fork", "fork_call", "vary", "enter", "answer", "decide", "send")


class Controls:
    """Turns actions into calls of a debugger's methods, and describes the outcome.

    Args:
        debugger: The debugger to drive.
        repaint: Called on any thread whenever `describe()` may have changed. Its argument is true
            if the browser is waiting for that change, so that it should be sent at once.

    Attributes:
        scene: Describes the debugger's views.
        veil: Hides secrets from the browser.
        _inspection: The call that is open in the Calls tab.
        _trees: The timelines, by the depth of their graphs. Those of the outer graphs stay in the
            description, so that the way out of a subgraph does not send them again.
        _fork_form: What is chosen in the fork form, and what it offers.
        _comparing: Whether the Compare tab is open.
        _pair: The two branches that the user chose to compare.
        _refusal: Why the last action failed.
        _refused_at: The tree and checkpoint where it failed. The refusal is shown only there.
        _consent: Keeps a move that must be confirmed first.
        _reading: How the answer that was last typed would be sent.
        _progress: How far a sweep has got.
        _tokens: The text so far of each reply under way, by node and message id.
        _tokens_at: The tree and checkpoint from which the step that writes them runs.
        _heard: The tickets of the last few actions received.
        _ended: The tickets of the last few moves that are over, and of refused actions.
        _moving: The ticket of each move that has been started and is not over.
    """

    def __init__(self, debugger: Debugger, repaint: Callable[[bool], object]) -> None:
        self._debugger, self._remote, self._repaint = debugger, debugger._remote, repaint
        self.scene, self.veil = Scene(), Veil(self._remote.secrets)
        self._inspection = Inspection(self._remote, lambda: repaint(True))
        self._trees: Json = {}
        self._fork_form = ForkForm(debugger, self.scene.places)
        self._comparing = False
        self._pair: tuple[str, ...] = ()
        self._refusal: Json | None = None
        self._refused_at: tuple[str, int] | None = None
        self._consent = Consent()
        self._reading: Json | None = None
        self._progress: Json | None = None
        self._tokens: dict[tuple[str, str], str] = {}
        self._tokens_at: tuple[str, int] | None = None
        self._heard: deque[str] = deque(maxlen=_TICKETS_KEPT)
        self._ended: deque[str] = deque(maxlen=_TICKETS_KEPT)
        self._moving: dict[object, str] = {}
        self._unsubscribe = self._remote.subscribe(self._on_event)

    def close(self) -> None:
        """Stop listening to the debugger, and asking its models."""
        self._unsubscribe()
        self._inspection.stop()

    def describe(self) -> Json:
        """Return all that the panel shows, as JSON."""
        # The tickets are read before the view. Otherwise a move could end in between, and be
        # reported as ended along with the state from before it.
        heard, ended = list(self._heard), list(self._ended)
        view = self._remote.view()
        if self._refused_at != (view.tree_id, view.at):
            self._refusal = None
        tokens = list(self._tokens.items())[-_MOST_WRITERS:]
        run, depth = self.scene.whole_run(view), len(view.breadcrumb)
        outer = {level: tree for level, tree in self._trees.items() if level < depth}
        self._trees = outer | {depth: run.pop("tree")}
        return record(
            **run,
            trees=self._trees,
            **self.scene.checkpoint(view),
            cursor={"at": view.at, "branch": view.branch},
            **possible(view),
            entrances=entrances(view),
            **self._fork_form.describe(view),
            reading=self._reading,
            compare=self._comparison(view),
            inspector=self._inspection.describe(view),
            tokens={
                index: {"node": line(node), "text": block(text, _TOKEN_TEXT, keep_end=True)}
                for index, ((node, _), text) in enumerate(tokens)
            },
            notice=block(view.notice, _LONGEST_NOTICE),
            held_up=view.holds_up_a_cell or None,
            consent=self._consent.describe(view),
            progress=self._progress,
            refusal=self._refusal,
            heard=heard,
            ended=ended,
        )

    def with_failure(self, last_view: Json, error: Exception) -> Json:
        """Return the last description, marked as out of date because `describe` raised."""
        text = f"This view is out of date: showing the run raised {failure(error)}"
        tickets = {"heard": list(self._heard), "ended": list(self._ended)}
        return last_view | tickets | {"refusal": {"text": text}}

    def _comparison(self, view: View) -> Json | None:
        if not self._comparing or len(view.branches) < 2:
            return None
        first, *others = view.branches
        if self._pair and set(self._pair) <= view.branches.keys():
            return self.scene.comparison(view, *self._pair)
        return self.scene.comparison(
            view, first, others[-1] if view.branch == first else view.branch
        )

    def handle(self, action: Json) -> None:
        """Carry out an action. A failure becomes a refusal, and is not raised."""
        self._heard.append(ticket := action.get("ticket", ""))
        try:
            action = self.veil.lift(action)
            if action["do"] == "consent":
                action = self._consent.give(self._remote.view()) | {"ticket": ticket}
            if (move := self._move(action)) is None:
                self._adjust(action)
            elif self._consent.holds_back(action, self._remote.view()):
                self._refusal = None
                self._ended.append(ticket)
            else:
                self._start(move, action)
                return
        except Exception as error:
            self._refuse(action, error)
            self._ended.append(ticket)
        self._repaint(True)

    def stop_own_move(self) -> None:
        """Stop the move under way if a click started it, for a kernel interrupt."""
        if self._moving:
            self._debugger.stop()

    def _move(self, action: Json) -> Callable[[], object] | None:
        """Return the call that an action stands for, or None if it is not a move."""
        debugger = self._debugger
        moves: dict[str, Callable[[], object]] = {
            "start": lambda: debugger.goto(0),
            "back": lambda: back_over(debugger),
            "step": lambda: step_over(debugger, self._is_held),
            "into": lambda: self._into(action.get("node")),
            "out": lambda: self._out(action.get("levels", 1)),
            "run": debugger.run,
            "goto": lambda: debugger.goto(action["ref"]),
            "origin": lambda: self._origin(action["place"]),
            "fork": lambda: self._fork_form.fork(action),
            "vary": lambda: self._vary(action),
            "answer": lambda: debugger.resume(_questions.answer(self._remote.view(), action)),
            "decide": lambda: self._remote.decide(decisions(self._remote.view(), action)),
            "enter": lambda: self._enter(action["id"]),
            "fork_call": lambda: debugger.fork(
                call=action["id"], result=self._inspection.result(action)
            ),
            "send": lambda: debugger.send(
                next_turn(self._remote.view(), action["at"], action["text"])
            ),
        }
        return moves.get(action["do"])

    def _adjust(self, action: Json) -> None:
        """Carry out an action that is not a move, and so need not wait for one."""
        match action:
            case {"do": "pause"}:
                self._debugger.pause()
            case {"do": "cancel"}:
                self._consent.withdraw()
                self._fork_form.withdraw()
            case {"do": "read", "id": id, "text": text, "serial": serial}:
                self._reading = _questions.reading(self._remote.view(), id, text) | {
                    "serial": serial
                }
            case {"do": "stop"}:
                self._debugger.stop()
            case {"do": "breakpoint", "node": node}:
                self._remote.toggle_breakpoint(self.scene.picture.names[node])
            case {"do": "open", "place": place, "count": count}:
                self.scene.places.open(place, count)
            case {"do": "fold", "id": id}:
                self.scene.waterfall.fold(id)
            case {"do": "scroll"}:
                self.scene.waterfall.scroll(action.get("first"))
            case {"do": "inspect"}:
                self._inspection.open(action.get("id"))
            case {"do": "ask_again", "id": id, "edits": edits, "n": n}:
                self._refusal = None
                self._inspection.ask(id, edits, n)
            case {"do": "stop_asking", "id": id}:
                self._inspection.stop(id)
            case {"do": "earlier", "part": "prompt"}:
                self._inspection.list_earlier()
            case {"do": "earlier", "part": part}:
                self.scene.list_earlier(part)
            case {"do": "edit", "place": place}:
                self._refusal = None
                self._fork_form.choose(place)
            case {"do": "comparing", "on": on}:
                self._comparing = on
            case {"do": "compare", "a": a, "b": b}:
                self._pair = a, b
            case _:
                raise ValueError(f"The panel has no control for {preview(action)}.")

    def _start(self, move: Callable[[], object], action: Json) -> None:
        """Make a move in the background. `wait()` raises its error, unless a form shows that."""

        def work() -> object:
            self._moving[work] = action.get("ticket", "")
            try:
                return move()
            except Exception as error:
                self._refuse(action, error)
                if action["do"] not in _FORMS:
                    raise
                return None

        self._refusal = None
        self._fork_form.withdraw()
        if not self._remote.start(work):
            raise ValueError("Another move is under way. Wait for it to end, or press Pause.")
        self._repaint(False)

    def _is_held(self, view: View) -> bool:
        """Tell whether a click on Step must not take a further step."""
        return view.pausing or self._consent.is_needed({"do": "step"}, view)

    def _into(self, node: str | None) -> object:
        view = self._remote.view()
        if view.can_step_into or not view.recorded_children:
            return self._debugger.step_into(node)
        return self._debugger.browse(node or next(iter(view.recorded_children)))

    def _origin(self, place: int) -> object:
        entry, _ = self._remote.view().origin(self.scene.places.keys(place))
        return self._debugger.goto(entry.number)

    def _enter(self, id: str) -> object:
        """Enter an agent at its end, where the trace has all its calls."""
        self._debugger.browse(call=id)
        return self._debugger.goto(self._debugger.branch)

    def _out(self, levels: int) -> object:
        """Leave that many subgraphs, or fewer if Pause or a breakpoint holds on the way."""
        depth = len(self._remote.view().breadcrumb)
        move = self._debugger.step_out()
        view = self._remote.view()
        is_held = view.pausing or view.breakpoints.intersection(view.next)
        if levels > 1 and len(view.breadcrumb) == depth - 1 and not is_held:
            return self._out(levels - 1)
        return move

    def _vary(self, action: Json) -> object:
        changes = changed_settings(self._remote.view(action["at"]), action)
        return self._debugger.fork(action["at"], name=action["name"].strip() or None, **changes)

    def _refuse(self, action: Json, error: Exception) -> None:
        """Keep the reason why an action failed, to show by the form that it came from."""
        view = self._remote.view()
        shown = {"fork": True, "vary": True, "decide": view.approvals, "send": takes_a_turn(view)}
        form = action["do"] if shown.get(action.get("do", "")) else None
        if action.get("do") in ("fork_call", "ask_again"):
            form = f"call {action.get('id')}"
        if action.get("id") in [asked.interrupt.id for asked in view.questions]:
            form = f"question {action['id']}"
        self._refused_at = view.tree_id, view.at
        self._refusal = record(form=form, text=_reason(error), ticket=action.get("ticket"))

    def _on_event(self, event: Event) -> None:
        if event.kind == "token":
            key = event.node, event.message_id
            self._tokens[key] = self._tokens.get(key, "") + event.text
        elif event.kind == "progress":
            text = f"Sweep: {event.done} of {event.total} · {line(event.text)}"
            unfinished = event.done < event.total
            self._progress = (
                record(done=event.done, total=event.total, text=text) if unfinished else None
            )
        elif event.kind == "changed":
            view = self._remote.view()
            if view.status != "running" or self._tokens_at != (view.tree_id, view.at):
                self._tokens, self._tokens_at = {}, (view.tree_id, view.at)
            if view.status != "running":
                self._progress = None
            # A ticket is ended only once the lock is free, so that the next click is not refused.
            if (ticket := self._moving.pop(event.ended, None)) is not None:
                self._ended.append(ticket)
                self._repaint(True)
                return
        self._repaint(False)


class Feed:
    """Numbers the descriptions of a `Controls`, and gives each as a patch to the one before.

    A browser that sees a gap in the numbers asks for the `snapshot`. The caller must keep two
    threads from using a feed at once. `view` and the patches hold no secret.
    """

    def __init__(self, controls: Controls) -> None:
        self._controls, self._revision = controls, 0
        self._unveiled = controls.describe()
        self.view: Json = controls.veil.hide(self._unveiled)

    def snapshot(self) -> Json:
        """Return the whole of the latest description, with its number."""
        return {"revision": self._revision, "view": self.view}

    def next_patch(self) -> Json | None:
        """Describe the debugger again. Return what changed with its number, or None if nothing."""
        try:
            view = self._controls.describe()
        except Exception as error:
            logging.getLogger("lgkit").exception("The panel could not describe the run.")
            view = self._controls.with_failure(self._unveiled, error)
        changed = self._controls.veil.hide(difference(self._unveiled, view))
        if not changed:
            return None
        self._unveiled, self.view = view, patched(self.view, changed)
        self._revision += 1
        return {"revision": self._revision, "view": changed}


def _reason(error: Any) -> str:
    for cause in (error, error.__cause__):
        if is_a(cause, "pydantic_core", "ValidationError"):
            faults = (f"{format_path(e['loc'])}: {e['msg']}." for e in cause.errors())
            return block("\n".join(faults), _LONGEST_NOTICE)
    return block(str(error), _LONGEST_NOTICE) if isinstance(error, ValueError) else failure(error)
