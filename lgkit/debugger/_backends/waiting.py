"""Wait for async work from the thread of a move."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import CancelledError, TimeoutError
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from lgkit._engine.drivers.aio import in_background
from lgkit.debugger._capture.watcher import StepWatcher
from lgkit.debugger._concurrency import POLL


def wait_for(work: Coroutine[Any, Any, Any], watcher: StepWatcher | None = None) -> Any:
    """Run a coroutine on the step's event loop, or else in the background, and return its result.

    If the step is abandoned meanwhile, cancel the coroutine and return None.
    """
    if watcher and watcher.loop:
        future = asyncio.run_coroutine_threadsafe(work, watcher.loop)
    else:
        future = in_background(work, copy_context())
    try:
        while not future.done() and not (watcher and watcher.abandoned):
            with suppress(TimeoutError, CancelledError):
                future.exception(POLL)
        return future.result() if future.done() else None
    finally:
        future.cancel()
