"""Find where two strings of bytes differ, in time that is in line with their length.

It knows nothing of what the bytes mean. A *match* is a stretch that both have, and a *difference*
is what lies between two matches. The differences are always right, but may not be the smallest.

`difflib` would look at each byte in Python, which takes seconds for a megabyte. Here only `find`,
`startswith` and `endswith` look at bytes: after a difference, a short *probe* is cut from the new
string at growing distances, and looked for in the old one near where it is expected.
"""

from array import array
from bisect import bisect
from collections.abc import Hashable, Iterator, Sequence
from itertools import count, repeat
from typing import NamedTuple

_MOST_MATCHES = 10_000
_REACH = 4
"""How far a probe is looked for, over its distance from the last match."""


class Difference(NamedTuple):
    """`old[start:stop]` has become `new[new_start:new_stop]`."""

    start: int
    stop: int
    new_start: int
    new_stop: int


class _Match(NamedTuple):
    new_start: int
    start: int
    length: int


def differences(old: bytes, new: bytes, grain: int) -> list[Difference]:
    """Return what turns `old` into `new`, in order. Matches shorter than `grain` are not sought."""
    return _between(_in_order(_matches(old, new, grain)), len(old), len(new))


def item_differences(
    old: Sequence[Hashable], new: Sequence[Hashable], grain: int
) -> list[Difference]:
    """Do the same for two lists, by giving each distinct item a number of a fixed width."""
    numbers = dict(zip(old, count(1)))
    before, after = (array("I", map(numbers.get, items, repeat(0))) for items in (old, new))
    width, whole = before.itemsize, []
    for at, start, length in _matches(before.tobytes(), after.tobytes(), grain * width):
        first = -(-at // width)
        if (start - at) % width == 0:
            whole.append(
                _Match(first, first + (start - at) // width, (at + length) // width - first)
            )
    return _between(_in_order(iter(whole)), len(old), len(new))


def _matches(old: bytes, new: bytes, grain: int) -> Iterator[_Match]:
    """Yield matches that do not overlap in `new`. In `old` they may lie anywhere."""
    view = memoryview(old)
    end = len(new)
    if min(len(old), end) >= grain and old.endswith(new[-grain:]):
        length = _same_before(view, len(old), new, end, min(len(old), end))
        end -= length
        yield _Match(end, len(old) - length, length)
    left = min(32 + end // (4 * grain), _MOST_MATCHES)
    done = old_done = gap = 0  # Where the last match ends in each, and the probe's distance.
    while left and (at := done + gap) + grain <= end:
        probe, start = new[at : at + grain], old_done + gap
        if not old.startswith(probe, start):
            reach = _REACH * (gap + grain)
            start = old.find(probe, old_done, start + reach)
            if start < 0:
                start = old.find(probe, max(old_done - reach, 0), old_done + grain)
            if start < 0:
                gap += max(grain, gap // grain // 2 * grain)
                continue
        back = _same_before(view, start, new, at, min(gap, start))
        on = _same_after(view, start, new, at, min(len(old) - start, end - at))
        yield _Match(at - back, start - back, back + on)
        done, old_done, gap, left = at + on, start + on, 0, left - 1


def _same_after(old: memoryview, start: int, new: bytes, at: int, most: int) -> int:
    """Count the equal bytes from `start` in `old` and `at` in `new` on, by halving."""
    same, step = 0, most
    while step:
        if new.startswith(old[start + same : start + same + step], at + same):
            same += step
        else:
            most = same + step - 1
        step = (most - same + 1) // 2
    return same


def _same_before(old: memoryview, start: int, new: bytes, at: int, most: int) -> int:
    """Count the equal bytes that come just before those places."""
    same, step = 0, most
    while step:
        if new.endswith(old[start - same - step : start - same], 0, at - same):
            same += step
        else:
            most = same + step - 1
        step = (most - same + 1) // 2
    return same


def _in_order(matches: Iterator[_Match]) -> list[_Match]:
    """Keep, longest first, as much of each match as has the same order in both strings."""
    kept: list[_Match] = []
    for match in sorted(matches, key=lambda each: -each.length):
        place = bisect(kept, match)
        start, stop = match.start, match.start + match.length
        if place:
            start = max(start, kept[place - 1].start + kept[place - 1].length)
        if place < len(kept):
            stop = min(stop, kept[place].start)
        if start < stop:
            kept.insert(place, _Match(match.new_start + start - match.start, start, stop - start))
    return kept


def _between(matches: list[_Match], old_length: int, new_length: int) -> list[Difference]:
    found, done, old_done = [], 0, 0
    for at, start, length in [*matches, (new_length, old_length, 0)]:
        if at > done or start > old_done:
            found.append(Difference(old_done, start, done, at))
        done, old_done = at + length, start + length
    return found
