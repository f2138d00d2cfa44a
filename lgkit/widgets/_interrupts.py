"""Hear of a kernel interrupt that comes while no cell is running.

A click's move runs on a worker thread, so the kernel counts as idle, and an idle kernel ignores
interrupts. ipykernel puts `saved_sigint_handler` back after each request, so that is where a
handler for the time between requests must go. Under any other kernel, nothing is heard.
"""

import asyncio
import signal
import weakref
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

_listeners: list[weakref.WeakMethod[Callable[[], None]]] = []


def on_idle_interrupt(shell: Any, method: Callable[[], None]) -> None:
    """Have a bound method called at each such interrupt, for as long as its object lives."""
    _listeners[:] = [*(each for each in _listeners if each()), weakref.WeakMethod(method)]
    kernel, loop = getattr(shell, "kernel", None), asyncio._get_running_loop()
    if kernel and loop and getattr(kernel, "saved_sigint_handler", None) is signal.SIG_IGN:
        # Some kernels can only publish from a context that a cell has been run in.
        context = copy_context()
        kernel.saved_sigint_handler = lambda *_: loop.call_soon_threadsafe(_tell, context=context)


def _tell() -> None:
    for listener in list(_listeners):
        if method := listener():
            method()
