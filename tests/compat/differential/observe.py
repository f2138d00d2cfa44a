"""Reduce results, streams and snapshots to plain data without ids, times or racing order."""

import re
from itertools import zip_longest

_ID = re.compile(r"[0-9a-f]{8}-(?:[0-9a-f]{4}-){3}[0-9a-f]{12}|[0-9a-f]{32}")
_CONFIG_KEYS = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


def plain(value):
    kind = type(value).__name__
    if isinstance(value, str):
        return _ID.sub("#", value)
    if isinstance(value, BaseException):
        return repr(value) if kind == "Outage" else kind
    if kind == "Interrupt":
        return f"Interrupt({value.value}, {plain(value.id)})"
    if kind in ("AIMessage", "AIMessageChunk"):
        return f"{kind}({value.content})"
    if kind in ("StateSnapshot", "PregelTask"):
        return plain(value._asdict())
    if isinstance(value, dict):
        if "configurable" in value:
            value = {k: v for k, v in value["configurable"].items() if k in _CONFIG_KEYS}
        pairs = [(plain(key), _field(key, item)) for key, item in value.items()]
        return dict(sorted(pairs, key=lambda pair: pair[0]))
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    return value


def _field(key, value):
    if key in ("timestamp", "created_at"):
        return value and "time"
    if key == "error" and isinstance(value, str):
        # Each runtime words its own errors.
        return value if value.startswith("Outage") else value.partition("(")[0]
    if key in ("__interrupt__", "interrupts"):
        return type(value)(sorted(plain(value), key=repr))
    return plain(value)


def stream(parts, sequential):
    """Keep all order if one task runs at a time, else the order of steps in each namespace."""
    parts = [(*part[:2], _message(*part[2])) if part[1] == "messages" else part for part in parts]
    for _, mode, data in parts:
        _sort_due_tasks(data["payload"] if mode == "debug" else data)
    if sequential:
        return plain(parts)
    by_namespace = {}
    for namespace, mode, data in parts:
        steps = by_namespace.setdefault(namespace, [[]])
        if mode == "values" and "__interrupt__" in (data or ()):
            # The state beside a question holds whichever siblings had finished by then.
            steps[-1].append((mode, {"__interrupt__": plain(data)["__interrupt__"]}))
        elif mode in ("values", "checkpoints") or (
            mode == "debug" and data["type"] == "checkpoint"
        ):
            steps += [[plain((mode, data))], []]
        else:
            steps[-1].append(plain((mode, data)))
    groups = [
        (plain(namespace), [part for step in steps for part in sorted(step, key=repr)])
        for namespace, steps in by_namespace.items()
    ]
    return sorted(groups, key=repr)


def _message(message, metadata):
    return message, {key: item for key, item in metadata.items() if key.startswith("langgraph_")}


def _sort_due_tasks(chunk):
    if isinstance(chunk, dict) and "next" in chunk:
        chunk["next"] = sorted(chunk["next"])
        chunk["tasks"] = sorted(chunk["tasks"], key=lambda task: task["name"])


def unwrap(chunk, op):
    """Return (namespace, mode, data)."""
    if len(op.modes) > 1:
        return chunk if op.subgraphs else ((), *chunk)
    namespace, data = chunk if op.subgraphs else ((), chunk)
    return namespace, op.modes[0], data


def gist(seen):
    """Keep what a program relies on: what ran, what came back, and where the thread stands."""
    kept = {key: seen[key] for key in ("error", "unreadable", "calls") if key in seen}
    if "calls" in kept:
        kept["calls"] = sorted((name, number) for name, _, number in kept["calls"])
        kept["result"] = seen.get("result")
    return {**kept, "state": _standing(seen.get("state"))}


def _standing(state):
    if state is None:
        return None
    below = [_standing(task["state"]) for task in state["tasks"] if task["name"] in state["next"]]
    return {
        "values": state["values"],
        "next": state["next"],
        "interrupts": state["interrupts"],
        "below": below,
    }


def first_difference(expected, actual, path=()):
    """Return (path, expected part, actual part), or None if the two are the same."""
    if type(expected) is type(actual):
        if expected == actual:
            return None
        if isinstance(expected, dict) and expected.keys() == actual.keys():
            key = next(key for key in expected if expected[key] != actual[key])
            return first_difference(expected[key], actual[key], (*path, key))
        if isinstance(expected, list | tuple):
            pairs = enumerate(zip_longest(expected, actual, fillvalue="nothing more"))
            index, pair = next((i, pair) for i, pair in pairs if pair[0] != pair[1])
            return first_difference(*pair, (*path, index))
    return path, expected, actual
