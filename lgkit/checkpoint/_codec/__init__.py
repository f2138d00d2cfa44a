"""Turn values into bytes and back. docs/values.md describes the format.

A *codec* does this, and the bytes are the value's *encoding*. Decoding gives a new value that is
equal to the original and of the same type. This package knows nothing of threads or checkpoints.

There are two codecs. `DiskCodec` writes data only: it raises `UnstorableValue` for anything else,
and reading runs no code that the bytes name. `MemoryCodec` accepts every value, because it can keep
an object beside the bytes.

An encoding is MessagePack. *Plain* data (scalars, and lists and string-keyed dicts of them) is
written as it is. Every other value belongs to a *kind*, which splits it into simpler *parts*, and
is written as an array of the kind's *tag* and those parts. A tag is a number that never changes. A
value whose class this process lacks is read as a `Placeholder`, and is stored again unchanged.

Read `_kind` first, then `_codecs`, `_writer` and `_reader`. `_table` finds the kind of a type among
those in `_standard`, `_instances`, `_numpy`, `_pandas` and `_arrow`.
"""

from lgkit.checkpoint._codec._codecs import Codec, DiskCodec, Encoded, MemoryCodec, uncopyable_types
from lgkit.checkpoint._codec._errors import DamagedValue, UnstorableValue
from lgkit.checkpoint._codec._holding import SHORTEST_MARKED, Holding
from lgkit.checkpoint._codec._messages import are_message_classes
from lgkit.checkpoint._codec._placeholder import Placeholder
from lgkit.checkpoint._codec._wire import (
    MAX_BYTES,
    MOST_PLAIN_ITEMS,
    Growth,
    plain_entries,
    plain_text,
)

__all__ = [
    "MAX_BYTES",
    "MOST_PLAIN_ITEMS",
    "SHORTEST_MARKED",
    "Codec",
    "DamagedValue",
    "DiskCodec",
    "Encoded",
    "Growth",
    "Holding",
    "MemoryCodec",
    "Placeholder",
    "UnstorableValue",
    "are_message_classes",
    "plain_entries",
    "plain_text",
    "uncopyable_types",
]
