"""Values to bytes and back, equal and of the same type. docs/values.md describes the format."""

from lgkit.checkpoint._codec._codecs import Codec, DiskCodec, Encoded, MemoryCodec, uncopyable_types
from lgkit.checkpoint._codec._errors import DamagedValue, UnstorableValue
from lgkit.checkpoint._codec._placeholder import Placeholder

__all__ = [
    "Codec",
    "DamagedValue",
    "DiskCodec",
    "Encoded",
    "MemoryCodec",
    "Placeholder",
    "UnstorableValue",
    "uncopyable_types",
]
