"""Let go of threads that wait for the debugger, when Python exits.

Python waits for the threads of every `ThreadPoolExecutor`, daemons or not, and does so before it
calls the functions of `atexit`. A run that is held on such a thread would keep it from exiting.
"""

# Functions are called in reverse order, so that of the pools must be registered first.
import concurrent.futures.thread  # noqa: F401
from collections.abc import Callable
from contextlib import suppress
from threading import _register_atexit  # type: ignore[attr-defined]


def before_exit(let_go: Callable[[], object]) -> None:
    """Have `let_go` called when the main thread has ended, before any other is waited for."""
    with suppress(RuntimeError):  # The main thread has ended already.
        _register_atexit(let_go)
