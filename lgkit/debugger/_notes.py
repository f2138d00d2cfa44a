"""Keep with the thread what its checkpoints do not say: names, prints, calls and pictures."""

import json
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from lgkit._introspect import is_message
from lgkit._text import preview
from lgkit.debugger._capture.log import Address, Call, Finding, Log, MessagePool, Printed
from lgkit.debugger._changes.diff import SCALARS
from lgkit.debugger._cursor import Cursor, GraphCursor
from lgkit.debugger._tree import Attempt, Branch, Tree, TreeNode
from lgkit.draw import Diagram

LANGGRAPH_NOTE = "langgraph"
"""Marks a thread that was copied from a LangGraph saver."""

_DEEPEST = 30
_LONGEST_PREVIEW = 2_000


class Notes:
    """Only lgkit's savers hold notes, so those of a LangGraph thread get a saver of their own."""

    saved_cursor: Cursor | None = None
    """Where the cursor was when the tree was saved to a file."""

    def __init__(self, saver: Any, thread_id: str, book: MessagePool) -> None:
        self.saver, self._thread_id, self._book = saver, thread_id, book
        self._author = uuid4().hex[:8]
        """Messages are numbered by each debugger that has worked on the thread."""
        self._messages_written = 0
        self._replies_written: set[str] = set()
        self._names_written: dict[str, str] = {}
        self._diagrams: dict[str, Any] = {}
        self.keys: list[str] = []
        """The state's keys, in the order in which they were declared."""

    def _write(self, name: str, value: Any) -> None:
        self.saver._write_note(self._thread_id, f"debugger/{name}", value)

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
        log = work.log
        data = {
            "seconds": work.seconds,
            "code": dict(work.code),
            "prints": [[_plain(at), str(text)] for at, text in list(log.prints.items())],
            "tracebacks": _plain(list(log.tracebacks.items())),
            "findings": _plain(log.findings[:]),
            "calls": [[_plain(at), self._call(call)] for at, call in log.calls[:]],
            "replies": {
                request: self._numbered(self._book.replies[request])
                for request in self._book.replies.keys() - self._replies_written
            },
        }
        self._replies_written.update(self._book.replies)
        if fresh := self._book.messages[self._messages_written :]:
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
        """A prompt is mostly the one before it, so it is stored as runs of message numbers."""
        runs: list[list[int]] = []
        for number in map(self._book.number, messages):
            if runs and runs[-1][1] == number:
                runs[-1][1] += 1
            else:
                runs.append([number, number + 1])
        return [self._author, runs]

    def restore(self, root: GraphCursor) -> None:
        """Complete a tree that was read from the checkpoints."""
        notes: dict[str, dict[str, Any]] = {}
        for name, value in self.saver._read_notes(self._thread_id).items():
            if name.startswith("debugger/"):
                kind, _, key = name.removeprefix("debugger/").partition("/")
                notes.setdefault(kind, {})[key] = value
        tree, reading = root.tree, _Reading(notes.get("messages", {}), self._book)
        self._diagrams = notes.get("diagram", {})
        self.keys = notes.get("keys", {}).get("", [])
        self._restore_names(tree, notes.get("branch", {}))
        for entry in tree.entries:
            if data := notes.get("entry", {}).get(entry.id):
                reading.fill(entry, data)
                entry.edited = tuple(data["edited"])
        for attempt in filter(None, (branch.attempt for branch in tree.branches.values())):
            if data := notes.get("attempt", {}).get(attempt.base):
                reading.fill(attempt, data)
                attempt.failed = attempt.failed or (data["failed"] and not attempt.questions)
                attempt.headline = data.get("headline") or attempt.headline
        self._replies_written.update(self._book.replies)
        key, checkpoint_id = notes.get("cursor", {}).get("") or (None, "")
        for branch in tree.branches.values():
            if branch.key == key and (found := tree.by_id.get(checkpoint_id)):
                self.saved_cursor = Cursor(branch, found)

    def _restore_names(self, tree: Tree, notes: dict[str, Any]) -> None:
        unnamed: dict[str, Branch] = {branch.key: branch for branch in tree.branches.values()}
        tree.branches = {}
        for key, note in notes.items():
            start = tree.by_id.get(note["at"])
            if branch := unnamed.pop(key, None) or (start and tree.draft(start, None, key)):
                branch.name = self._names_written[key] = note["name"]
                tree.adopt(branch)
        for branch in unnamed.values():
            if branch.name in tree.branches:
                branch.name = tree.draft(None, None).name
            tree.adopt(branch)


class _Reading:
    def __init__(self, batches: dict[str, Any], book: MessagePool) -> None:
        self._book = book
        self._messages: dict[str, list[Any]] = {}
        for name, batch in batches.items():
            from langchain_core.messages import messages_from_dict

            self._messages.setdefault(name.partition("/")[0], []).extend(messages_from_dict(batch))

    def fill(self, work: TreeNode | Attempt, data: dict[str, Any]) -> None:
        work.seconds, work.code = data["seconds"], data.get("code", {})
        work.log = Log(
            {_address(at): Printed(text) for at, text in data.get("prints", ())},
            {_address(at): text for at, text in data.get("tracebacks", ())},
            [(_address(at), self._call(call)) for at, call in data.get("calls", ())],
            [(_address(at), Finding(*finding)) for at, finding in data.get("findings", ())],
        )
        for request, numbered in data.get("replies", {}).items():
            self._book.replies[request] = self._looked_up(numbered)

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
    """A note must never fail a step, so whatever is not plain data is kept as its text."""
    if type(value) in SCALARS:
        return value
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if depth < _DEEPEST and isinstance(value, dict):
        return {str(key): _plain(item, depth + 1) for key, item in value.items()}
    return preview(value, _LONGEST_PREVIEW)
