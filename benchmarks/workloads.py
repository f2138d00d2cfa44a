"""Workloads for any package with LangGraph's API. Each checks its own result."""

import asyncio
import gc
import importlib
import operator
import random
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

Metrics = dict[str, float]
CONFIG: dict[str, Any] = {"configurable": {"thread_id": "t"}, "recursion_limit": 10**7}
CHARS = 500
COLD = """
import time
start = time.perf_counter()
from typing import TypedDict
from {0}.checkpoint.memory import InMemorySaver
from {0}.graph import START, StateGraph
builder = StateGraph(TypedDict("State", dict(n=int)))
builder.add_node("step", lambda state: dict(n=state["n"] + 1))
builder.add_edge(START, "step")
graph = builder.compile(checkpointer=InMemorySaver())
result = graph.invoke(dict(n=0), dict(configurable=dict(thread_id="t")))
print(time.perf_counter() - start, result["n"])
"""


def check(got: object, expected: object) -> None:
    if got != expected:
        raise ValueError(f"wrong result: {got!r:.60} is not {expected!r:.60}")


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the milliseconds that `call` took, and its result."""
    gc.collect()
    start = time.perf_counter()
    result = call()
    return (time.perf_counter() - start) * 1e3, result


def prose(count: int) -> Callable[[int], str]:
    """Return a source of `count` distinct, repeatable texts of CHARS characters."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(4000)]
    text = " ".join(rng.choices(words, k=count * CHARS // 3))
    return lambda i: text[i * CHARS : (i + 1) * CHARS]


class Subject:
    """One package under test, with an empty folder for its files."""

    def __init__(self, spec: str, scale: int, folder: Path) -> None:
        self.package, _, self.channel = spec.partition(":")
        self.scale = scale
        self.folder = folder

    def load(self, module: str) -> Any:
        return importlib.import_module(f"{self.package}.{module}")

    def builder(self, **fields: Any) -> Any:
        typed_dict: Any = TypedDict
        return self.load("graph").StateGraph(typed_dict("State", fields))

    def messages(self) -> Any:
        message = self.load("graph.message")
        if self.channel == "delta":
            delta = self.load("channels").DeltaChannel(message._messages_delta_reducer)
            return Annotated[list[Any], delta]
        return Annotated[list[Any], message.add_messages]

    @contextmanager
    def saver(self, kind: str) -> Iterator[Any]:
        if kind == "sqlite":
            opener = self.load("checkpoint.sqlite").SqliteSaver.from_conn_string
            with opener(str(self.folder / "checkpoints.db")) as saver:
                yield saver
        else:
            yield self.load("checkpoint.memory").InMemorySaver() if kind == "memory" else None

    def disk(self) -> Metrics:
        size = sum(path.stat().st_size for path in self.folder.iterdir())
        return {"disk MB": size / 1e6} if size else {}

    def cycle(self, node: Callable[[Any], Any], steps: int, saver: Any, **fields: Any) -> Any:
        """Compile a graph that repeats `node` until the state's `n` reaches `steps`."""
        builder = self.builder(n=int, **fields)
        builder.add_node("step", node)
        builder.add_edge("__start__", "step")
        builder.add_conditional_edges("step", lambda s: "step" if s["n"] < steps else "__end__")
        return builder.compile(checkpointer=saver)

    def chat(self, steps: int, saver: Any) -> tuple[Any, Callable[[int], str]]:
        message = importlib.import_module("langchain_core.messages").AIMessage
        text = prose(steps)

        def speak(state: Any) -> Any:
            return {"n": state["n"] + 1, "messages": [message(text(state["n"]))]}

        return self.cycle(speak, steps, saver, messages=self.messages()), text


def check_chat(values: Any, text: Callable[[int], str], count: int) -> None:
    check([m.content for m in values["messages"]], [text(i) for i in range(count)])


def cold(subject: Subject) -> Metrics:
    """Import, build and invoke once in a new interpreter."""
    output = subprocess.check_output([sys.executable, "-c", COLD.format(subject.package)])
    seconds, n = output.split()
    check(int(n), 1)
    return {"ms": float(seconds) * 1e3}


def loop(subject: Subject, kind: str) -> Metrics:
    """Count to 1,000, one superstep at a time."""
    steps = 1000 * subject.scale
    with subject.saver(kind) as saver:
        graph = subject.cycle(lambda state: {"n": state["n"] + 1}, steps, saver)
        ms, result = timed(lambda: graph.invoke({"n": 0}, CONFIG))
        check(result, {"n": steps})
        if saver is not None:
            check(sum(1 for _ in graph.get_state_history(CONFIG)), steps + 2)
    return {"us/step": ms * 1e3 / steps, **subject.disk()}


def loop_async(subject: Subject) -> Metrics:
    """Count to 1,000 with a coroutine node and router, saving in memory."""
    steps = 1000 * subject.scale

    async def step(state: Any) -> Any:
        return {"n": state["n"] + 1}

    async def route(state: Any) -> str:
        return "step" if state["n"] < steps else "__end__"

    builder = subject.builder(n=int)
    builder.add_node("step", step)
    builder.add_edge("__start__", "step")
    builder.add_conditional_edges("step", route)
    with subject.saver("memory") as saver:
        graph = builder.compile(checkpointer=saver)
        ms, result = timed(lambda: asyncio.run(graph.ainvoke({"n": 0}, CONFIG)))
        check(result, {"n": steps})
        check(sum(1 for _ in graph.get_state_history(CONFIG)), steps + 2)
    return {"us/step": ms * 1e3 / steps}


def chat(subject: Subject, kind: str) -> Metrics:
    """Append one message in each of 500 supersteps."""
    steps = 500 * subject.scale
    with subject.saver(kind) as saver:
        graph, text = subject.chat(steps, saver)
        ms, _ = timed(lambda: graph.invoke({"n": 0, "messages": []}, CONFIG))
        check_chat(graph.get_state(CONFIG).values, text, steps)
    return {"us/step": ms * 1e3 / steps, **subject.disk()}


def chat_held(subject: Subject) -> Metrics:
    """Weigh what stays allocated after the chat, saving in memory."""
    steps = 500 * subject.scale
    with subject.saver("memory") as saver:
        graph, text = subject.chat(steps, saver)
        graph.invoke({"n": steps - 1, "messages": []}, {"configurable": {"thread_id": "warm"}})
        gc.collect()  # Empties Python's free lists, whose tuples would go uncounted.
        tracemalloc.start()
        graph.invoke({"n": 0, "messages": []}, CONFIG)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        check_chat(graph.get_state(CONFIG).values, text, steps)
    return {"held MB": held / 1e6}


def turns(subject: Subject, kind: str) -> Metrics:
    """Ask and answer in 200 separate invokes on one thread."""
    count = 200 * subject.scale
    types, text = importlib.import_module("langchain_core.messages"), prose(2 * count)
    builder = subject.builder(messages=subject.messages())
    builder.add_node("reply", lambda s: {"messages": [types.AIMessage(text(len(s["messages"])))]})
    builder.add_edge("__start__", "reply")

    def converse() -> None:
        for i in range(count):
            graph.invoke({"messages": [types.HumanMessage(text(2 * i))]}, CONFIG)

    with subject.saver(kind) as saver:
        graph = builder.compile(checkpointer=saver)
        ms, _ = timed(converse)
        check_chat(graph.get_state(CONFIG).values, text, 2 * count)
    return {"us/turn": ms * 1e3 / count, **subject.disk()}


def fan_out(subject: Subject) -> Metrics:
    """Send 1,000 trivial tasks in one superstep, saving in memory."""
    count, send = 1000 * subject.scale, subject.load("types").Send
    builder = subject.builder(out=Annotated[list[int], operator.add])
    builder.add_node("work", lambda task: {"out": [task["i"] * 2]})
    builder.add_conditional_edges(
        "__start__", lambda _: [send("work", {"i": i}) for i in range(count)]
    )
    with subject.saver("memory") as saver:
        graph = builder.compile(checkpointer=saver)
        ms, result = timed(lambda: graph.invoke({"out": []}, CONFIG))
    check(result["out"], list(range(0, 2 * count, 2)))
    return {"us/task": ms * 1e3 / count}


def branches(subject: Subject) -> Metrics:
    """Sleep 80 ms in each of 16 parallel branches, with default concurrency."""
    count = 16 * subject.scale

    def nap(state: Any) -> Any:
        time.sleep(0.08)
        return {"done": 1}

    builder = subject.builder(done=Annotated[int, operator.add])
    for i in range(count):
        builder.add_node(f"branch{i}", nap)
        builder.add_edge("__start__", f"branch{i}")
    with subject.saver("memory") as saver:
        graph = builder.compile(checkpointer=saver)
        ms, result = timed(lambda: graph.invoke({"done": 0}, CONFIG))
    check(result, {"done": count})
    return {"ms": ms}


def travel(subject: Subject, kind: str) -> Metrics:
    """List the 500-step chat's history, read old checkpoints, and fork from them."""
    steps = 500 * subject.scale
    picks = random.Random(0).sample(range(1, steps), 10)

    def walk() -> dict[int, Any]:
        configs = {}
        for snapshot in graph.get_state_history(CONFIG):
            n = snapshot.values.get("n", 0)
            check(len(snapshot.values.get("messages", [])), n)
            configs[n] = snapshot.config
        return configs

    def fork(n: int) -> Any:  # The edited counter leaves exactly one step to run.
        return graph.invoke(None, graph.update_state(configs[n], {"n": steps - 1}))

    with subject.saver(kind) as saver:
        graph, text = subject.chat(steps, saver)
        graph.invoke({"n": 0, "messages": []}, CONFIG)
        list_ms, configs = timed(walk)
        check(sorted(configs), list(range(steps + 1)))
        get_ms, states = timed(lambda: [graph.get_state(configs[n]).values for n in picks])
        fork_ms, forks = timed(lambda: [fork(n) for n in picks])
    for n, state, forked in zip(picks, states, forks, strict=True):
        check_chat(state, text, n)
        check(forked["messages"][:-1], state["messages"])
        check(forked["messages"][-1].content, text(steps - 1))
    return {"history ms": list_ms, "get_state ms": get_ms / 10, "fork ms": fork_ms / 10}


WORKLOADS: dict[str, Callable[[Subject], Metrics]] = {
    "cold": cold,
    "loop-none": partial(loop, kind="none"),
    "loop-memory": partial(loop, kind="memory"),
    "loop-sqlite": partial(loop, kind="sqlite"),
    "loop-async": loop_async,
    "chat-memory": partial(chat, kind="memory"),
    "chat-held": chat_held,
    "chat-sqlite": partial(chat, kind="sqlite"),
    "turns-memory": partial(turns, kind="memory"),
    "turns-sqlite": partial(turns, kind="sqlite"),
    "fan-out": fan_out,
    "branches": branches,
    "travel-memory": partial(travel, kind="memory"),
    "travel-sqlite": partial(travel, kind="sqlite"),
}
