"""pandas' Arrow-backed columns, as the buffers that Arrow's columnar format lays down.

Arrow's own file format is not used, since it may be compressed, and so claim any amount of memory.
"""

from importlib import import_module
from typing import Any

from lgkit.checkpoint._codec._errors import Refusal
from lgkit.checkpoint._codec._kind import Kind, expect

_EXTENSION = b"ARROW:extension"
"""In a schema, this names a class whose code Arrow would run."""


def _split_column(column: Any) -> tuple[Any, ...]:
    pa = import_module("pyarrow")
    chunked = column.__arrow_array__()
    schema = pa.schema([("", chunked.type)]).serialize().to_pybytes()
    if _EXTENSION in schema:
        raise _unsupported(chunked.type)
    # Joining also drops the parts of its buffers that a slice does not use.
    return schema, _split(pa.concat_arrays(chunked.chunks or [pa.nulls(0, chunked.type)]))


def _split(array: Any) -> tuple[Any, ...]:
    """Return an array's length, its own buffers and the arrays inside it."""
    types, kind = import_module("pyarrow").types, array.type
    if types.is_union(kind) or types.is_run_end_encoded(kind):
        raise _unsupported(kind)
    if array.offset:
        array = import_module("pyarrow").concat_arrays([array])
    if types.is_dictionary(kind):
        children = [array.dictionary]
    elif types.is_struct(kind):
        children = [array.field(n) for n in range(kind.num_fields)]
    else:
        children = [array.values] if kind.num_fields else []
    own = array.buffers()[: kind.num_buffers if kind.num_fields else None]
    buffers = [None if buffer is None else buffer.to_pybytes() for buffer in own]
    if not array.null_count:
        buffers[0] = None  # The bits that mark missing items are then optional.
    # Every item takes at least a bit, so that a huge length cannot be claimed.
    padding = bytes(max(0, (len(array) + 7) // 8 - _size(buffers)))
    return len(array), padding, buffers, list(map(_split, children))


def _size(buffers: list[Any]) -> int:
    return sum(len(expect(buffer, bytes)) for buffer in buffers if buffer is not None)


def _unsupported(kind: Any) -> Refusal:
    return Refusal(f"its Arrow type, {kind}, is not supported here", "Convert it with `astype`.")


def _column(schema: bytes, parts: tuple[Any, ...]) -> Any:
    pa = import_module("pyarrow")
    if _EXTENSION in expect(schema, bytes):
        raise ValueError("an Arrow column has an extension type")
    array = _array(pa.ipc.read_schema(pa.py_buffer(schema)).field(0).type, parts)
    return import_module("pandas").arrays.ArrowExtensionArray(array)


def _array(kind: Any, parts: tuple[Any, ...]) -> Any:
    pa = import_module("pyarrow")
    length, padding, stored, inner = expect(parts, tuple)
    if not 0 <= expect(length, int) <= 8 * _size([padding, *expect(stored, list)]):
        raise ValueError("an Arrow column is longer than its data")
    if pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind):
        raise ValueError(f"no Arrow column is stored with the type {kind}")
    buffers = [None if data is None else pa.py_buffer(data) for data in stored]
    if pa.types.is_dictionary(kind):
        (dictionary,) = expect(inner, list)
        values = _array(kind.value_type, dictionary)
        indices = _array(kind.index_type, (length, padding, stored, []))
        array = pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)
    else:
        kinds = [kind.field(n).type for n in range(kind.num_fields)]
        children = [_array(*pair) for pair in zip(kinds, expect(inner, list), strict=True)]
        array = pa.Array.from_buffers(kind, length, buffers, children=children)
    array.validate(full=True)
    return array


KINDS = (Kind(61, "pandas.ArrowExtensionArray", _split_column, _column),)
