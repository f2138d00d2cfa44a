"""Keep with the thread what its checkpoints do not say: names, prints, calls and pictures.

A *note* is a named value that one of lgkit's savers stores beside a thread. This module owns the
names and layouts of the debugger's notes. They are part of the stored format, so files that users
have saved depend on them. Each name begins with `debugger/`:

- `branch/<key>`: a branch's name, and a checkpoint on it.
- `entry/<checkpoint id>` and `attempt/<base id>`: a step's time, fingerprints and log.
- `messages/<author>/<first number>`: a batch of the messages that calls refer to by number.
- `diagram/<breadcrumb>` and `keys`: what is needed to browse without the graph.
- `cursor`: where the cursor was, in a saved file only.

A thread opens without any notes, as one does that ran without the debugger.
"""

import json
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from lgkit._introspect import is_message
from lgkit._text import preview
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._changes.diff import SCALARS
from lgkit.debugger._cursor import Cursor
from lgkit.debugger._log import Address, Call, Finding, Log, Printed
from lgkit.debugger._tree import Attempt, Tree, TreeNode
from lgkit.draw import Diagram

_DEEPEST = 30
_LONGEST_PREVIEW = 2_000


class Notes:
    """Writes and reads the notes of one thread, and remembers what it need not write again.

    Attributes:
        saved_cursor: Where the cursor was when the tree was saved to a file.
        keys: The state's keys, in the order in which they were declared.
        _author: Tells this debugger's message numbers from those of others that worked on the
            thread.
        _messages_written: How many of the pool's messages are stored.
        _replies_written: The requests whose replies are stored.
        _names_written: Each branch's stored name, by its key.
        _diagrams: The stored pictures, by breadcrumb.
    """

    saved_cursor: Cursor | None = None

    def __init__(self, saver: Any, thread_id: str, pool: MessagePool) -> None:
        self._saver, self._thread_id, self._pool = saver, thread_id, pool
        self._author = uuid4().hex[:8]
        self._messages_written = 0
        self._replies_written: set[str] = set()
        self._names_written: dict[str, str] = {}
        self._diagrams: dict[str, Any] = {}
        self.keys: list[str] = []

    def _write(self, name: str, value: Any) -> None:
        self._saver._write_note(self._thread_id, f"debugger/{name}", value)

    def write_branches(self, tree: Tree) -> None:
        for branch in tree.branches.values():
            if self._names_written.get(branch.key) != branch.name:
                self._write(f"branch/{branch.key}", {"name": branch.name, "at": branch.tip.id})
                self._names_written[branch.key] = branch.name

    def write_cursor(self, cursor: Cursor | None) -> None:
        self._write("cursor", cursor and [cursor.branch.key, cursor.entry.id])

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
        return Diagram.from_json(data) if data else None

    def write_entry(self, entry: TreeNode) -> None:
        self._write(f"entry/{entry.id}", self._work(entry) | {"edited": list(entry.edited)})

    def write_attempt(self, attempt: Attempt) -> None:
        outcome = {"failed": attempt.failed, "headline": attempt.headline}
        self._write(f"attempt/{attempt.base}", self._work(attempt) | outcome)

    def _work(self, work: TreeNode | Attempt) -> dict[str, Any]:
        """Return the note for a step, after storing the messages that are new."""
        log = work.log
        data = {
            "seconds": work.seconds,
            "code": dict(work.code),
            "prints": [[_plain(at), str(text)] for at, text in list(log.prints.items())],
            "tracebacks": _plain(list(log.tracebacks.items())),
            "findings": _plain(log.findings[:]),
            "calls": [[_plain(at), self._call(call)] for at, call in log.calls[:]],
            "replies": {
                request: self._numbered(self._pool.replies[request])
                for request in self._pool.replies.keys() - self._replies_written
            },
        }
        self._replies_written.update(self._pool.replies)
        if fresh := self._pool.messages[self._messages_written :]:
            from langchain_core.messages import messages_to_dict

            name = f"messages/{self._author}/{self._messages_written}"
            self._write(name, _plain(messages_to_dict(fresh)))
            self._messages_written += len(fresh)
        return {key: value for key, value in data.items() if value not in ([], {})}

    def _call(self, call: Call) -> dict[str, Any]:
        data = _plain(call._replace(input=None, output=None)._asdict())
        if call.kind == "model" and isinstance(call.input, list):
            data["prompt"] = self._numbered(call.input)
        else:
            data["input"] = _plain(call.input)
        if is_message(call.output):
            data["reply"] = self._numbered([call.output])
        else:
            data["output"] = _plain(call.output)
        return dict(data)

    def _numbered(self, messages: Iterable[Any]) -> list[Any]:
        """Return messages as runs of their numbers, since a prompt is mostly the one before it."""
        runs: list[list[int]] = []
        for number in map(self._pool.number, messages):
            if runs and runs[-1][1] == number:
                runs[-1][1] += 1
            else:
                runs.append([number, number + 1])
        return [self._author, runs]

    def restore(self, tree: Tree) -> None:
        """Complete a tree that was read from the checkpoints."""
        notes: dict[str, dict[str, Any]] = {}
        for name, value in self._saver._read_notes(self._thread_id).items():
            if name.startswith("debugger/"):
                kind, _, key = name.removeprefix("debugger/").partition("/")
                notes.setdefault(kind, {})[key] = value
        decoder = _NoteDecoder(notes.get("messages", {}), self._pool)
        self._diagrams = notes.get("diagram", {})
        self.keys = notes.get("keys", {}).get("", [])
        names = {key: (note["name"], note["at"]) for key, note in notes.get("branch", {}).items()}
        for branch in tree.restore_names(names):
            self._names_written[branch.key] = names[branch.key][0]
        for entry in tree.entries:
            if data := notes.get("entry", {}).get(entry.id):
                decoder.fill(entry, data)
                entry.note_edited(tuple(data["edited"]))
        for attempt in filter(None, (branch.attempt for branch in tree.branches.values())):
            if data := notes.get("attempt", {}).get(attempt.base):
                decoder.fill(attempt, data)
                attempt.restore_failure(data["failed"], data.get("headline", ""))
        self._replies_written.update(self._pool.replies)
        key, checkpoint_id = notes.get("cursor", {}).get("") or (None, "")
        for branch in tree.branches.values():
            if branch.key == key and (found := tree.by_id.get(checkpoint_id)):
                self.saved_cursor = Cursor(branch, found)


class _NoteDecoder:
    """Turns the note for a step back into its log, with messages in place of their numbers."""

    def __init__(self, batches: dict[str, Any], pool: MessagePool) -> None:
        self._pool = pool
        self._messages: dict[str, list[Any]] = {}
        for name, batch in batches.items():
            from langchain_core.messages import messages_from_dict

            self._messages.setdefault(name.partition("/")[0], []).extend(messages_from_dict(batch))

    def fill(self, work: TreeNode | Attempt, data: dict[str, Any]) -> None:
        log = Log(
            {_address(at): Printed(text) for at, text in data.get("prints", ())},
            {_address(at): text for at, text in data.get("tracebacks", ())},
            [(_address(at), self._call(call)) for at, call in data.get("calls", ())],
            [(_address(at), Finding(*finding)) for at, finding in data.get("findings", ())],
        )
        work.restore(data["seconds"], data.get("code", {}), log)
        for request, numbered in data.get("replies", {}).items():
            self._pool.restore(request, self._looked_up(numbered))

    def _call(self, data: dict[str, Any]) -> Call:
        if "prompt" in data:
            data["input"] = self._looked_up(data.pop("prompt"))
        if "reply" in data:
            (data["output"],) = self._looked_up(data.pop("reply"))
        return Call(**data)

    def _looked_up(self, numbered: list[Any]) -> list[Any]:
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
