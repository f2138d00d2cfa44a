"""The kinds that Python and its standard library supply, and small ones from Pydantic."""

import datetime as dt
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from importlib import import_module
from itertools import chain
from typing import Any

from lgkit.checkpoint._codec._errors import Refusal, Unavailable
from lgkit.checkpoint._codec._kind import Kind, expect

_ZONE_KEY = r"[A-Za-z0-9_+-]+(/[A-Za-z0-9_+-]+){0,3}"
_FACTORIES: dict[str | None, Any] = {None: None} | {
    factory.__name__: factory
    for factory in (bool, int, float, str, bytes, list, tuple, set, dict, Counter, deque)
}
_FACTORY_NAMES = {id(factory): name for name, factory in _FACTORIES.items()}

# Types that `str` writes out in full and that their own constructor reads back.
_TEXT_TYPES = {
    name: package
    for package, names in {
        "decimal": "Decimal",
        "uuid": "UUID",
        "pathlib": "PosixPath WindowsPath PurePosixPath PureWindowsPath",
        "ipaddress": "IPv4Address IPv6Address IPv4Network IPv6Network IPv4Interface IPv6Interface",
        "pydantic": "AnyUrl AnyHttpUrl HttpUrl FileUrl",
    }.items()
    for name in names.split()
}


def _pairs(mapping: Mapping[Any, Any]) -> list[Any]:
    return list(chain.from_iterable(mapping.items()))


def _dict(*pairs: Any) -> dict[Any, Any]:
    return dict(zip(pairs[::2], pairs[1::2], strict=True))


def _split_defaultdict(value: defaultdict[Any, Any]) -> list[Any]:
    if id(value.default_factory) not in _FACTORY_NAMES:
        raise Refusal(
            "its default factory is code",
            "Use a built-in factory such as `list` or `int`, or store `dict(value)`.",
        )
    return [_FACTORY_NAMES[id(value.default_factory)], *_pairs(value)]


def _from_text(name: str, text: str) -> Any:
    try:
        return getattr(import_module(_TEXT_TYPES[name]), name)(expect(text, str))
    except NotImplementedError:
        raise Unavailable(f"a {name} belongs to another operating system") from None


def known_zone(zone: Any) -> Any:
    """Return a stored time zone. A moment in a zone that is not installed cannot be rebuilt."""
    return zone if isinstance(zone, dt.tzinfo | None) else expect(zone, dt.timezone)


def _split_clock(value: dt.time | dt.datetime) -> tuple[Any, ...]:
    return value.replace(tzinfo=None).isoformat(), value.fold, value.tzinfo


def _clock(kind: type[dt.time | dt.datetime], text: str, fold: int, zone: Any) -> Any:
    return kind.fromisoformat(text).replace(fold=fold, tzinfo=known_zone(zone))


def _split_timezone(zone: dt.timezone) -> tuple[Any, ...]:
    offset, name = zone.utcoffset(None), zone.tzname(None)
    return (offset,) if name == dt.timezone(offset).tzname(None) else (offset, name)


def _split_zoneinfo(zone: Any) -> tuple[str]:
    if not re.fullmatch(_ZONE_KEY, zone.key or ""):
        raise Refusal("it has no name in the time zone database", 'Use `ZoneInfo("Area/City")`.')
    return (zone.key,)


def zone_named(key: str) -> dt.tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    if not re.fullmatch(_ZONE_KEY, key):
        raise ValueError(f"{key!r} is not the name of a time zone")
    try:
        return ZoneInfo(key)
    except ZoneInfoNotFoundError:
        raise Unavailable(f"the time zone {key!r} is missing; `pip install -U tzdata`") from None


def _pydantic_zone(seconds: float) -> dt.tzinfo:
    from pydantic_core import TzInfo

    return TzInfo(expect(seconds, float))


KINDS = (
    Kind(1, "builtins.list", lambda value: value, lambda *items: list(items)),
    Kind(2, "builtins.dict", _pairs, _dict),
    Kind(3, "builtins.tuple", lambda value: value, lambda *items: items),
    Kind(4, "builtins.set", list, lambda *items: set(items), unordered=True),
    Kind(5, "builtins.frozenset", list, lambda *items: frozenset(items), unordered=True),
    Kind(
        6,
        "builtins.int",
        lambda value: (value.to_bytes(value.bit_length() // 8 + 1, signed=True),),
        lambda data: int.from_bytes(expect(data, bytes), signed=True),
    ),
    Kind(
        7,
        "builtins.str",
        lambda value: (value.encode("utf-8", "surrogatepass"),),
        lambda data: expect(data, bytes).decode("utf-8", "surrogatepass"),
    ),
    Kind(
        8,
        "builtins.bytearray",
        lambda value: (bytes(value),),
        lambda data: bytearray(expect(data, bytes)),
    ),
    Kind(
        9,
        "builtins.complex",
        lambda value: (value.real, value.imag),
        lambda real, imag: complex(expect(real, float), expect(imag, float)),
    ),
    Kind(
        10,
        "builtins.range",
        lambda value: (value.start, value.stop, value.step),
        lambda start, stop, step: range(expect(start, int), expect(stop, int), expect(step, int)),
    ),
    Kind(
        11,
        "collections.deque",
        lambda value: (value.maxlen, *value),
        lambda maxlen, *items: deque(items, maxlen),
    ),
    Kind(12, "collections.Counter", _pairs, lambda *pairs: Counter(_dict(*pairs))),
    Kind(13, "collections.OrderedDict", _pairs, lambda *pairs: OrderedDict(_dict(*pairs))),
    Kind(
        14,
        "collections.defaultdict",
        _split_defaultdict,
        lambda factory, *pairs: defaultdict(_FACTORIES[factory], _dict(*pairs)),
    ),
    Kind(
        15,
        " ".join(f"{package}.{name}" for name, package in _TEXT_TYPES.items()),
        lambda value: (type(value).__name__, str(value)),
        _from_text,
    ),
    Kind(16, "datetime.date", lambda value: (value.isoformat(),), dt.date.fromisoformat),
    Kind(17, "datetime.time", _split_clock, lambda *parts: _clock(dt.time, *parts)),
    Kind(18, "datetime.datetime", _split_clock, lambda *parts: _clock(dt.datetime, *parts)),
    Kind(
        19,
        "datetime.timedelta",
        lambda value: (value.days, value.seconds, value.microseconds),
        lambda *parts: dt.timedelta(*(expect(part, int) for part in parts)),
    ),
    Kind(20, "datetime.timezone", _split_timezone, dt.timezone),
    Kind(21, "zoneinfo.ZoneInfo", _split_zoneinfo, zone_named),
    Kind(
        22,
        "pydantic_core.TzInfo",
        lambda zone: (zone.utcoffset(None).total_seconds(),),
        _pydantic_zone,
    ),
)
