"""The SQLite store."""

from concurrent.futures import Future

from lgkit.store._index import IndexConfig as SqliteIndexConfig
from lgkit.store.sqlite import _store

__all__ = ["SqliteIndexConfig", "SqliteStore"]


class SqliteStore(_store.CommonSqliteStore):
    """Keeps items in SQLite, for sync and async graphs. Takes a connection or a path."""

    def setup(self) -> None:
        """Create the tables. Optional: the first write does so too."""
        self._table.setup()

    def sweep_ttl(self) -> int:
        """Delete the items that have expired, and return how many there were."""
        return self._table.sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Future[None]:
        """Sweep in the background until stopped, or until the future is cancelled."""
        return self._start_sweeping(sweep_interval_minutes)

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Return whether the sweeper ended within `timeout` seconds."""
        return self._stop_sweeping(timeout)
