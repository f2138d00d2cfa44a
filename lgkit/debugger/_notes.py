"""Keep with the thread what its checkpoints do not say: names, prints, calls and pictures.

A *note* is a named value that one of lgkit's savers stores beside a thread. This module owns the
names and layouts of the debugger's notes. They are part of the stored format, so files that users
have saved depend on them. Each name begins with `debugger/`:

- `branch/<key>`: a branch's name, and a checkpoint on it.
- `inside/<caller id>/<namespace>`: the same for all the branches of one call of a subgraph.
- `entry/<checkpoint id>` and `attempt/<base id>`: a step's time, fingerprints and log.
- `messages/<author>/<first number>`: a batch of the messages that calls refer to by number.
- `tools/<hash>`: the tools that a model was offered, as JSON.
- `diagram/<breadcrumb>` and `keys`: what is needed to browse without the graph.
- `given`: the config and the context. A saved file has their values, and a thread only their names.
- `variant/<key>`: the fields of those two that a fork has changed. `_backends/variants` has it.
- `cursor` and `levels`: where the cursor was in the root graph, and in each subgraph that had been
  entered. Only a saved file has these.

A thread opens without any notes, as one does that ran without the debugger.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import uuid4

from lgkit._text import preview
from lgkit.debugger._backends.given import Given
from lgkit.debugger._backends.stored import Child
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._changes.diff import SCALARS
from lgkit.debugger._cursor import Cursor, GraphCursor
from lgkit.debugger._log import Address, Finding, Log, Printed
from lgkit.debugger._span import Span
from lgkit.debugger._span_notes import plain, read, read_first_form, restored, written
from lgkit.debugger._tree import Attempt, Question, Round, Tree, TreeNode
from lgkit.draw import Diagram
from lgkit.types import Interrupt

_DEEPEST = 30
_LONGEST_PREVIEW = 2_000


class SavedLevel(NamedTuple):
    """A subgraph that the cursor was in. Entries are given by id, and the branch by its key."""

    node: str
    namespace: str
    caller: str
    made: str | None
    leads_to: str | None
    branch: str
    entry: str


class Notes:
    """Writes and reads the notes of one thread, and remembers what it need not write again.

    Attributes:
        saved_cursor: Where the cursor was when the tree was saved to a file.
        saved_levels: The subgraphs that it was in then, outermost first.
        keys: The state's keys, in the order in which they were declared.
        first_replies: For `Rules`, those that the first release stored.
        _author: Tells this debugger's message numbers from those of others that worked on the
            thread.
        _messages_written: How many of the pool's messages are stored.
        _names: By key, each branch's name and a checkpoint on it, as they were read.
        _names_written: Each branch's stored name, by its key.
        _diagrams: The stored pictures, by breadcrumb.
        _inside_written: The note of a subgraph's branches that was last stored, with its name.
    """

    saved_cursor: Cursor | None = None
    saved_levels: Sequence[SavedLevel] = ()

    def __init__(self, saver: Any, thread_id: str, pool: MessagePool) -> None:
        self._saver, self._thread_id, self._pool = saver, thread_id, pool
        self._author, self._process = uuid4().hex[:8], os.getpid()
        self._messages_written = 0
        self._tools_written: set[str] = set()
        self._names_written: dict[str, str] = {}
        self._names: dict[str, tuple[str, str]] = {}
        self._diagrams: dict[str, Any] = {}
        self._inside_written: tuple[str, Any] | None = None
        self._decoder = _NoteDecoder(pool, self._author)
        self.keys: list[str] = []
        self.first_replies: dict[str, Any] = {}

    def _write(self, name: str, value: Any) -> None:
        self._saver._write_note(self._thread_id, f"debugger/{name}", value)

    def _read(self, name: str) -> Any:
        return self._saver._read_note(self._thread_id, f"debugger/{name}")

    def write_branches(self, level: GraphCursor) -> None:
        branches = level.tree.branches
        if level.namespace:
            names = [[each.key, each.name, each.line[-1].id] for each in branches.values()]
            told = _inside(level.call), [*branches]
            if len(branches) > 1 and told != self._inside_written:
                self._write(told[0], names)
                self._inside_written = told
            return
        for branch in branches.values():
            if self._names_written.get(branch.key) != branch.name:
                self._write(f"branch/{branch.key}", {"name": branch.name, "at": branch.tip.id})
                self._names_written[branch.key] = branch.name

    def write_given(self, given: Given) -> None:
        note = given.note_for_a_thread()
        if note["missing"] and note != self._read("given"):
            self._write("given", note)

    def write_diagram(self, breadcrumb: tuple[str, ...], diagram: Diagram) -> None:
        name = json.dumps(breadcrumb)
        if self._diagrams.get(name) != (data := diagram.to_json()):
            self._write(f"diagram/{name}", data)
            self._diagrams[name] = data

    def write_keys(self, keys: list[str]) -> None:
        if keys != self.keys:
            self._write("keys", keys)
            self.keys = keys

    def diagram(self, breadcrumb: tuple[str, ...]) -> Diagram | None:
        data = self._diagrams.get(json.dumps(breadcrumb))
        return _diagram_in(json.dumps(data)) if data else None

    def write_entry(self, entry: TreeNode) -> None:
        self._write(f"entry/{entry.id}", self._work(entry) | {"edited": list(entry.edited)})

    def write_attempt(self, attempt: Attempt, *, with_answers: bool = False) -> None:
        outcome: dict[str, Any] = {"failed": attempt.failed, "headline": attempt.headline}
        if with_answers and attempt.answered:
            outcome["answered"] = [
                [[[at, asked.id, asked.value] for at, asked in questions], answers]
                for questions, answers in attempt.answered
            ]
        self._write(f"attempt/{attempt.base}", self._work(attempt) | outcome)

    def has_attempt(self, base: str) -> bool:
        return self._read(f"attempt/{base}") is not None

    def _work(self, work: TreeNode | Attempt) -> dict[str, Any]:
        """Return the note for a step, after storing the messages that are new."""
        if self._process != os.getpid():  # A forked process numbers its messages by itself.
            self._author, self._process, self._messages_written = uuid4().hex[:8], os.getpid(), 0
            self._decoder.add_author(self._pool, self._author)
        log = work.log
        tools: dict[str, str] = {}
        data = {
            "seconds": work.seconds,
            "code": dict(work.code),
            "paused_at": log.paused_at,
            "answers": [plain([*each], self._numbered) for each in log.answered],
            "inner_code": [[list(place), code] for place, code in list(log.inner_code.items())],
            "prints": [[_plain(at), str(text)] for at, text in list(log.prints.items())],
            "tracebacks": _plain(list(log.tracebacks.items())),
            "findings": _plain(log.findings[:]),
            "spans": [[_plain(at), written(s, self._numbered, tools)] for at, s in log.spans[:]],
        }
        for key in tools.keys() - self._tools_written:
            self._write(f"tools/{key}", tools[key])
            self._tools_written.add(key)
            self._decoder.take_tools({key: tools[key]})
        if fresh := self._pool.messages[self._messages_written :]:
            from langchain_core.messages import messages_to_dict

            name = f"messages/{self._author}/{self._messages_written}"
            self._write(name, _plain(messages_to_dict(fresh)))
            self._messages_written += len(fresh)
        return {key: value for key, value in data.items() if value not in ([], {})}

    def _numbered(self, messages: Iterable[Any]) -> list[Any]:
        """Return messages as runs of their numbers, since a prompt is mostly the one before it."""
        runs: list[list[int]] = []
        for number in map(self._pool.number, messages):
            if runs and runs[-1][1] == number:
                runs[-1][1] += 1
            else:
                runs.append([number, number + 1])
        return [self._author, runs]

    def read(self) -> None:
        """Read the notes that concern the whole thread."""
        notes: dict[str, dict[str, Any]] = {}
        for name, value in self._saver._read_notes(self._thread_id).items():
            if name.startswith("debugger/"):
                kind, _, key = name.removeprefix("debugger/").partition("/")
                notes.setdefault(kind, {})[key] = value
        self._decoder.take_messages(notes.get("messages", {}))
        self._decoder.take_tools(notes.get("tools", {}))
        # The first release kept the replies for `reuse_calls` apart, in the note of their step.
        for data in (*notes.get("entry", {}).values(), *notes.get("attempt", {}).values()):
            for key, numbered in data.get("replies", {}).items():
                self.first_replies[key] = self._decoder.looked_up(numbered)[0]
        self._diagrams = notes.get("diagram", {})
        self.keys = notes.get("keys", {}).get("", [])
        self._names = {k: (note["name"], note["at"]) for k, note in notes.get("branch", {}).items()}
        self.saved_levels = [SavedLevel(*each) for each in notes.get("levels", {}).get("", ())]

    def restore(self, level: GraphCursor) -> None:
        """Complete a level's tree, which was read from the checkpoints."""
        tree = level.tree
        if not level.namespace:
            self._restore_root(tree)
        elif names := self._read(_inside(level.call)):
            tree.restore_names({key: (name, at) for key, name, at in names})
        for entry in tree.entries:
            if data := self._read(f"entry/{entry.id}"):
                self._decoder.fill(entry, data)
                entry.note_edited(tuple(data["edited"]))
        for attempt in filter(None, (branch.attempt for branch in tree.branches.values())):
            if data := self._read(f"attempt/{attempt.base}"):
                self._decoder.fill(attempt, data)
                attempt.restore_failure(data["failed"], data.get("headline", ""))
                attempt.note_answers(tuple(map(_round, data.get("answered", ()))))

    def _restore_root(self, tree: Tree) -> None:
        for branch in tree.restore_names(self._names):
            self._names_written[branch.key] = self._names[branch.key][0]
        self.saved_cursor = cursor_in(tree, *(self._read("cursor") or ("", "")))


def notes_for_a_file(
    levels: Sequence[GraphCursor], given: Given, unopened: Sequence[SavedLevel]
) -> dict[str, Any]:
    """Return, by name, the notes that are written to a saved file and not to its thread.

    `unopened` are the subgraphs that a loaded file's cursor was in, if they were not entered.
    """
    places = [[each.cursor.branch.key, each.cursor.entry.id] for each in levels]
    inner = [
        [*each.call, each.made and each.made.id, each.leads_to and each.leads_to.id, *place]
        for each, place in zip(levels[1:], places[1:], strict=True)
    ]
    inner = inner or [list(each) for each in unopened]
    notes = {"cursor": places[0], "levels": inner, "given": given.note_for_a_file()}
    return {f"debugger/{name}": value for name, value in notes.items()}


def given_in(saver: Any, thread_id: str) -> dict[str, Any] | None:
    """Return the note of what a thread was run with."""
    note: dict[str, Any] | None = saver._read_note(thread_id, "debugger/given")
    return note


def cursor_in(tree: Tree, key: str, checkpoint_id: str) -> Cursor | None:
    """Return the place that a branch's key and a checkpoint's id name, if the tree has it."""
    entry = tree.by_id.get(checkpoint_id)
    branch = next((each for each in tree.branches.values() if each.key == key), None)
    return Cursor(branch, entry) if branch and entry else None


def _inside(call: Child) -> str:
    return f"inside/{call.caller}/{call.namespace}"


def _round(stored: list[Any]) -> Round:
    questions, answers = stored
    return tuple(Question(at, Interrupt(value, id)) for at, id, value in questions), answers


class _NoteDecoder:
    """Turns the note for a step back into its log, with messages in place of their numbers.

    `author` names the messages of this debugger, which are in its pool.
    """

    def __init__(self, pool: MessagePool, author: str) -> None:
        self._messages: dict[str, list[Any]] = {author: pool.messages}
        self._tools: dict[str, Any] = {}

    def add_author(self, pool: MessagePool, author: str) -> None:
        self._messages[author] = pool.messages

    def take_tools(self, texts: dict[str, str]) -> None:
        self._tools |= {key: json.loads(text) for key, text in texts.items()}

    def take_messages(self, batches: dict[str, Any]) -> None:
        for name, batch in batches.items():
            from langchain_core.messages import messages_from_dict

            self._messages.setdefault(name.partition("/")[0], []).extend(messages_from_dict(batch))

    def fill(self, work: TreeNode | Attempt, data: dict[str, Any]) -> None:
        log = Log(
            {_address(at): Printed(text) for at, text in data.get("prints", ())},
            {_address(at): text for at, text in data.get("tracebacks", ())},
            list(self._spans(data)),
            [(_address(at), Finding(*finding)) for at, finding in data.get("findings", ())],
            {tuple(place): code for place, code in data.get("inner_code", ())},
            data.get("paused_at"),
            [tuple(restored(each, self.looked_up)) for each in data.get("answers", ())],
        )
        work.restore(data["seconds"], data.get("code", {}), log)

    def _spans(self, data: dict[str, Any]) -> Iterator[tuple[Address, Span]]:
        for at, span in data.get("spans", ()):
            yield _address(at), read(span, self.looked_up, self._tools)
        for number, (at, call) in enumerate(data.get("calls", ())):
            yield _address(at), read_first_form(call, self.looked_up, f"{at}{number}")

    def looked_up(self, numbered: list[Any]) -> list[Any]:
        author, runs = numbered
        return [message for start, end in runs for message in self._messages[author][start:end]]


def _address(stored: list[list[str]]) -> Address:
    return tuple((node, task_id) for node, task_id in stored)


def _plain(value: Any, depth: int = 0) -> Any:
    """Return a value as plain data. Anything else becomes text, so a note never fails a step."""
    if type(value) in SCALARS:
        return value
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if depth < _DEEPEST and isinstance(value, dict):
        return {str(key): _plain(item, depth + 1) for key, item in value.items()}
    return preview(value, _LONGEST_PREVIEW)


@lru_cache(16)
def _diagram_in(text: str) -> Diagram:
    """All calls of a subgraph share one object, so that its picture is laid out only once."""
    return Diagram.from_json(json.loads(text))
