"""What the tests and the notebooks share: a clean environment, `-m quick`, and nbval's setup."""

import inspect
import os
import re
import signal
from functools import cache
from pathlib import Path

import pytest

# Every test is marked `quick`, unless one of these is found in its id or its fixtures' names...
SLOW_NAMES = re.compile(
    r"""
    browser | server | postgres | mysql | redis  # It needs another program.
    | executor | process                         # It starts more Python processes.
    | tests/together                             # It runs LangChain's agents on every saver.
    | ctrl_c                                     # It interrupts a run at every point in turn.
    | grow | _long_ | _large_ | _huge_           # It builds a long run or a large value.
    """,
    re.VERBOSE,
)
# ...or one of these in its own source.
SLOW_CODE = re.compile(
    r"""
    subprocess | Server\(            # It starts a program or a server.
    | [Kk]ernel | (?<!\.)execute\(   # It starts a kernel, or executes a notebook.
    | @given | state_machine         # It tries many random examples.
    | mutants\(                      # It tries every small change to a solution.
    """,
    re.VERBOSE,
)


def isolate_environment():
    """Keep this process, its kernels and its children from any tracing service or real model."""
    for name in list(os.environ):
        if name.startswith(("LGKIT_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
            del os.environ[name]
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


def pytest_configure(config):
    isolate_environment()
    # A shell's background job starts with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "nbval.cfg")


def pytest_collectstart(collector):
    # Pictures vary with the machine's fonts. Each has a text/plain form, which is compared.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "image/svg+xml")


@pytest.hookimpl(tryfirst=True)  # The marks must be there before pytest selects by `-m`.
def pytest_collection_modifyitems(items):
    source_of = cache(inspect.getsource)
    for item in items:
        if (
            isinstance(item, pytest.Function)  # The other items are the cells of notebooks.
            and not SLOW_NAMES.search(" ".join([item.nodeid, *item.fixturenames]))
            and not SLOW_CODE.search(source_of(item.function))
        ):
            item.add_marker(pytest.mark.quick)
