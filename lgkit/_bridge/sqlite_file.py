"""Read the file of LangGraph's `SqliteSaver`, through that saver."""

import json
import sqlite3
from types import SimpleNamespace
from typing import Any

from langgraph.checkpoint.sqlite import SqliteSaver

from lgkit._bridge.file_values import FileSerializer


def reading_saver(connection: sqlite3.Connection, *, validates: bool) -> Any:
    """Return a saver on a read-only connection. `FileSerializer` says what `validates` means."""
    saver: Any = SqliteSaver(connection)
    saver.serde = FileSerializer(validates=validates)
    # Older versions decode the metadata with this, and would import what it names.
    saver.jsonplus_serde = SimpleNamespace(loads=json.loads)
    return saver
