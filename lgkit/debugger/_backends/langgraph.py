"""The backend for a thread whose outermost graph is LangGraph's. Imported only for such a thread.

Stopping and resuming would change the program, since LangGraph tells a resumed step from any other.
So one live run is *held* between steps. Its stream gives a chunk at each checkpoint, and goes no
further until it is read again.

A new run starts only where `invoke` would need one too, which is after a question or a failure, or
where the held one does not stand: at a fork, with a new graph, or in a thread that was reopened.
"""

from asyncio import AbstractEventLoop, run_coroutine_threadsafe
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from lgkit._bridge import keys, stepping
from lgkit._engine.drivers.aio import in_background, wait_for
from lgkit.constants import START
from lgkit.debugger._backends.base import Backend
from lgkit.debugger._backends.hooks import StepHook
from lgkit.debugger._backends.langgraph_shape import LangGraphShape
from lgkit.debugger._capture.watcher import StepWatcher
from lgkit.debugger._tree import Attempt, Branch, TreeNode
from lgkit.errors import GraphRecursionError
from lgkit.types import Command


class _Run:
    """One call of the root graph's `stream` or `astream`.

    Attributes:
        saver: Knows the checkpoints that it has stored.
        hook: The debugger's way into it.
        branch: The branch that its checkpoints are marked with.
        loop: The user's event loop, if it runs there.
        is_over: Whether its stream has ended.
    """

    def __init__(
        self,
        backend: "LangGraphBackend",
        hook: StepHook,
        branch: Branch,
        start: str | None,
        input: Any,
        loop: AbstractEventLoop | None,
    ) -> None:
        self.hook, self.branch, self.loop, self.is_over = hook, branch, loop, False
        self.saver = stepping.BranchSaver(backend.saver, backend.reader.thread_id, start)
        self._call = stepping.root_run(
            backend.graph, hook, self.saver, hook.steps_left, hook.untracked
        )
        variant = backend.variants.at("", start)
        config, context = backend.config(branch, variant), variant.given.context
        config["configurable"][keys.HOOK] = hook
        self._is_async = bool(loop) or backend.is_async
        begin = self._call.graph.astream if self._is_async else self._call.graph.stream
        options = {"stream_mode": "checkpoints", "durability": "sync", "context": context}
        self._chunks = begin(input, config, **options)

    @property
    def newest(self) -> str | None:
        """The id of the last checkpoint that it has stored."""
        return self.saver.newest[-1] if self.saver.newest else None

    def read(self, watcher: StepWatcher) -> dict[str, Any] | None:
        """Let it go on to its next checkpoint, and return that chunk. At its end, return None."""
        self.is_over = True  # Unless a chunk comes.
        if self._is_async:
            chunk = wait_for(lambda: anext(self._chunks, None), loop=self.loop)
        else:
            chunk = next(self._chunks, None)
        if chunk is not None:
            self.is_over = False
            self._call.reached(chunk)
        watcher.check()
        return chunk

    def close(self) -> None:
        """End a run that is held. That runs no node, and frees LangGraph's threads."""
        if self.is_over:
            return
        self.is_over = True
        if not self._is_async:
            self._chunks.close()
        elif self.loop is None:
            in_background(self._chunks.aclose(), copy_context())
        elif not self.loop.is_closed():
            run_coroutine_threadsafe(self._chunks.aclose(), self.loop)


class LangGraphBackend(Backend):
    """Runs a graph of LangGraph's."""

    reopens_questions = False
    shape: LangGraphShape
    _held: _Run | None = None

    def _use(self, graph: Any) -> None:
        self.release()
        self.shape = self.shape_of(graph)  # type: ignore[assignment]

    def release(self) -> None:
        held, self._held = self._held, None
        if held:
            held.close()

    def runs_inline(self, due: tuple[str, ...]) -> bool:
        if len(due) != 1 or due[0] in self.shape.subgraphs or self.is_async:
            return False
        return type(self.shape.wiring[due[0]].action).__name__ == "RunnableCallable"

    def can_retry(self, attempt: Attempt) -> bool:
        """LangGraph would apply again the writes that could not be applied together."""
        return not attempt.all_returned

    def _own_limit(self) -> Any:
        return super()._own_limit() or stepping.default_recursion_limit()

    def enter(
        self, watcher: StepWatcher, branch: Branch, entry: TreeNode | None, input: Any
    ) -> None:
        self.release()
        self._begin(watcher, self._step_hook({}), branch, entry.id if entry else None, input)

    def step(
        self, watcher: StepWatcher, branch: Branch, base: str, answers: dict[str, Any]
    ) -> None:
        watcher.take("checkpoints", self.reader.as_chunk(base))
        try:
            if not self._goes_on(watcher, branch, base):
                self._resume(watcher, branch, base, answers)
        finally:
            self._report_tasks(watcher, base)

    def _goes_on(self, watcher: StepWatcher, branch: Branch, base: str) -> bool:
        """Take the step in the held run, if that stands there. Tell whether it did."""
        run = self._held
        if run is None or (run.newest, run.branch, run.loop) != (base, branch, watcher.loop):
            self.release()
            return False
        try:
            self._advance(watcher, run)
        except (TypeError, NotImplementedError) as error:
            self._turn_async(watcher, error)
            return False
        except GraphRecursionError:
            if run.hook.has_run_a_task:
                raise
            return False  # The run is at its limit, and the user steps on past it.
        return True

    def _resume(
        self, watcher: StepWatcher, branch: Branch, base: str, answers: dict[str, Any]
    ) -> None:
        """Start a run in the middle. Without an answer, it carries on as the earlier one would."""
        hook = self._step_hook({} if answers else self._untracked_at(branch.tip.id))
        hook.steps_left = None if answers else self._steps_left(branch)
        input: Any = Command(resume=self._as_resume(base, answers)) if answers else None
        self._begin(watcher, hook, branch, base, input)

    def _begin(
        self, watcher: StepWatcher, hook: StepHook, branch: Branch, start: str | None, input: Any
    ) -> None:
        try:
            self._advance(watcher, _Run(self, hook, branch, start, input, watcher.loop))
        except (TypeError, NotImplementedError) as error:
            self._turn_async(watcher, error)
            self._advance(watcher, _Run(self, hook, branch, start, input, watcher.loop))

    def _advance(self, watcher: StepWatcher, run: _Run) -> None:
        """Read on to the next checkpoint that the user is to see, and hold the run there."""
        self._held, before, is_held = None, run.newest, False
        run.hook.watch(watcher)
        try:
            with self._watching_langgraph():
                chunk = run.read(watcher)
                while chunk and (run.newest == before or list(chunk["next"]) == [START]):
                    chunk = run.read(watcher)
                if chunk and run.newest:
                    self._keep_untracked(run.newest, chunk["values"])
                while chunk and not chunk["next"]:
                    chunk = run.read(watcher)
            self._held, is_held = None if run.is_over else run, True
        except GraphRecursionError:
            # If the step was stored, it was the last that the limit allows, and has not failed.
            if run.newest == before:
                raise
        finally:
            if not is_held:
                run.close()
            # Also after an error, which may have come from building the next node's input.
            if run.newest and run.newest != before:
                watcher.take("checkpoints", self.reader.as_chunk(run.newest))

    def _report_tasks(self, watcher: StepWatcher, base: str) -> None:
        """Tell `watcher` what became of the tasks. LangGraph's own chunks have other ids."""
        with suppress(LookupError):
            for chunk in self.reader.task_chunks(base):
                watcher.take("tasks", chunk)
