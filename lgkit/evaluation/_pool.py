"""Perform many runs at once, show the progress, and stop them all at Ctrl-C."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from tqdm import tqdm

from lgkit._introspect import kernel_shell
from lgkit.debugger._concurrency import POLL, in_thread
from lgkit.debugger._log import Log
from lgkit.evaluation._run import Run
from lgkit.widgets._notebook import LineUnderCell


def perform_all(groups: Sequence[Sequence[Run]], at_once: int) -> set[Run]:
    """Return the runs that have finished. Those of a group go in turn, and know earlier calls."""
    waiting, total = deque(groups), sum(map(len, groups))
    stopping, running, finished = threading.Event(), set[Run](), set[Run]()
    news: SimpleQueue[BaseException | None] = SimpleQueue()

    def perform(group: Sequence[Run]) -> None:
        earlier: list[Log] = []
        for run in group:
            running.add(run)
            if stopping.is_set():
                return
            run.perform(stopping.is_set, earlier)
            running.discard(run)
            earlier += run.logs()
            if not stopping.is_set():
                finished.add(run)
                news.put(None)

    def work() -> None:
        try:
            while not stopping.is_set() and (group := _next(waiting)):
                perform(group)
        except BaseException as error:
            news.put(error)

    try:
        with suppress(KeyboardInterrupt), _bar(total) as bar:
            # They are daemons, so that a node which hangs does not keep Python from ending.
            for _ in range(min(at_once, len(groups))):
                in_thread(work)
            heard = 0
            while heard < total:
                try:  # On some platforms, an endless wait would miss Ctrl-C.
                    error = news.get(timeout=POLL)
                except Empty:
                    bar.update(0)  # It shows a count that came too soon after the one before.
                    continue
                if error:
                    raise error
                heard += 1
                bar.update()
    finally:
        stopping.set()
        done = finished.copy()
        with suppress(KeyboardInterrupt):
            for run in running.copy():
                run.stop()
    return done


def _next(waiting: deque[Sequence[Run]]) -> Sequence[Run]:
    try:
        return waiting.popleft()
    except IndexError:
        return ()


def _bar(total: int) -> "tqdm[Any]":
    """tqdm's own bar for notebooks is a widget, which a saved notebook would show as an error."""
    shell = kernel_shell()
    place: dict[str, Any] = (
        {"file": LineUnderCell(shell), "ascii": False, "ncols": 80} if shell else {}
    )
    return tqdm(total=total, desc="Evaluating", unit="run", leave=False, miniters=1, **place)
