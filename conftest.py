"""What the tests and the notebooks share: a clean environment, and how outputs are compared."""

import os
from pathlib import Path


def isolate_environment():
    """Keep this process, its kernels and its children from any tracing service or real model."""
    for name in list(os.environ):
        if name.startswith(("LGKIT_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
            del os.environ[name]
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


def pytest_configure(config):
    isolate_environment()
    config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "nbval.cfg")


def pytest_collectstart(collector):
    # Pictures vary with the machine's fonts. Each has a text/plain form, which is compared.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "image/svg+xml")
