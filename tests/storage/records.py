"""Histories written without the engine, so that they use every field of every record."""

import random
from collections.abc import Mapping

from lgkit.checkpoint._chains import Chain
from lgkit.checkpoint._records import (
    Agenda,
    Checkpoint,
    Commit,
    Note,
    Origin,
    Outcome,
    Question,
    Sent,
)
from lgkit.checkpoint._values import StoredDict, thaw

NAMES = ["a", "A", "a ", "á", "节点", "😀", "", "x\0y", "\ud800", "'; --%s?", "n" * 300]
SCALARS = [
    None,
    True,
    1,
    1.0,
    -0.0,
    float("nan"),
    float("inf"),
    2**63,
    -(2**63) - 1,
    10**40,
    *NAMES,
]
VALUES = [*SCALARS, (1, 2), {1: b"\xff"}, {"deep": [{3}]}, "长" * 70_000, b"\0" * 70_000]


class Author:
    """The same seed tells the same history to any saver."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.ids = []

    def write(self, saver, count, thread_id="t"):
        thread = saver._open(thread_id)
        for _ in range(count):
            saver._commit(thread, self.entry(thread), None)

    def entry(self, thread):
        choice = self.random.random()
        if choice < 0.1:
            return Note(self.name(), thread.codec.encode(self.random.choice(VALUES)))
        if not self.ids:
            return Commit(checkpoint=self.checkpoint(thread, None, "input"))
        namespace, id = self.random.choice(self.ids) if choice < 0.2 else self.ids[-1]
        parent = thread.find(namespace, id)
        if id in thread.finished or choice > 0.9:
            copy = self.checkpoint(thread, parent, "fork")
            return Commit(copy.id, self.outcomes(thread), copy)
        if choice > 0.7:
            return Commit(id, self.outcomes(thread))
        if choice > 0.6:
            return Commit(checkpoint=self.checkpoint(thread, parent, "update"))
        return Commit(id, self.outcomes(thread), self.checkpoint(thread, parent, "loop"))

    def checkpoint(self, thread, parent, source):
        values = dict(parent.values) if parent else {}
        for key in self.some(self.name):
            values[key] = self.value(thread, values.get(key))
        earlier = values.get("list")
        items = thaw(earlier, thread.codec) if earlier else []
        items = items[: len(items) - self.random.choice([0, 0, 0, 2])]
        items += self.some(lambda: self.random.choice(VALUES))
        if items and self.random.random() < 0.3:
            items[self.random.randrange(len(items))] = "replaced"
        values["list"] = thread.freezer.freeze(items, earlier)
        text = thaw(values.get("text", "长文" * 400), thread.codec)
        at = self.random.randrange(len(text))
        values["text"] = thread.freezer.freeze(text[:at] + "改" + text[at:], values.get("text"))
        if self.random.random() < 0.2:
            values = dict(self.random.sample(list(values.items()), len(values) - 1))
        origin = parent.origin if parent else Origin()
        if parent and source != "loop":
            metadata = {self.name(): self.random.choice(SCALARS[1:])}
            namespace = self.random.choice(["", "", "子:1"])
            caller = (parent.id, self.name()) if namespace else None
            origin = Origin(namespace, metadata, {"": parent.id} if namespace else {}, caller)
        agenda = Agenda(
            self.some(self.name),
            self.some(lambda: self.sent(thread)),
            self.some(lambda: (self.some(self.name), self.name(), self.some(self.name))),
            *(self.some(self.name) for _ in range(3)),
            self.some(lambda: (self.name(), self.target(thread))),
        )
        id = f"checkpoint-{len(self.ids):04}"
        self.ids.append((origin.namespace, id))
        return Checkpoint(
            id,
            parent and parent.id,
            parent.step + 1 if parent else -1,
            source,
            self.random.random() * 2e9,
            origin,
            values,
            parent.agenda if parent and self.random.random() < 0.3 else agenda,
            self.random.choice([None, self.sent(thread).arg]),
            self.random.choice([None, "seed"]),
        )

    def outcomes(self, thread):
        def value():
            return self.value(thread)

        def outcome():
            writes = self.some(lambda: (self.name(), value(), self.random.random() < 0.5))
            routes = self.some(lambda: self.target(thread))
            if self.random.random() < 0.5:
                return Outcome(writes, routes)
            return Outcome(
                self.random.choice([None, writes]),
                self.random.choice([None, routes]),
                self.some(lambda: self.target(thread)),
                self.random.choice([None, self.name()]),
                self.random.random() < 0.5,
                self.random.random() < 0.5,
                self.some(lambda: Question(self.name(), value(), value())),
                dict(self.some(lambda: (self.name(), value()))),
                dict(self.some(lambda: (self.name(), value()))),
                dict(self.some(lambda: (self.name(), self.name()))),
            )

        return dict(self.some(lambda: (self.random.choice([0, 1, *NAMES]), outcome())))

    def target(self, thread):
        return self.name() if self.random.random() < 0.5 else self.sent(thread)

    def sent(self, thread):
        state = dict(self.some(lambda: (self.name(), self.random.choice([*VALUES, [1] * 5]))))
        timeout = self.random.choice([None, (1.5, None, "auto")])
        arg = StoredDict({key: thread.freezer.freeze(value) for key, value in state.items()})
        return Sent(self.name(), arg, timeout)

    def value(self, thread, earlier=None):
        return thread.freezer.freeze(self.random.choice([*VALUES, SCALARS, []]), earlier)

    def name(self):
        return self.random.choice(NAMES)

    def some(self, make):
        return tuple(make() for _ in range(self.random.choice([0, 0, 1, 2])))


def told(saver, thread_id="t"):
    """Return all that a thread says, as plain data that is equal only if the types are too."""
    thread = saver._open(thread_id)

    def plain(part):
        if isinstance(part, bytes | Chain | StoredDict):
            return shown(thaw(part, thread.codec))
        if isinstance(part, Mapping):
            return [(key, plain(item)) for key, item in part.items()]
        if isinstance(part, tuple):
            return type(part).__name__, [plain(item) for item in part]
        return shown(part)

    def shown(value):
        if isinstance(value, list):
            return [shown(item) for item in value]
        if isinstance(value, dict):
            return [(key, shown(item)) for key, item in value.items()]
        return value if isinstance(value, str | bytes) else repr(value)

    checkpoints = list(thread.newest_first(None))
    return {
        "checkpoints": [plain(checkpoint) for checkpoint in checkpoints],
        "outcomes": [plain(thread.outcomes_of(checkpoint)) for checkpoint in checkpoints],
        "first_pauses": sorted(plain(thread.first_pauses)),
        "finished": set(thread.finished),
        "heads": {namespace: head.id for namespace, head in thread.heads.items()},
        "by_caller": {caller: last.id for caller, last in thread.by_caller.items()},
        "notes": sorted(plain(thread.notes)),
    }
