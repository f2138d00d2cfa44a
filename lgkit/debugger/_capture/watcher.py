"""One superstep of the root graph while it runs, and the gate at which a subgraph can be held."""

import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple

from lgkit.debugger._capture import output
from lgkit.debugger._capture.log import Address, Log, MessagePool, Printed
from lgkit.debugger._capture.output import is_signal, user_text
from lgkit.debugger._concurrency import POLL, Event, Listeners, MoveLock, in_node_of, in_thread
from lgkit.debugger._tree import TaskRef

current_flight: ContextVar["StepWatcher"] = ContextVar("lgkit_flight")


class Abandoned(BaseException):
    """Unwinds a run that nobody is waiting for any more."""


class Arrival(NamedTuple):
    """A subgraph is at a checkpoint."""

    graph: Any
    namespace: str
    checkpoint_id: str
    address: Address
    """Of the task that called it."""


class StepWatcher:
    def __init__(self, log: Log, book: MessagePool, turns: MoveLock, listeners: Listeners) -> None:
        self.log = log
        self.loop = turns.last.loop
        self.running: dict[Address, None] = {}
        self.failures: dict[Address, BaseException] = {}
        self.error: BaseException | None = None
        self.results: dict[TaskRef, Any] = {}
        self.asked: dict[str, list[Any]] = {}
        """The interrupts of each task, by its id."""
        self.checkpoints: list[dict[str, Any]] = []
        self.children: dict[tuple[str, ...], Any] = {}
        """The subgraphs that were called, by breadcrumb."""
        self.watched: set[str] = set()
        """The namespaces to hold at each of their checkpoints."""
        self.wanted: Callable[[Arrival], bool] | None = None
        """Picks one more subgraph to watch."""
        self.abandoned = False
        self.inline = False
        self._book, self._turns, self._listeners = book, turns, listeners
        self._changed = threading.Condition()
        self._held: Arrival | None = None
        self._over = False

    def launch(
        self, run: Callable[[], None], locate: Callable[[], Address], *, inline: bool
    ) -> None:
        from lgkit.debugger._capture.calls import watching

        def printed(text: str) -> bool:
            if (address := locate()) and not self.abandoned:
                self.log.prints.setdefault(address, Printed()).add(text)
                self._tell(address)
            return not (address and self._turns.last.background)

        def work() -> None:
            current_flight.set(self)
            in_node_of.set(self._turns)
            output.sink.set(printed)
            try:
                watched = watching(self.log, self._book, locate, self._listeners)
                with watched, output.routed_streams.applied():
                    run()
            except BaseException as error:
                self.error = error
            finally:
                with self._changed:
                    self._over = True
                    self._changed.notify_all()

        self.inline = inline
        if inline:
            run = partial(self._turns.last.interruptibly, run)
            copy_context().run(work)
        else:
            in_thread(work)

    def wait(self) -> Arrival | None:
        """Return the next subgraph to be held, or None when the step is over."""
        with self._changed:
            while not (self._over or self._held):
                if self._turns.last.cancelled:
                    raise KeyboardInterrupt
                self._changed.wait(POLL)
            if isinstance(self.error, KeyboardInterrupt):
                raise self.error
            if self.error is not None and self._turns.last.cancelled:
                # Code that is interrupted may well fail in some other way as it unwinds.
                raise KeyboardInterrupt
            return self._held

    def release(self) -> None:
        with self._changed:
            self._held = None
            self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            self.abandoned = True
            self._changed.notify_all()

    def check(self) -> None:
        if self.abandoned:
            raise Abandoned

    def arrive(self, arrival: Arrival) -> None:
        with self._changed:
            self.children[tuple(node for node, _ in arrival.address)] = arrival.graph
            if self.wanted is not None and self.wanted(arrival):
                self.watched.add(arrival.namespace)
                self.wanted = None
            if arrival.namespace in self.watched:
                self._held = arrival
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._held is not arrival or self.abandoned)
        self.check()

    def task_started(self, address: Address) -> None:
        self.running[address] = None
        self._tell(address)

    def task_ended(self, address: Address, error: BaseException | None) -> None:
        if self.abandoned:
            return
        self.running.pop(address, None)
        if isinstance(error, Exception) and not is_signal(error):
            self.failures[address] = error
            self.log.tracebacks[address] = user_text(error)
        else:
            self.failures.pop(address, None)
            self.log.tracebacks.pop(address, None)
        self._tell(address)

    def take(self, mode: str, data: dict[str, Any]) -> None:
        """Take a chunk of the root graph's stream."""
        self.check()
        if mode == "checkpoints":
            self.checkpoints.append(data)
        elif "result" in data and data["interrupts"]:
            self.asked[data["id"]] = data["interrupts"]
        elif "result" in data and data["error"] is None:
            self.results[TaskRef(data["id"], data["name"])] = data["result"]

    def _tell(self, address: Address) -> None:
        # What a listener prints is not the node's.
        token = output.sink.set(None)
        self._listeners.tell(Event("task", address[0][0]))
        output.sink.reset(token)
