"""What the tests and the notebooks share: a clean environment, and how outputs are compared."""

import os
from pathlib import Path

# Set before anything is imported, and inherited by kernels and subprocesses: no test may reach a
# tracing service or the developer's own model.
for name in list(os.environ):
    if name.startswith(("LGKIT_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
        del os.environ[name]
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


def pytest_configure(config):
    config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "nbval.cfg")


def pytest_collectstart(collector):
    # Pictures vary with the machine's fonts. Each has a text/plain form, which is compared.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "image/svg+xml")
