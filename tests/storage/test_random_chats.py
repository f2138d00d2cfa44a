"""Random work on a chat, a log, a dict and a text, which the engine freezes by shortcuts.

History must hold what each node saw, down to types and the order of keys. Outside the debugger an
edit in place need reach only the last checkpoint of its call.
"""

import copy
import operator
import random
from collections import OrderedDict
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
)

import lgkit
from lgkit.errors import ThreadConflictError
from lgkit.graph import MessagesState, add_messages
from lgkit.types import Overwrite
from tests.storage.graphs import line, on
from tests.storage.test_changes import ALIKE

SEEDS = range(2)
PLAIN_ALIKE = [1, 1.0, True, 0, 0.0, -0.0, False, None, "1", [], {}]


class Work(TypedDict):
    messages: Annotated[list, add_messages]
    log: Annotated[list, operator.add]
    files: Annotated[dict, operator.or_]
    text: Annotated[str, operator.add]


def picture(state):
    """Unlike `==`, `repr` shows the types and the order of keys."""

    def parts(each):
        if not isinstance(each, BaseMessage):
            return each
        return type(each), vars(each), each.model_extra, sorted(each.model_fields_set)

    return repr([[*map(parts, state["messages"])], state["log"], state["files"], state["text"]])


class Worker:
    """Its `seen` has each state that a root node got, and whether history must have that yet."""

    def __init__(self, seed):
        self.random, self.seen, self.is_clean, self.made = random.Random(seed), [], True, 0

    def leaf(self):
        return copy.copy(self.random.choice(ALIKE if self.random.random() < 0.03 else PLAIN_ALIKE))

    def record(self):
        self.made += 1
        return {"text": f"{self.made} " * 50, "a": self.leaf(), "b": [self.leaf()]}

    def message(self, id=None):
        kind = self.random.choice([AIMessage, HumanMessage, ToolMessage])
        more = {"tool_call_id": "c"} if kind is ToolMessage else {}
        return kind("茶", additional_kwargs=self.record(), id=id or f"m{self.made}", **more)

    def start(self):
        return {
            "messages": [self.message() for _ in range(40)],
            "log": [self.record() for _ in range(20)],
            "files": {f"f{n}": self.record() for n in range(20)},
            "text": "茶" * 500,
        }

    def edit_record(self, record):
        match self.random.randrange(4):
            case 0:
                record["a"] = self.leaf()
            case 1:
                record.setdefault("b", [0])[0] = self.leaf()
            case 2 if record:
                first = next(iter(record))
                record[first] = record.pop(first)
            case 3:
                record["b"] = [OrderedDict()]

    def edit_in_place(self, state):
        self.is_clean, pick = False, self.random.choice
        messages, log, files = state["messages"], state["log"], state["files"]
        message = pick([m for m in messages if hasattr(m, "content")])
        match self.random.randrange(9):
            case 0 | 1:
                self.edit_record(message.additional_kwargs)
            case 2:
                setattr(message, pick(["content", "name", "stray"]), pick(["茶", "tea"]))
            case 3:
                messages[messages.index(message)] = twin = copy.deepcopy(message)
                self.edit_record(twin.additional_kwargs)
            case 4:
                messages.insert(3, messages.pop() if pick([0, 1]) else self.message())
            case 5:
                self.edit_record(pick(log))
            case 6:
                log.reverse() if pick([0, 1]) else log.pop()
            case 7:
                self.edit_record(files[pick([*files])])
            case 8:
                name = pick([*files])
                files[name] = files.pop(name)

    def messages_to_write(self, messages):
        old = self.random.choice([m for m in messages if hasattr(m, "id")])
        loose = [("user", "hi"), {"role": "user", "content": "hi"}, AIMessageChunk("c", id="c")]
        return self.random.choice(
            [
                *([self.message()] for _ in range(4)),
                self.message(),
                [self.random.choice(loose)],
                [self.message(old.id)],
                [old, self.message()],
                [RemoveMessage(old.id), self.message()],
                [*messages, self.message()],
                [*messages, self.message(old.id)],
                [RemoveMessage("__remove_all__"), *messages[1:]],
                Overwrite(messages[::-1]),
                Overwrite([*messages, self.random.choice(loose)]),
            ]
        )

    def work(self, state):
        if self.random.random() < 0.25:
            self.edit_in_place(state)
        name = f"f{self.made if self.random.random() < 0.9 else 3}"
        update = {"messages": self.messages_to_write(state["messages"])}
        update["text"] = self.random.choice(["", *[name * 40] * 8, Overwrite(state["text"][1:])])
        return update | {"log": [self.record()], "files": {name: self.record()}}

    def graph(self, saver):
        def look(state):
            self.seen.append((picture(state), self.is_clean))
            return self.work(state)

        def talk(state):
            if self.random.random() < 0.25:
                self.is_clean = False
                self.edit_record(state["messages"][0].additional_kwargs)
            return {"messages": self.messages_to_write(state["messages"])}

        inner = line(None, MessagesState, talk=talk)
        looks = {f"look{n}": look for n in range(8)}
        return line(saver, Work, **looks, inner=inner, last=look)


def id_of(snapshot):
    return snapshot.config["configurable"]["checkpoint_id"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("place", ["memory", "sqlite"], indirect=True)
def test_calls_forks_and_rivals(place, short_chapters, seed):
    worker, expected, ends = Worker(seed), {}, []
    graphs = [worker.graph(place.saver()) for _ in range(2)]
    input, config = worker.start(), on()
    for turn in range(6):
        graph, rival = worker.random.sample(graphs, 2)
        if turn % 3 == 2:
            steps = graph.stream({"log": []}, on(), stream_mode="updates")
            next(steps), next(steps)
            rival.update_state(ends[-1], {"messages": [worker.message()]}, "last")
            with pytest.raises(ThreadConflictError):
                list(steps)
        worker.seen, worker.is_clean = [], True
        result = graph.invoke(input, config)
        end, *made = graph.get_state_history(on(), limit=11)
        made = [each for each in reversed(made) if each.next != ("inner",)]
        for snapshot, (state, is_due) in zip(made, worker.seen, strict=True):
            if is_due:
                expected[id_of(snapshot)] = state
        expected[id_of(end)] = picture(result)
        ends.append(end.config)
        input = {"messages": [worker.message()]}
        config = worker.random.choice([on(), worker.random.choice(ends)])
    stored = {id_of(s): s.values for s in worker.graph(place.saver()).get_state_history(on())}
    assert len(expected) > 8
    assert [id for id, state in expected.items() if picture(stored[id]) != state] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_steps_and_forks_in_the_debugger(tmp_path, seed):
    worker, expected = Worker(seed), {}
    dbg = lgkit.debug(graph := worker.graph(None), worker.start())
    for _ in range(30):
        if not dbg.next or worker.random.random() < 0.15:
            dbg.fork(worker.random.choice([0, *expected]))
        worker.seen, at = [], dbg.at
        dbg.step()
        if worker.seen:
            expected[at] = worker.seen[0][0]
    dbg.save(tmp_path / "run.lgkit")
    assert len(expected) > 16
    for each in dbg, lgkit.load(tmp_path / "run.lgkit", graph):
        for at, state in expected.items():
            each.goto(at)
            assert picture(each.state) == state
