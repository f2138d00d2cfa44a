"""Keep the config and the context that a debugger was given, less what a file must not hold.

A *secret* is a key, a token or a password. It is told by its name, its type or its form, and so is
any other text that quotes it. Secrets, and values that are not data, are *left out*: a dict loses
the entry, and an object has None in that field. Their paths are kept, so that whoever opens the
file can be told what to give again.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from lgkit._introspect import fields, has_invoke
from lgkit._text import listed
from lgkit.checkpoint._codec import DamagedValue, DiskCodec, Placeholder, UnstorableValue
from lgkit.debugger._backends.context_fields import with_fields
from lgkit.debugger._changes.paths import format_path
from lgkit.debugger._secrets import is_secret

_Path: TypeAlias = tuple[str | int, ...]

_SHORTEST_QUOTED = 8
"""A shorter secret, such as a local server's "none", may be an ordinary word elsewhere."""
_DEEPEST = 30
_OF_ONE_RUN = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map", "run_id")
_RUNTIMES_OWN = re.compile(
    r"(source|step|parents|writes|versions|thread_id|run_id)$"
    r"|_|checkpoint_|counters_|langgraph_|lc_|lgkit_|ls_"
)
_SECTIONS = ("configurable", "metadata")
_LEFT_OUT: Any = object()


class Given(NamedTuple):
    """What every step runs with, and the paths of what an earlier debugger had besides."""

    config: Mapping[str, Any]
    context: Any
    missing: tuple[_Path, ...] = ()

    def completed_from(self, note: Mapping[str, Any] | None) -> "Given":
        """Return these, with what a note has kept wherever nothing was given."""
        if not note:
            return self
        sieve, saved = _Sieve(()), {}
        for part in note.keys() & {"config", "context"}:
            try:
                saved[part] = sieve.sift(DiskCodec().decode(note[part]), (part,))
            except DamagedValue:
                sieve.left_out.append((part,))
        saved = {part: value for part, value in saved.items() if value is not _LEFT_OUT}
        lost = (*map(tuple, note["missing"]), *sieve.left_out)
        return self.on_top_of(Given(saved.get("config", {}), saved.get("context"), lost))

    def on_top_of(self, saved: "Given") -> "Given":
        """Return these, with what `saved` has wherever nothing was given."""
        earlier = saved.config
        config = {**earlier, **self.config}
        for section in _SECTIONS:
            if earlier.get(section):
                config[section] = {**earlier[section], **(self.config.get(section) or {})}
        context = saved.context if self.context is None else self.context
        if type(context) is dict and fields(saved.context) is not None:
            context = with_fields(saved.context, context)
        return Given(config, context, tuple(path for path in saved.missing if not self._has(path)))

    def compared_with(self, metadata: Mapping[str, Any], graph: Any) -> "Given":
        """Return these, with a note of what an application's run had besides.

        Its checkpoint's metadata has the plain values of `configurable` and `metadata` alike, so
        they cannot be put back where they were.
        """
        configs = (self.config, getattr(graph, "config", None) or {})
        given = {name for each in configs for part in _SECTIONS for name in each.get(part) or ()}
        names = [name for name in metadata if name not in given and not _RUNTIMES_OWN.match(name)]
        paths = (("config", "configurable", name) for name in names)
        return self._replace(missing=tuple(dict.fromkeys([*self.missing, *paths])))

    def _has(self, path: _Path) -> bool:
        if path[0] == "context":
            is_partial = type(self.context) is dict and len(path) > 1
            return path[1] in self.context if is_partial else self.context is not None
        if len(path) > 2 and path[1] in _SECTIONS:
            return path[2] in (self.config.get(str(path[1])) or {})
        return len(path) > 1 and path[1] in self.config

    @property
    def warning(self) -> str:
        """The sentences that name what is missing, or nothing."""
        if not self.missing:
            return ""
        parts = " and ".join(f"{part}=" for part in sorted({str(path[0]) for path in self.missing}))
        return (
            f"This history was run with {listed(map(format_path, self.missing))}, which it does "
            f"not hold. Steps would now run without. Open it again with {parts}. Only a file from "
            "save() holds a context and a config, and never their secrets or what is not data."
        )

    def note_for_a_thread(self) -> dict[str, Any]:
        """Return a note with names and no values. A thread may be an application's own."""
        paths = [("config", "configurable", key) for key in self._config().get("configurable", ())]
        paths = [path for path in paths if type(path[-1]) is str]
        context = [] if self.context is None else [("context",)]
        missing = dict.fromkeys([*self.missing, *paths, *context])
        return {"missing": [list(path) for path in missing]}

    def note_for_a_file(self) -> dict[str, Any]:
        sieve, note = _Sieve(self.secrets()), {}
        for part, value in ("config", self._config()), ("context", self.context):
            if (kept := sieve.sift(value, (part,))) is not _LEFT_OUT:
                note[part] = bytes(DiskCodec().encode(kept))
        missing = dict.fromkeys([*self.missing, *sieve.left_out])
        return {**note, "missing": [list(path) for path in missing]}

    def secrets(self) -> tuple[str, ...]:
        """Return the texts that must not be quoted."""
        found = _secrets_in([self._config(), self.context], False, set(), 0)
        return tuple({text for text in found if len(text) >= _SHORTEST_QUOTED})

    def configurable(self) -> dict[str, Any]:
        """Return the user's own entries of `configurable`."""
        entries = self._config()["configurable"].items()
        return {k: v for k, v in entries if type(k) is str and not k.startswith("__")}

    def _config(self) -> dict[str, Any]:
        config = {key: value for key, value in self.config.items() if key not in _OF_ONE_RUN}
        given = config.get("configurable") or {}
        return config | {"configurable": {k: v for k, v in given.items() if k not in _OF_ONE_RUN}}


def encoded(value: Any) -> Any:
    """Return a value as a file keeps it, or raise if it cannot be kept."""
    return DiskCodec().encode(value)


def decoded(stored: Any) -> Any:
    return DiskCodec().decode(stored)


def is_storable(name: str, value: Any, secrets: tuple[str, ...]) -> bool:
    """Tell whether a file may hold the whole of a field's value."""
    return _Sieve(secrets).sift(value, (name,)) is value


def masked(name: str, value: Any, secrets: tuple[str, ...], depth: int = 0) -> Any:
    """Return a field's value if a file may hold it, or else a stand-in that may be shown."""
    if is_storable(name, value, secrets):
        return value
    if is_secret(name, value, secrets):
        return "***"
    parts = None if has_invoke(value) or depth > 2 else fields(value)
    if not parts or any(is_secret(None, key, secrets) for key in parts):
        return f"<{type(value).__name__}>"
    return {key: masked(str(key), part, secrets, depth + 1) for key, part in parts.items()}


def _parts_of(value: Any) -> Mapping[Any, Any] | None:
    """Return all that a container or a record holds, by key, name or position."""
    if isinstance(value, Mapping):
        return value
    if (named := fields(value)) is not None:
        hidden = getattr(value, "__pydantic_private__", None) or {}
        return {**getattr(value, "__dict__", {}), **named, **hidden}
    if type(value).__name__ == "SimpleNamespace":
        return dict(vars(value))
    is_container = isinstance(value, list | tuple | set | frozenset)
    return dict(enumerate(value)) if is_container or type(value).__name__ == "deque" else None


def _secrets_in(value: Any, is_within: bool, seen: set[int], depth: int) -> Iterator[str]:
    """`is_within` says that the value is a secret, or part of one."""
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    if isinstance(value, str):
        yield from [value] if is_within else ()
    elif depth < _DEEPEST and id(value) not in seen:
        for name, part in (_parts_of(value) or {}).items():
            within = is_within or is_secret(name, part, ())
            yield from _secrets_in(part, within, seen | {id(value)}, depth + 1)


class _Sieve:
    """Makes copies that a file may hold, and lists what it has left out of them."""

    def __init__(self, secrets: tuple[str, ...]) -> None:
        self._secrets = secrets
        self._within: list[int] = []
        self.left_out: list[_Path] = []

    def sift(self, value: Any, path: _Path) -> Any:
        """Return the value, a copy with less in it, or `_LEFT_OUT`."""
        known = len(self.left_out)
        kept = self._sifted(value, path)
        if kept is _LEFT_OUT:
            self.left_out[known:] = [path]
        return kept

    def _sifted(self, value: Any, path: _Path) -> Any:
        if is_secret(path[-1], value, self._secrets) or isinstance(value, Placeholder):
            return _LEFT_OUT
        # A model is a record too, but does not work without the client that it holds.
        if len(path) > _DEEPEST or id(value) in self._within or has_invoke(value):
            return _LEFT_OUT
        if parts := _parts_of(value):
            if any(is_secret(None, name, self._secrets) for name in parts):
                return _LEFT_OUT
            self._within.append(id(value))
            kept = {name: self.sift(part, (*path, _plain(name))) for name, part in parts.items()}
            self._within.pop()
            if changed := {name: part for name, part in kept.items() if part is not parts[name]}:
                value = _with(value, parts, changed)
        with suppress(UnstorableValue):
            encoded = b"" if value is _LEFT_OUT else DiskCodec().encode(value)
            if not any(text.encode(errors="replace") in encoded for text in self._secrets):
                return value
        return _LEFT_OUT


def _plain(name: Any) -> str | int:
    return name if type(name) in (str, int) else str(name)


def _with(value: Any, parts: Mapping[Any, Any], changed: Mapping[Any, Any]) -> Any:
    """Return a copy of a container or a record with some parts changed, or else `_LEFT_OUT`."""
    merged = {**parts, **changed}
    if isinstance(value, Mapping):
        return {name: part for name, part in merged.items() if part is not _LEFT_OUT}
    blanked = {name: None if part is _LEFT_OUT else part for name, part in changed.items()}
    if type(value) in (list, tuple):
        has_gaps = any(part is _LEFT_OUT for part in changed.values())
        return _LEFT_OUT if has_gaps else type(value)(merged.values())
    with suppress(Exception):
        if isinstance(value, tuple):
            return value._replace(**blanked)  # type: ignore[attr-defined]
        twin = copy.copy(value)
        for name, part in blanked.items():
            object.__setattr__(twin, name, part)
        hidden = [getattr(twin, f"__pydantic_{kind}__", None) for kind in ("private", "extra")]
        if twin is not value and not any(each and changed.keys() & each for each in hidden):
            return twin
    return _LEFT_OUT
