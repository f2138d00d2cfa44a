"""Find where a branch has read from the store what another branch wrote.

A fork rewinds the state and not the store. The spans say who last wrote an item before it was read,
and the read is a leak if it got that very value and its own branch would have had another.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lgkit.debugger._log import Log
from lgkit.debugger._span import Span
from lgkit.debugger._tree import Branch, Tree

_Item = tuple[tuple[str, ...], str]


class _Write(NamedTuple):
    time: float
    is_own: bool
    """Whether the branch that reads has made it."""
    branch: str
    value: Any


def notice_leaks(tree: Tree, branch: Branch, log: Log) -> None:
    """Look at the reads in `log`, that of the step at the tip of `branch`."""
    reads = [
        (at, span) for at, span in log.spans if _is(span, "get", "search") and not span.is_left
    ]
    if not reads or (len(tree.branches) == 1 and not any(span.is_left for _, span in log.spans)):
        return
    writes = _writes(tree, branch, log)
    for address, read in reads:
        for item, value in _items(read):
            earlier = [each for each in writes.get(item, ()) if each.time <= read.details["time"]]
            if not earlier or earlier[-1].is_own or not _same(earlier[-1].value, value):
                continue
            own = [each for each in earlier if each.is_own]
            if own and _same(own[-1].value, value):
                continue
            other = earlier[-1].branch
            who = f"the branch {other!r}" if other else "another branch of a subgraph"
            log.notice(
                address,
                "store-leak",
                f"This branch read {item[1]!r} in {item[0]!r} of the store, which {who} "
                f"{'deleted' if value is None else 'wrote'}. A fork does not rewind the store, so "
                f"put the item back before you run a branch. See call {read.id!r} in trace().",
            )


def _writes(tree: Tree, branch: Branch, log: Log) -> dict[_Item, list[_Write]]:
    """Return the writes to each item, oldest first. A copy that a branch inherited comes last."""
    logs = [(entry.log, entry.branch, branch.holds(entry)) for entry in tree.entries]
    logs += [
        (each.attempt.log, each.name, each.attempt.log is log)
        for each in tree.branches.values()
        if each.attempt
    ]
    found: dict[_Item, list[_Write]] = {}
    for each, name, is_own in logs:
        for _, span in each.spans:
            is_a_dead_copy = span.is_inherited and (span.is_left or not is_own)
            if _is(span, "put", "delete") and not is_a_dead_copy:
                is_kept, value = is_own and not span.is_left, span.input.get("value")
                write = _Write(span.details["time"], is_kept, "" if is_own else name, value)
                found.setdefault(_item(span.input), []).append(write)
    return {item: sorted(writes, key=lambda write: write[:2]) for item, writes in found.items()}


def _is(span: Span, *names: str) -> bool:
    return span.kind == "store" and span.name in names and span.status == "done"


def _item(place: dict[str, Any]) -> _Item:
    return tuple(place["namespace"]), place["key"]


def _items(read: Span) -> Iterator[tuple[_Item, Any]]:
    if read.name == "get":
        yield _item(read.input), read.result
    else:
        yield from ((_item(found), found["value"]) for found in read.result)


def _same(one: Any, other: Any) -> bool:
    """A database keeps JSON, so a tuple may come back as a list. Other objects are not compared."""
    if isinstance(one, dict) and isinstance(other, dict):
        named = {str(key): value for key, value in other.items()}
        return len(one) == len(named) and all(
            str(key) in named and _same(value, named[str(key)]) for key, value in one.items()
        )
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    if all(isinstance(each, str | int | float | None) for each in (one, other)):
        return bool(one == other)
    return one is not None and other is not None
