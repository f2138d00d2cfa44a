"""The backend for a thread whose outermost graph is lgkit's.

Each step is a run of its own, through `stream` with a breakpoint after every node. lgkit's engine
goes on from a checkpoint exactly as it would have without the stop.
"""

from collections.abc import Mapping
from contextlib import aclosing, closing
from typing import Any

from lgkit._engine.drivers.aio import wait_for
from lgkit._engine.hooks import active_hook
from lgkit._engine.schema import ROOT
from lgkit.debugger._backends.base import Backend
from lgkit.debugger._backends.hooks import SwapHook
from lgkit.debugger._capture.watcher import StepWatcher
from lgkit.debugger._tree import Branch, TreeNode
from lgkit.types import Command


class NativeBackend(Backend):
    """Runs a graph of lgkit's. Without a graph, it only reads a thread of either runtime."""

    reopens_questions = True
    _chats: Mapping[str, Any] = {}
    """What one step's hook leaves for the next. Between moves the user could edit its messages."""

    def _use(self, graph: Any) -> None:
        if self._made_by_langgraph:
            raise TypeError(
                "To run a saved LangGraph history, open it with lgkit.load(path, graph)."
            )
        self.shape = self.shape_of(graph.copy({"checkpointer": self.saver}))

    def runs_inline(self, due: tuple[str, ...]) -> bool:
        """Always, since the engine itself stops waiting for its threads when it is interrupted."""
        return True

    def enter(
        self, watcher: StepWatcher, branch: Branch, entry: TreeNode | None, input: Any
    ) -> None:
        active_hook.set(SwapHook(self.code, self.shape))
        at = self.reader.config("", entry.id) if entry else None
        variant = self.variants.at("", entry.id if entry else None)
        config = self.config(branch, variant, at)
        self._stream(watcher, input, config, interrupt_before="*", context=variant.given.context)

    def step(
        self, watcher: StepWatcher, branch: Branch, base: str, answers: dict[str, Any]
    ) -> None:
        variant = self.variants.at("", base)
        config = self.config(branch, variant, self.reader.config("", base))
        options = {"interrupt_after": "*", "context": variant.given.context}
        # An answer starts a new run, for `invoke` too.
        hook = self._step_hook({} if answers else self._untracked_at(branch.tip.id))
        hook.watch(watcher, self._chats)
        hook.steps_left = self._steps_left(branch)
        self._chats = {}
        active_hook.set(hook)
        # An input of None would run every task at that checkpoint again. A resume, even with no
        # answers, runs only those that have not finished.
        command: Command[Any] = Command(resume=self._as_resume(base, answers))
        with self._watching_langgraph():
            try:
                self._stream(watcher, command, config, **options)
            except (TypeError, NotImplementedError) as error:  # From a graph of LangGraph's.
                self._turn_async(watcher, error)
                self._stream(watcher, Command(resume={}), config, **options)
        self._chats = hook.chats

    def end_move(self) -> None:
        self._chats = {}

    def _stream(self, watcher: StepWatcher, input: Any, config: Any, **options: Any) -> None:
        """Run the graph, and hand `watcher` each checkpoint once stored and each task's result."""
        options |= {"stream_mode": ["checkpoints", "tasks"]}

        async def consume() -> None:
            async with aclosing(self.graph.astream(input, config, **options)) as chunks:
                async for chunk in chunks:
                    watcher.take(*chunk)

        if watcher.loop or self.is_async:
            wait_for(consume, loop=watcher.loop)
        else:
            with closing(self.graph.stream(input, config, **options)) as chunks:
                for chunk in chunks:
                    watcher.take(*chunk)
        if len(watcher.checkpoints) > 1:
            made = watcher.checkpoints[-1]
            values = {ROOT: made["values"]} if self.shape.keys is None else made["values"]
            self._keep_untracked(made["config"]["configurable"]["checkpoint_id"], values)
