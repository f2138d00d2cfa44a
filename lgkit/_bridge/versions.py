"""Refuse a LangGraph whose insides may differ from those that the bridge was written for."""

import re
from importlib import metadata

_FITTING = {"langgraph": ((1, 0), 2), "langgraph-checkpoint": ((2, 1), 5)}
"""For each package, the oldest version that fits and the first major version that does not."""


def require_fitting_versions() -> None:
    """Raise an `ImportError` that names the versions that fit, unless the installed ones do."""
    unfit = [f"{name} {found}" for name in _FITTING if (found := _unfit_version(name))]
    if unfit:
        wanted = [f"{name}>={a}.{b},<{end}" for name, ((a, b), end) in _FITTING.items()]
        quoted = " ".join(f'"{requirement}"' for requirement in wanted)
        raise ImportError(
            f"lgkit cannot work together with {' and '.join(unfit)}. "
            f"It needs {' and '.join(wanted)}. "
            f"Run `pip install --upgrade {quoted}`, then restart Python or the notebook's kernel."
        )


def _unfit_version(package: str) -> str | None:
    try:
        found = metadata.version(package)
    except metadata.PackageNotFoundError:
        return None  # A bundled program has the code without its metadata.
    oldest, end = _FITTING[package]
    numbers = tuple(map(int, re.findall(r"\d+", found)[:2]))
    return None if oldest <= numbers < (end,) else found
