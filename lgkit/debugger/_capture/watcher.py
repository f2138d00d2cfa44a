"""Listen to one superstep of the root graph while it runs, and hold a subgraph between its steps.

A `StepWatcher` stands between two sides. The *move* calls `launch`, `wait`, `release`,
`give_up` and `abandon`. The *run*, which is the backend and the tasks, calls `take`,
`task_started`, `task_retried`, `task_ended`, `arrive`, `check`, `writing` and `keep_with`. The
watcher owns what is heard. It does not change the tree: `LiveStep` does that afterwards.

A subgraph is *held* by blocking its thread in `arrive`. The root's step then stays unfinished, and
its watcher lives on from one move to the next.

A step is *abandoned* when nobody waits for it any more, as after `stop` or a kernel interrupt.
Python cannot stop a thread, so its nodes may run on, but nothing that they do is stored or logged
as output, and nothing new is started for them.
"""

import threading
import time
import weakref
from asyncio import AbstractEventLoop
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from lgkit._abandoning import Abandoned, is_abandoned
from lgkit.debugger._capture import output
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._capture.record import Record
from lgkit.debugger._capture.tracebacks import is_signal, user_text
from lgkit.debugger._concurrency import (
    CHANGED,
    PATIENCE,
    POLL,
    Event,
    Listeners,
    MoveLock,
    before_exit,
    in_node_of,
    in_thread,
)
from lgkit.debugger._log import Address, Log
from lgkit.debugger._secrets import without_secrets
from lgkit.debugger._span import Span
from lgkit.debugger._tree import TaskRef

current_watcher: ContextVar["StepWatcher"] = ContextVar("lgkit_step_watcher")
"""The watcher of the step that the calling code is part of."""


class Arrival(NamedTuple):
    """A running subgraph has come to a checkpoint. `address` is that of the task that called it.

    Or else, with `call` and no graph, that task is about to call a tool that has a breakpoint.
    """

    graph: Any
    namespace: str
    checkpoint_id: str
    address: Address
    call: Span | None = None


Wanted: TypeAlias = Callable[[Arrival], bool]
"""Tells whether a subgraph is the one that the user is stepping into."""


class _UntilAbandoned(Listeners):
    """Passes a step's events on, until it is abandoned and they would pass for a later step's."""

    def __init__(self, listeners: Listeners) -> None:
        super().__init__()
        self._all, self._muted = listeners, False

    def mute(self) -> None:
        self._muted = True

    def __bool__(self) -> bool:
        return bool(self._all)

    def tell(self, event: Event) -> None:
        if not self._muted:
            self._all.tell(event)


class StepWatcher:
    """Runs one call of the backend, and gathers what happens in it.

    Attributes:
        log: Gets the prints, tracebacks, calls and findings.
        loop: The user's event loop, if nodes must run there.
        checkpoints: The chunks of the `checkpoints` stream: first the one that the run starts from,
            and then any that it stored.
        running: The addresses of the tasks under way, as the keys of a dict, to keep their order.
        results: What each finished task of the root graph returned.
        asked: The questions of each task of the root graph, by its id.
        failures: The exception of each failed task, at any depth.
        error: What the run as a whole raised.
        children: The subgraphs that were called, by breadcrumb.
        abandoned: Whether nobody waits for the run any more.
        inline: Whether the run is on the move's own thread.
    """

    def __init__(
        self,
        log: Log,
        pool: MessagePool,
        record: Record,
        lock: MoveLock,
        listeners: Listeners,
        loop: AbstractEventLoop | None,
    ) -> None:
        self.log, self.loop = log, loop
        self.checkpoints: list[dict[str, Any]] = []
        self.running: dict[Address, None] = {}
        self.results: dict[TaskRef, Any] = {}
        self.asked: dict[str, list[Any]] = {}
        self.failures: dict[Address, BaseException] = {}
        self.error: BaseException | None = None
        self.children: dict[tuple[str, ...], Any] = {}
        self.abandoned = False
        self.inline = False
        self._pool, self._record, self._lock = pool, record, lock
        self._tools: Collection[str] = ()
        self._listeners = _UntilAbandoned(listeners)
        self._watched: set[str] = set()
        self._wanted: Wanted | None = None
        self._changed = threading.Condition()
        self._held: Arrival | None = None
        self._over = False
        self._calls: Any = None
        self._turn = lock.last
        self._writing = threading.RLock()
        self._keepers: list[Callable[[], object]] = []
        _watchers.add(self)

    def hold_at(self, namespaces: set[str], wanted: Wanted | None, tools: Collection[str]) -> None:
        """Hold these subgraphs at each checkpoint, and the first other one that `wanted` picks.

        Also hold whatever is about to call one of `tools`.
        """
        self._watched, self._wanted, self._tools = namespaces, wanted, tools
        self._turn = self._lock.last

    def stop_picking(self) -> None:
        """Hold no subgraph but those that are held already."""
        self._wanted = None

    def launch(
        self, run: Callable[[], None], locate: Callable[[], Address], *, inline: bool
    ) -> None:
        """Start `run`. What it raises is kept in `error`.

        Args:
            run: Calls the backend.
            locate: Returns the address of the task that is calling.
            inline: Whether to run it here, to its end, and not on a thread of its own.
        """
        from lgkit.debugger._capture.calls import recording_calls

        def printed(text: str) -> bool:
            if (address := locate()) and not self.abandoned:
                self.log.add_print(address, text)
                self._tell(address)
            return not (address and self._turn.background)

        def work() -> None:
            current_watcher.set(self)
            is_abandoned.set(lambda: self.abandoned)
            in_node_of.set(self._lock)
            output.sink.set(printed)
            try:
                watched = recording_calls(
                    self.log, self._pool, self._record, locate, self._listeners, self
                )
                with watched as self._calls, output.routed_streams.applied():
                    run()
            except BaseException as error:
                self.error = error
            finally:
                with self._changed:
                    self._over = True
                    self._changed.notify_all()

        self.inline, turn = inline, self._turn
        if not turn.running:
            turn.start_running()
            self._listeners.tell(CHANGED)
        if inline:
            run = partial(turn.interruptibly, run)
            with turn.within(self._given_up_if_stopped()):
                copy_context().run(work)
        else:
            in_thread(work)

    @contextmanager
    def _given_up_if_stopped(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.give_up()
            raise

    def wait(self) -> Arrival | None:
        """Return the next subgraph to be held, or None when the step is over."""
        with self._changed:
            while not (self._over or self._held):
                if self._turn.cancelled:
                    raise KeyboardInterrupt
                self._changed.wait(POLL)
            if isinstance(self.error, KeyboardInterrupt):
                raise self.error
            if self.error is not None and self._turn.cancelled:
                # Code that is interrupted may well fail in some other way as it unwinds.
                raise KeyboardInterrupt
            return self._held

    def release(self) -> None:
        """Let the held subgraph go on."""
        with self._changed:
            self._held = None
            self._changed.notify_all()

    def give_up(self) -> None:
        """Abandon a step that is to be taken again, once the run has stored what it got done."""
        # A write that has begun must not land after the debugger has moved on.
        no_write_under_way = self._writing.acquire(timeout=PATIENCE)
        try:
            for keep in list(self._keepers) if no_write_under_way and not self.abandoned else ():
                with suppress(Exception):  # What cannot be stored is run again.
                    keep()
        finally:
            self.abandon()
            if no_write_under_way:
                self._writing.release()

    def abandon_at_exit(self) -> None:
        """Abandon the run, unless it is being stepped by a thread that Python will wait for."""
        mover = self._turn.thread
        if self._turn.over.is_set() or mover is None or mover.daemon:
            self.abandon()

    def abandon(self) -> None:
        with self._changed:
            self.abandoned = True
            self._listeners.mute()
            self._changed.notify_all()

    def check(self) -> None:
        """Unwind the run that calls this, if it has been abandoned."""
        if self.abandoned:
            raise Abandoned

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Surround a write to the saver. It is either over before `give_up` returns, or refused."""
        with self._writing:
            self.check()
            yield

    def keep_with(self, keep: Callable[[], object]) -> None:
        """Have `give_up` call `keep`, on its own thread, to store the results of finished tasks."""
        self._keepers.append(keep)

    def arrive(self, arrival: Arrival) -> None:
        """Hear that a subgraph is at a checkpoint. If it is to be held, block until `release`."""
        with self._changed:
            self.children[tuple(node for node, _ in arrival.address)] = arrival.graph
            if self._wanted is not None and self._wanted(arrival):
                self._watched.add(arrival.namespace)
                self._wanted = None
            if arrival.namespace in self._watched:
                self._hold(arrival)
        self.check()

    def stops_before(self, tool: str) -> bool:
        return tool in self._tools

    def hold_before(self, address: Address, call: Span) -> None:
        """Hear that a tool with a breakpoint is about to be called, and block until `release`."""
        with self._changed:
            self._changed.wait_for(lambda: self._held is None or self.abandoned)
            if self.stops_before(call.name):
                self._hold(Arrival(None, "", "", address, call))
        self.check()

    def _hold(self, arrival: Arrival) -> None:
        self._changed.wait_for(lambda: self._held is None or self.abandoned)
        self._held, began = arrival, time.perf_counter()
        self._changed.notify_all()
        self._changed.wait_for(lambda: self._held is not arrival or self.abandoned)
        self._calls.skip(time.perf_counter() - began)

    @property
    def is_before_a_tool(self) -> bool:
        held = self._held
        return held is not None and held.call is not None

    def task_started(self, address: Address) -> None:
        if address in self.failures:
            self.task_retried(address)
        self.running[address] = None
        self._tell(address)

    def task_retried(self, address: Address) -> None:
        self._calls.start_over(address)

    def task_ended(self, address: Address, error: BaseException | None) -> None:
        if self.abandoned:
            return
        self.running.pop(address, None)
        if isinstance(error, Exception) and not is_signal(error):
            self.failures[address] = error
            self.log.set_traceback(address, self.traceback_of(error))
        else:
            self.failures.pop(address, None)
            self.log.set_traceback(address, None)
        self._tell(address)

    def traceback_of(self, error: BaseException) -> str:
        return without_secrets(user_text(error), self._record.rules.secrets(), by_form=False)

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


_watchers: weakref.WeakSet[StepWatcher] = weakref.WeakSet()


def _abandon_all() -> None:
    for watcher in _watchers.copy():
        watcher.abandon_at_exit()


before_exit(_abandon_all)
