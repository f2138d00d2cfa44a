"""NumPy's arrays and scalars."""

import re
from math import prod
from typing import Any

from lgkit.checkpoint._codec._errors import Refusal, ShapeRefusal
from lgkit.checkpoint._codec._kind import Kind, expect
from lgkit.checkpoint._codec._wire import MAX_BYTES, TOO_LARGE

# NumPy's own parser takes more: pointers to objects, and units that make it divide by zero.
_RAW_DTYPE = r"[<>|]([biufcSUV]\d{1,10}|[mM]8(\[([1-9]\d{0,8})?[A-Za-z]{1,2}\])?)"
_OBJECTS, _STRINGS = "|O", "T"
_SCALAR_TYPES = (
    "bool bool_ int8 int16 int32 int64 intc longlong uint8 uint16 uint32 uint64 uintc ulonglong "
    "float16 float32 float64 longdouble complex64 complex128 clongdouble datetime64 timedelta64"
)


def _describe(dtype: Any) -> Any:
    if dtype.names is not None:
        fields = [dtype.fields[name] for name in dtype.names]
        return {
            "names": list(dtype.names),
            "formats": [_describe(field[0]) for field in fields],
            "offsets": [field[1] for field in fields],
            "titles": [field[2] if len(field) > 2 else None for field in fields],
            "itemsize": dtype.itemsize,
        }
    if dtype.subdtype is not None:
        return [_describe(dtype.base), list(dtype.shape)]
    if not re.fullmatch(_RAW_DTYPE, dtype.str) or dtype != dtype.str:
        raise Refusal(f"its dtype, {dtype}, is not supported here", "Convert it with `astype`.")
    return dtype.str


def _dtype(description: Any) -> Any:
    import numpy as np

    if type(description) is dict:
        fields = {key: expect(description[key], list) for key in ("names", "offsets", "titles")}
        size = expect(description["itemsize"], int)
        formats = [_dtype(item) for item in expect(description["formats"], list)]
        return np.dtype(fields | {"formats": formats, "itemsize": size})  # type: ignore[call-overload]
    if type(description) is list:
        base, shape = description
        return np.dtype((_dtype(base), _shape(shape)))
    if not re.fullmatch(_RAW_DTYPE, expect(description, str)):
        raise ValueError(f"{description!r} is not a stored dtype")
    return np.dtype(description)


def _shape(lengths: Any) -> tuple[int, ...]:
    shape = tuple(expect(length, int) for length in expect(lengths, list))
    if len(shape) > 64 or min(shape, default=0) < 0:
        raise ValueError("an array has an impossible shape")
    return shape


def _split_array(array: Any) -> tuple[Any, ...]:
    if array.nbytes > MAX_BYTES:
        raise ShapeRefusal(*TOO_LARGE)
    dtype, shape = array.dtype, list(array.shape)
    if dtype.kind == "O":
        return _OBJECTS, shape, array.ravel().tolist()
    if dtype.kind == "T" and dtype == type(dtype)():
        return _STRINGS, shape, array.ravel().tolist()
    if not dtype.itemsize:
        raise Refusal("its items have no size", "Convert it with `astype`.")
    return _describe(dtype), shape, array.tobytes()


def _array(description: Any, lengths: list[int], content: Any) -> Any:
    import numpy as np

    shape = _shape(lengths)
    name = description if type(description) is str else None
    if name == _OBJECTS:
        flat = np.fromiter(expect(content, list), object, len(content))
    elif name == _STRINGS:
        flat = np.array([expect(item, str) for item in expect(content, list)], _STRINGS)
    else:
        flat = np.frombuffer(bytearray(expect(content, bytes)), _dtype(description))
    if flat.shape != (prod(shape),):
        raise ValueError("an array's content does not match its shape")
    return flat.reshape(shape)


def _text_scalar(text: str | bytes) -> Any:
    import numpy as np

    return np.bytes_(text) if type(text) is bytes else np.str_(expect(text, str))


KINDS = (
    Kind(40, "numpy.ndarray", _split_array, _array),
    Kind(
        41,
        " ".join(f"numpy.{name}" for name in f"{_SCALAR_TYPES} void".split()),
        lambda value: (_describe(value.dtype), value.tobytes()),
        lambda description, content: _array(description, [], expect(content, bytes))[()],
    ),
    Kind(
        42,
        "numpy.str_ numpy.bytes_",
        lambda value: (str.__str__(value) if isinstance(value, str) else bytes(value),),
        _text_scalar,
    ),
)
