"""Run a case's operations on one runtime, and say what can be seen after each."""

from copy import copy
from dataclasses import replace
from itertools import pairwise

from tests.compat.differential import called_tasks, observe
from tests.compat.differential.build import LANGGRAPH, World, build, update_for
from tests.compat.differential.nested_excuses import a_task_pauses_beside_one_that_asks
from tests.compat.runtimes import THREAD, collect

RECURSION_LIMIT = 7


def checkpoint_id(config):
    return config and config["configurable"]["checkpoint_id"]


def _saver(api, case):
    if case.saver == "sqlite" and api.package == "lgkit":
        return api.module("checkpoint.sqlite").SqliteSaver(":memory:")
    theirs = case.saver == "langgraph" and case.graph.langgraph
    return (LANGGRAPH if theirs else api).InMemorySaver()


class Player:
    def __init__(self, api, case, loop):
        self.api, self.case, self.loop = api, case, loop
        self.world = World(api, case.asynchronous)
        self.saver = _saver(api, case)
        self.graph = build(case.graph, self.world, self.saver)
        self.sequential = case.graph.sequential
        self.commands = {}
        """The `goto` of each command given as input, by the position in history that took it."""
        self.plain_answers, self.id_answers = set(), set()
        self.history, self.state, self.error = [], None, None

    def close(self):
        if self.case.saver == "sqlite" and hasattr(self.saver, "close"):
            self.saver.close()

    def inside(self, op):
        """Return a player that sees the subgraph that `op` is for as its whole thread."""
        inner = self
        for _ in range(op.depth):
            inner = inner._stopped_child() or (op.back and inner._earlier_child()) or inner
        return inner

    def _stopped_child(self):
        stopped = [t for t in self.state.tasks if t.name in self.state.next and t.state]
        return next((self._child(t.name, t.state) for t in stopped if t.state.next), None)

    def _earlier_child(self):
        for task in (t for snapshot in self.history[::-1] for t in snapshot.tasks if t.state):
            if (state := self.call("get_state", task.state, subgraphs=True)).metadata:
                return self._child(task.name, state)
        return None

    def _child(self, name, state):
        (graph,) = [node.child for node in self.case.graph.nodes if node.name == name]
        inner = copy(self)
        inner.case, inner.state = replace(self.case, graph=graph), state
        inner.commands, inner.plain_answers, inner.id_answers = {}, set(), set()
        address = {"thread_id": "t", "checkpoint_ns": state.config["configurable"]["checkpoint_ns"]}
        inner.history = self._history({"configurable": address})
        return inner

    def settled(self, op):
        """Return `op` with what it leaves open filled in from the thread."""
        inner = self.inside(op)
        if op.node and op.node.startswith("#"):
            nodes = inner.case.graph.nodes
            op = replace(op, node=nodes[int(op.node[1:]) % len(nodes)].name)
        if op.kind == "answer_again":
            pauses = [n for n, s in enumerate(inner.history[::-1]) if n and s.interrupts]
            op = replace(op, back=pauses[(op.back - 1) % len(pauses)] if pauses else 0)
        return replace(op, depth=0) if inner is self else op

    def start_of(self, op):
        """Return the snapshot that `op` starts from."""
        inner = self.inside(op)
        return inner.history[inner.position(op)] if op.back else inner.state

    def call(self, method, *args, **options):
        if self.case.asynchronous:
            return self.loop.run_until_complete(getattr(self.graph, "a" + method)(*args, **options))
        return getattr(self.graph, method)(*args, **options)

    def iterate(self, method, *args, **options):
        if self.case.asynchronous:
            chunks = getattr(self.graph, "a" + method)(*args, **options)
            return self.loop.run_until_complete(collect(chunks))
        return list(getattr(self.graph, method)(*args, **options))

    def position(self, op):
        """Return the index in history, oldest first, that `op` starts from."""
        return max(len(self.history) - 1 - op.back, 0)

    def parent_of(self, snapshot):
        wanted = checkpoint_id(snapshot.parent_config)
        return next((s for s in self.history if checkpoint_id(s.config) == wanted), None)

    def last_to_run(self, snapshot):
        """Return the tasks of the last superstep before `snapshot`, looking past edits."""
        while parent := self.parent_of(snapshot):
            if snapshot.metadata["source"] == "loop":
                return parent.tasks
            snapshot = parent
        return ()

    def has_one_line_to(self, position):
        """Tell whether each checkpoint up to `position` follows from the one made before it."""
        return all(
            checkpoint_id(later.parent_config) == checkpoint_id(earlier.config)
            and later.metadata["source"] != "fork"
            for earlier, later in pairwise(self.history[: position + 1])
        )

    def a_remembering_child_has_ended(self):
        """Tell whether the latest call of any `checkpointer=True` subgraph ran to its end."""
        saved = self.graph.checkpointer.list(THREAD)
        namespaces = {each.config["configurable"]["checkpoint_ns"] for each in saved}
        return any(
            not self._history({"configurable": {"thread_id": "t", "checkpoint_ns": name}})[-1].next
            for name in namespaces
            if name and ":" not in name
        )

    def play(self, op, number):
        self.world.outage, self.world.failed, self.world.calls = op.outage, False, []
        config = self.start_of(op).config if op.back or op.depth else THREAD
        update = update_for(op.writes, f"edit{number}", number)
        if op.node:
            self.sequential &= op.kind != "command" and not self._defers()
        try:
            if op.kind in ("edit", "fork"):
                return {"result": observe.plain(self.call("update_state", config, update, op.node))}
            seen = self._run(op, self._input(op, update, number), config)
        except Exception as error:
            self.error = error
            seen = {"error": observe.plain(error)}
        return {**seen, "calls": sorted(self.world.calls)}

    def _defers(self):
        return any(node.defer for graph in self.case.graph.family for node in graph.nodes)

    def _input(self, op, update, number):
        if op.kind == "turn":
            return {"log": [f"in{number}"], "x": number}
        if op.kind in ("continue", "replay"):
            return None
        if op.kind == "command" or update:
            self.commands[self.position(op)] = self.commands.get(self.position(op)) or op.node
        if op.kind == "command":
            return self.api.Command(update=update, goto=op.node or ())
        if op.kind in ("answer", "answer_again") and self.sequential:
            self.plain_answers.add(self.position(op))
            return self.api.Command(resume=f"yes{number}", update=update)
        # With parallel tasks, a plain answer would go to whichever asks first.
        self.id_answers.add(self.position(op))
        paused = self.start_of(op) if op.back else self.state
        pending = sorted(paused.interrupts, key=lambda pause: pause.value)
        chosen = [p for p in pending if op.kind != "answer_one" or p.value == pending[0].value]
        answers = {pause.id: f"{pause.value}={number}" for pause in chosen}
        return self.api.Command(resume=answers, update=update)

    def _run(self, op, value, config):
        config = {**config, "recursion_limit": RECURSION_LIMIT}
        # Saving in the background, LangGraph can store a join as a later step has filled it.
        options = {"durability": "sync"} if self.case.graph.has_joins else {}
        if not op.modes:
            return {"result": observe.plain(self.call("invoke", value, config, **options))}
        modes = list(op.modes) if len(op.modes) > 1 else op.modes[0]
        options |= {"stream_mode": modes, "subgraphs": op.subgraphs}
        chunks = self.iterate("stream", value, config, **options)
        parts = [observe.unwrap(chunk, op) for chunk in chunks]
        if any(self.world.runtime_of(g).package == "langgraph" for g in self.case.graph.callers):
            parts = [*called_tasks.in_their_graph(parts)]
            parts = called_tasks.without_false_starts(parts, self.world.calls)
        if self.case.graph.entrypoint and self.world.runtime_of(self.case.graph).package != "lgkit":
            parts = [*called_tasks.without_a_later_question(parts)]
        if a_task_pauses_beside_one_that_asks(self.case.graph):
            parts = [part for part in parts if part[1:] != ("updates", {"__interrupt__": ()})]
        return {"stream": observe.stream(parts, self.sequential)}

    def see(self, op, number):
        """Play `op`, and return all that can be seen of it and of the thread."""
        seen = {**self.play(op, number), **self.look()}
        functional = any(g.entrypoint or g.callers for g in self.case.graph.family)
        return called_tasks.tidied(seen) if functional else seen

    def look(self):
        """Read the thread: its state, its history, and the history of each subgraph."""
        try:
            self.history = without_command_copies(self._history(THREAD))
            self.state = self.call("get_state", THREAD, subgraphs=True)
            rows = self._rows(self.history)
        except Exception as error:
            self.error = error
            return {"unreadable": observe.plain(error)}
        state = observe.plain(self.state._replace(metadata=None, parent_config=None))
        for position, goto in self.commands.items():
            if goto and position < len(rows):
                rows[position].update(next=None, tasks=None, interrupts=None, children=None)
        if self.commands.get(len(rows) - 1):
            state = None  # LangGraph shows nothing of a `goto` until its step has ended.
        return {"state": state, "history": rows}

    def _history(self, config):
        return self.iterate("get_state_history", config)[::-1]

    def _rows(self, history):
        positions = {checkpoint_id(s.config): i for i, s in enumerate(history)}
        return [
            {
                **observe.plain(snapshot),
                "parent": positions.get(checkpoint_id(snapshot.parent_config)),
                "children": [self._rows(self._history(t.state)) for t in snapshot.tasks if t.state],
            }
            for snapshot in history
        ]


def without_command_copies(history):
    """Fold each copy that lgkit makes for `invoke(Command(update=...))` into its original.

    LangGraph rewrites the original. The copy has source `update` and its parent's step number.
    """
    kept = []
    for snapshot in history:
        last = kept[-1] if kept else None
        if (
            last
            and snapshot.metadata["source"] == "update"
            and snapshot.metadata["step"] == last.metadata["step"]
            and checkpoint_id(snapshot.parent_config) == checkpoint_id(last.config)
        ):
            kept[-1] = snapshot._replace(metadata=last.metadata, parent_config=last.parent_config)
        else:
            kept.append(snapshot)
    return kept
