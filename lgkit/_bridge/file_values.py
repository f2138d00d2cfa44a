"""Decode the values in a file of LangGraph's, without importing or calling what the file names.

LangGraph writes MessagePack, and an object as an extension with a module, a name and arguments.
Its own serializer imports that module and calls that name. This one calls only what is listed
here. Like lgkit's codec, it builds the user's classes only if they are loaded, and gives a
placeholder for the rest.
"""

import enum
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde import types as serde_types

from lgkit.checkpoint._codec import Placeholder, _instances
from lgkit.checkpoint._codec._classes import _in_module
from lgkit.checkpoint._codec._errors import Unavailable
from lgkit.errors import StorageError

# The codes of LangGraph's extensions.
_ONE_ARGUMENT, _POSITIONAL, _BY_NAME, _METHOD, _PYDANTIC_1, _PYDANTIC_2 = range(6)
_ARRAY, _SNAPSHOT, _TRANSCRIPT = range(6, 9)

_MESSAGES = "AI Base Chat Function Human System Tool"
_GRAPH_TYPES = "Command Interrupt Overwrite Send TimeoutPolicy"
_HARMLESS = {
    "builtins": "frozenset set",
    "collections": "deque",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "ipaddress": "IPv4Address IPv4Interface IPv4Network IPv6Address IPv6Interface IPv6Network",
    "pathlib": "Path PosixPath WindowsPath",
    "re": "compile",
    "uuid": "UUID",
    "zoneinfo": "ZoneInfo",
    "pydantic": "SecretBytes SecretStr",
    "langchain_core.documents": "Document",
    "langchain_core.messages": "RemoveMessage "
    + " ".join(f"{role}Message {role}MessageChunk" for role in _MESSAGES.split()),
    "langgraph.store.base": "Item SearchItem",
    "langgraph.types": _GRAPH_TYPES,
    "lgkit.types": _GRAPH_TYPES,
}
"""What may be called, by the public module that has it."""


class FileSerializer:
    """The `serde` for a saver that only reads.

    LangGraph stores a Pydantic model with the models inside it as dicts, which only validation
    turns back. That runs the user's validators, so without `validates` a model is a placeholder.
    """

    def __init__(self, *, validates: bool) -> None:
        self._validates = validates

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        if kind == "msgpack":
            return self._unpack(content)
        if kind in ("null", "bytes", "bytearray"):
            return {"null": None, "bytes": content, "bytearray": bytearray(content)}[kind]
        raise StorageError(
            f"it has a value that was stored as {kind!r}, and lgkit neither decrypts nor reads a "
            "form that can run code. If you trust the file, open it with the saver and the serde "
            "that wrote it, and pass that saver to lgkit.load."
        )

    def _unpack(self, content: bytes) -> Any:
        return ormsgpack.unpackb(
            content, ext_hook=self._extension, option=ormsgpack.OPT_NON_STR_KEYS
        )

    def _extension(self, code: int, content: bytes) -> Any:
        parts = self._unpack(content)
        if code == _ARRAY:
            import numpy

            dtype, shape, order, buffer = parts
            return numpy.frombuffer(buffer, dtype).reshape(shape, order=order)
        if code == _SNAPSHOT:
            return serde_types._DeltaSnapshot(parts)
        if code == _TRANSCRIPT:
            return serde_types._TranscriptRef(*parts)
        if code > _TRANSCRIPT:
            raise ValueError(f"no kind of value has the code {code}")
        module, name, given = parts[:3]
        reason = "its class was not loaded when the file was read"
        try:
            if make := _harmless(module, name):
                return _call(make, code, given)
            if cls := _in_module(f"{module}:{name}"):
                return self._instance(cls, code, given)
        except Exception as error:  # A class may have changed in any way since.
            reason = str(error)
        named = type(given) is dict and code != _ONE_ARGUMENT
        fields = {str(key): item for key, item in given.items()} if named else {"value": given}
        parts = [f"{module}:{name}", fields]
        return Placeholder(
            f"{module}.{name}", fields, reason, [_instances.DATACLASS.tag, *parts], parts
        )

    def _instance(self, cls: Any, code: int, given: Any) -> Any:
        kind = _instances.kind_of_class(cls)
        if kind is _instances.ENUM and code == _ONE_ARGUMENT:
            members = cls.__members__.items()
            names = [name for name, each in members if _as_stored(each._value_) == given]
            return kind.build(cls, given if issubclass(cls, enum.Flag) else names[0])
        if kind in (_instances.DATACLASS, _instances.NAMED_TUPLE) and code == _BY_NAME:
            return kind.build(cls, given)
        if kind is _instances.MODEL and code == _PYDANTIC_2 and self._validates:
            with suppress(ValueError):
                return cls.model_validate(given)
            return cls.model_construct(**given)  # LangGraph also keeps what no longer validates.
        raise Unavailable("to build it would run code that the file names")


def _harmless(module: str, name: str) -> Callable[..., Any] | None:
    for public, names in _HARMLESS.items():
        if f"{module}.".startswith(f"{public}.") and name in names.split():
            found: Callable[..., Any] = getattr(import_module(public), name)
            return found
    return None


def _call(make: Any, code: int, given: Any) -> Any:
    if code == _METHOD:
        return make.fromisoformat(given)
    if code == _ONE_ARGUMENT:
        return make(given)
    if code != _POSITIONAL:
        return make(**given)
    if make.__name__ == "Send" and len(given) == 3:
        return make(*given[:2], timeout=given[2])
    return make(*given)


def _as_stored(value: Any) -> Any:
    return [_as_stored(item) for item in value] if type(value) is tuple else value
