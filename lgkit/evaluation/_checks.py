"""Call the checks on a run that has ended, and read what they return.

A *check* is a function of the user's. It gives one or more *scores*, each under a key.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

from lgkit._engine.drivers.aio import wait_for
from lgkit._introspect import fields, is_a
from lgkit._text import preview, suggest
from lgkit.debugger._changes.comparable import Comparable
from lgkit.debugger._changes.diff import same

_PARAMETERS = ("inputs", "outputs", "reference_outputs", "trace")


class Score(NamedTuple):
    """What a check made of a run. The value is None where the check does not apply."""

    key: str
    value: bool | float | None
    comment: str = ""

    @property
    def fails(self) -> bool:
        return self.value is not None and self.value < 1


class Check(NamedTuple):
    """A function, with the names that it takes by position and those that it takes by keyword."""

    name: str
    function: Callable[..., Any]
    positional: tuple[str, ...]
    keywords: tuple[str, ...]

    @property
    def reads_the_expected(self) -> bool:
        return "reference_outputs" in (*self.positional, *self.keywords)

    def scores(self, makers: Mapping[str, Callable[[], Any]]) -> list[Score]:
        """Call it. `makers` make its arguments anew, since a check may change them."""
        result = self.function(
            *(makers[name]() for name in self.positional),
            **{name: makers[name]() for name in self.keywords},
        )
        if inspect.isawaitable(pending := result):
            result = wait_for(lambda: pending)
        if isinstance(result, Mapping) and "results" in result:
            result = result["results"]
        several = result if isinstance(result, list) and result else [result]
        scores = [_score(self.name, each) for each in several]
        if len({score.key for score in scores}) < len(scores):
            raise ValueError("It returned several scores under one key. Give each its own 'key'.")
        return scores


def read_checks(given: Any) -> list[Check]:
    """Return the user's checks, or raise if one cannot be called."""
    if isinstance(given, str | Mapping) or not (callable(given) or isinstance(given, Iterable)):
        raise TypeError(f"checks is a list of functions, not {preview(given, 60)}.")
    return [_check(each) for each in ([given] if callable(given) else given)]


def _check(function: Any) -> Check:
    if not callable(function):
        raise TypeError(f"A check is a function, not {preview(function, 60)}.")
    named = getattr(function, "func", function)
    name = getattr(named, "__name__", type(named).__name__).replace("<lambda>", "check").strip("_")
    positional, keywords, takes_any = list[str](), list[str](), False
    for each in inspect.signature(function).parameters.values():
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            takes_any |= each.kind is each.VAR_KEYWORD
        elif each.name in _PARAMETERS:
            (positional if each.kind is each.POSITIONAL_ONLY else keywords).append(each.name)
        # With a default, a misspelt name would never be given its value, and nothing would say so.
        elif each.default is each.empty or get_close_matches(each.name, _PARAMETERS, cutoff=0.9):
            raise TypeError(
                f"Check {name!r} has the unknown parameter {each.name!r}. "
                f"{suggest(each.name, _PARAMETERS)}"
            )
    if takes_any and not (positional or keywords):
        keywords = list(_PARAMETERS)
    return Check(name, function, tuple(positional), tuple(keywords))


def _score(name: str, result: Any) -> Score:
    parts = fields(result) or {}
    value = parts.get("score", result)
    key, comment = str(parts.get("key") or name), str(parts.get("comment") or "")
    if is_a(value, "numpy", "generic"):
        value = value.item()
    if isinstance(value, bool) or (value is None and "score" in parts):
        return Score(key, value, comment)
    if isinstance(value, Real) and isfinite(value):
        return Score(key, float(value), comment)
    raise TypeError(
        f"It returned {preview(result, 60)}. Return a bool, a number, or a dict with 'score'."
    )


def matches(state: Any, expected: Any) -> dict[str, Any]:
    """The check where there is no other: each key that is expected has an equal value."""
    if expected is None or (isinstance(expected, Mapping) and not expected):
        return {"score": None}
    found = fields(state)
    if found is None or not isinstance(expected, Mapping):
        found, expected = {"the result": state}, {"the result": expected}
    faults = [
        f"{key} is {preview(found[key], 60) if key in found else 'missing'}, "
        f"expected {preview(value, 60)}"
        for key, value in expected.items()
        if key not in found or not _equal(found[key], value)
    ]
    return {"score": not faults, "comment": "; ".join(faults)}


MATCHES = Check("matches", matches, (), ("state", "expected"))


def _equal(one: Any, other: Any) -> bool:
    """Like `==`, but arrays and NaN are fine, and the ids and usage of messages do not count."""
    one, other = Comparable()(one, other)
    with suppress(Exception):
        if (one == other) is True:
            return True
    if is_a(one, "numpy", "generic") or is_a(other, "numpy", "generic"):
        one, other = (v.item() if is_a(v, "numpy", "generic") else v for v in (one, other))
        return _equal(one, other)
    return same(one, other)
