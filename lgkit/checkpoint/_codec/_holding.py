"""An encoding that has a meaning only in the process that wrote it."""

from typing import Any

from lgkit._copying import copy_of

SHORTEST_MARKED = 1024
"""From this length on, an encoding that names a class by number is a `Holding` too.

So a long encoding that is plain `bytes` is the same in memory and in a file.
"""


class Holding(bytes):
    """An encoding with the objects that it refers to.

    The bytes name each object by a digest of its content, or by its identity if it is not a copy,
    so they compare and hash as any other encoding does.
    """

    copies: dict[bytes, Any]
    references: dict[bytes, Any]
    uncopyable: tuple[type, ...]

    def fetch(self, key: bytes) -> Any:
        return self.references[key] if key in self.references else copy_of(self.copies[key])

    def around(self, content: bytes) -> "Holding":
        """Return other bytes that refer to the same objects."""
        holding = Holding(content)
        vars(holding).update(vars(self))
        return holding

    def objects_only(self, earlier: "Holding | None") -> "Holding":
        """Return it without its bytes, and with those of its copies that `earlier` has shared."""
        holding = self.around(b"")
        if earlier is not None:
            holding.copies = {k: earlier.copies.get(k, copy) for k, copy in self.copies.items()}
        return holding
