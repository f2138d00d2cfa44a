"""LangGraph's name for the default way of storing values."""

from collections.abc import Iterable
from typing import Any, Literal

from lgkit.checkpoint._codec import DiskCodec as _DiskCodec

__all__ = ["JsonPlusSerializer"]

_FORMAT = "lgkit"


class JsonPlusSerializer:
    """Stands for lgkit's own encoding of values, which every saver uses with or without it.

    It is here so that `InMemorySaver(serde=JsonPlusSerializer(pickle_fallback=True))` runs as it
    does on LangGraph. docs/values.md lists what can be stored.
    """

    def __init__(
        self,
        *,
        pickle_fallback: bool = False,
        allowed_json_modules: Iterable[Any] | Literal[True] | None = None,
        allowed_msgpack_modules: Iterable[Any] | Literal[True] | None = None,
    ) -> None:
        """Take LangGraph's arguments. None of them changes what is stored or read.

        Args:
            pickle_fallback: Nothing is ever pickled. DataFrames and arrays, for which LangGraph
                needs this, are stored anyway, and `InMemorySaver` copies any other object. A saver
                on a file or server still refuses an object that it cannot store as data.
            allowed_json_modules: In LangGraph, the classes that reading may import and call. lgkit
                imports and calls none: it fills in instances of classes that are already loaded.
            allowed_msgpack_modules: The same as `allowed_json_modules`.
        """
        self.pickle_fallback = pickle_fallback

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """Return the name of the format, and the bytes that a saver would write for a value.

        Args:
            obj: The value to encode.

        Raises:
            TypeError: The value cannot be stored as data.
        """
        return _FORMAT, _DiskCodec().encode(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """Return the value that `dumps_typed` encoded.

        Args:
            data: The pair that `dumps_typed` returned.

        Raises:
            ValueError: The bytes are damaged, or are in another format, such as LangGraph's.
        """
        name, encoded = data
        if name != _FORMAT:
            raise ValueError(
                f"This value is in the format {name!r}, which lgkit does not read. "
                "Use the serializer that wrote it, such as LangGraph's JsonPlusSerializer."
            )
        return _DiskCodec().decode(bytes(encoded))
