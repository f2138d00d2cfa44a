"""What is read in place of a value that this process cannot rebuild."""

from typing import Any


class Placeholder:
    """Shows the fields of a value whose class is not loaded, and is stored again unchanged."""

    __slots__ = ("_node", "_parts", "_reason", "fields", "type_name")

    def __init__(
        self, type_name: str, fields: dict[str, Any], reason: str, node: list[Any], parts: list[Any]
    ) -> None:
        """`node` is the stored array. `parts` are its items after the tag, decoded."""
        self.type_name = type_name
        self.fields = fields
        self._reason = reason
        self._node = node
        self._parts = parts

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in self.__slots__:
            raise AttributeError(name)
        if name in self.fields:
            return self.fields[name]
        raise AttributeError(
            f"This placeholder for a stored {self.type_name} has no field {name!r}. "
            f"The value was not rebuilt because {self._reason}."
        )

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.fields.items())
        return f"<Placeholder {self.type_name}({fields})>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Placeholder):
            return NotImplemented
        return self._node == other._node

    def __hash__(self) -> int:
        hashable = (item for item in self.fields.values() if isinstance(item, str | int | float))
        return hash((self.type_name, frozenset(hashable)))
