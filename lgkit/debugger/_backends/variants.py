"""Know which context and config each checkpoint runs with.

A *variant* is what the debugger was given, with the fields that forks have changed. Every
checkpoint that is made under one has its key as a mark, and whatever goes on from a checkpoint runs
under the same. So descendants keep a variant in any subgraph, and in a thread that is opened again.

The changed fields are kept in the note `debugger/variant/<key>`. Of a field that holds a secret, or
what is not data, the note has only the name. Nothing runs under a variant that lacks such a field,
since it would run with another branch's value.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias
from uuid import uuid4

from lgkit._introspect import fields
from lgkit._text import listed, suggest
from lgkit.checkpoint._codec import DamagedValue
from lgkit.debugger._backends import context_fields
from lgkit.debugger._backends.given import Given, decoded, encoded, is_storable, masked
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._backends.stored import variant_key

Changes: TypeAlias = Mapping[tuple[str, str], Any]
"""New values, by the section, which is `context` or `config`, and the field's name."""

_LOST: Any = object()
"""Stands for a value that was not stored."""


class Setting(NamedTuple):
    """One field of the context or of `configurable`, in a form that may be shown.

    Attributes:
        section: `context` or `config`, which is also the keyword of `fork` that changes it.
        name: The field's.
        value: With `***` for each secret, and the name of its class for what is not data.
        editable: Whether the value is whole, and is made of what JSON has.
        changed: Whether a fork has set it.
        hidden: Whether any of the value is masked.
    """

    section: str
    name: str
    value: Any
    editable: bool
    changed: bool
    hidden: bool


class Variant(NamedTuple):
    """A context and a config to run with.

    Attributes:
        key: Its mark. Empty for what the debugger was given.
        changes: All that differs from that.
        given: The result.
    """

    key: str
    changes: Changes
    given: Given

    @property
    def known(self) -> Changes:
        """The changes whose values are at hand."""
        return {field: value for field, value in self.changes.items() if value is not _LOST}

    def require_whole(self) -> "Variant":
        """Return itself, or raise if it lacks a value that a fork had set."""
        if lost := [field for field, value in self.changes.items() if value is _LOST]:
            section, name = lost[0]
            raise RuntimeError(
                f"This branch was forked with {listed(map('.'.join, lost))}, which its history "
                "does not hold, since secrets and what is not data are never stored. Give that "
                f"again, as in fork({section}={{{name!r}: ...}})."
            )
        return self


class Variants:
    """The variants of one thread. Any system thread may read them."""

    def __init__(self, reader: NativeReader, given: Given) -> None:
        self._reader, self._given = reader, given
        self._known = {"": Variant("", {}, given)}

    def at(self, namespace: str, checkpoint_id: str | None) -> Variant:
        """Return that of a checkpoint, or with None that of a new thread."""
        key = variant_key(*self._reader.record(namespace, checkpoint_id)) if checkpoint_id else ""
        if key not in self._known:
            self._known.setdefault(key, self._made(key, self._read(key)))
        return self._known[key]

    def changed(self, old: Variant, graph: Any, context: Any, config: Any) -> Variant:
        """Return a new variant with these fields set, or raise if any cannot be."""
        schema = getattr(graph, "context_schema", None)
        new = {"context": _named("context", context), "config": _named("config", config)}
        if [*new["config"]] == ["configurable"]:
            new["config"] = _named("config", new["config"]["configurable"])
        known = [*self._values(old, graph)]
        # `config_schema` is the old name of `context_schema`, and declares `configurable`.
        declaring = ("context", "config") if old.given.context is None else ("context",)
        known += [(at, name) for at in declaring for name in context_fields.declared_names(schema)]
        for section, named in new.items():
            names = list(dict.fromkeys(name for at, name in known if at == section))
            for name in named:
                if name not in names:
                    raise _unknown(section, name, names)
        if new["context"]:
            new["context"] = context_fields.validated(old.given.context, schema, new["context"])
        own = {(at, name): value for at, named in new.items() for name, value in named.items()}
        made = self._made(uuid4().hex[:12], {**old.changes, **own}) if own else old
        return made.require_whole()

    def keep(self, variant: Variant) -> None:
        """Store a variant that a checkpoint has been marked with, unless it is known."""
        if variant.key not in self._known:
            self._known[variant.key] = variant
            secrets = self.secrets()
            note = [
                [*field, bytes(encoded(value)) if is_storable(field[1], value, secrets) else None]
                for field, value in variant.changes.items()
            ]
            self._reader.saver._write_note(self._reader.thread_id, _note(variant.key), note)

    def secrets(self) -> tuple[str, ...]:
        """Return the texts that must not be quoted, of every branch."""
        return tuple({text for each in [*self._known.values()] for text in each.given.secrets()})

    def settings(self, variant: Variant, graph: Any) -> Iterator[tuple[Setting, Any]]:
        """Yield each field as it may be shown, with its true value. `graph` may be None."""
        secrets = self.secrets()
        for field, value in self._values(variant, graph).items():
            shown = "(not stored)" if value is _LOST else masked(field[1], value, secrets)
            hidden = shown is not value
            editable = graph is not None and not hidden and _is_json(value)
            yield Setting(*field, shown, editable, field in variant.changes, hidden), value

    def _values(self, variant: Variant, graph: Any) -> Changes:
        schema, own = getattr(graph, "context_schema", None), getattr(graph, "config", None) or {}
        sections = {
            "context": context_fields.values_of(variant.given.context, schema),
            "config": Given(own, None).configurable() | variant.given.configurable(),
        }
        values = {(at, name): v for at, named in sections.items() for name, v in named.items()}
        return values | {field: v for field, v in variant.changes.items() if v is _LOST}

    def _made(self, key: str, changes: Changes) -> Variant:
        context, config = (
            {name: v for (at, name), v in changes.items() if at == section and v is not _LOST}
            for section in ("context", "config")
        )
        base = self._given
        configurable = {**(base.config.get("configurable") or {}), **config}
        context = context_fields.with_fields(base.context, context)
        return Variant(key, changes, Given({**base.config, "configurable": configurable}, context))

    def _read(self, key: str) -> Changes:
        note = self._reader.saver._read_note(self._reader.thread_id, _note(key))
        if note is None:
            return {("context", "?"): _LOST}
        return {(section, name): _restored(name, stored) for section, name, stored in note}


def _note(key: str) -> str:
    return f"debugger/variant/{key}"


def _restored(name: str, stored: bytes | None) -> Any:
    with suppress(DamagedValue):
        # An object whose class is not loaded comes back as a placeholder.
        if stored is not None and is_storable(name, value := decoded(stored), ()):
            return value
    return _LOST


def _named(section: str, given: Any) -> Mapping[str, Any]:
    named = {} if given is None else fields(given)
    if named is None:
        kind = type(given).__name__
        raise TypeError(f"{section} is a dict of the fields to change, not of the type {kind}.")
    return named


def _unknown(section: str, name: Any, names: list[str]) -> ValueError:
    what = "The context" if section == "context" else "The config's 'configurable'"
    hint = suggest(name, names) if names else "It has none."
    return ValueError(
        f"{what} has no field {name!r} that a fork can change. {hint} To add a field, start the "
        f"debugger with it in {section}=."
    )


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (bool, int, float, str)
