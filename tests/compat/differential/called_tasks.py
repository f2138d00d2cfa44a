"""Take out of LangGraph's output the slips that it makes around a `@task`, and lgkit does not.

A called task's name is its caller's with a digit added. test_nested_excuses.py shows each slip.
"""

import re
from collections import Counter

_BELOW_A_TASK = r"\w\d"


def in_their_graph(parts):
    """A task's `custom` and `messages` chunks have its callers in their namespace."""
    for namespace, mode, data in parts:
        if mode in ("custom", "messages"):
            name = data.split()[0] if mode == "custom" else data[1]["langgraph_node"]
            while namespace and _calls(namespace[-1].partition(":")[0], name):
                namespace = namespace[:-1]
        yield namespace, mode, data


def _calls(caller, name):
    return name.startswith(caller) and name.removeprefix(caller).isdecimal()


def without_a_later_question(parts):
    """An entrypoint's last result is streamed, and the next question is then written into it."""
    for number, (namespace, mode, data) in enumerate(parts):
        if mode == "values" and data and any(data is later for *_, later in parts[number + 1 :]):
            data = {key: item for key, item in data.items() if key != "__interrupt__"}
        yield namespace, mode, data


def without_false_starts(parts, calls):
    """On resuming, a task that has finished is announced again, though it does not run."""
    events = [_task_event(mode, data) for _, mode, data in parts]
    ended = {event["id"] for event in events if "result" in event}
    starts = {e["id"]: e for e in events if "input" in e and e["name"][-1].isdecimal()}
    runs, false = Counter((name, number) for name, _, number in calls), set()
    # A task that asks a question runs, but reports no end.
    latest_first = [*starts.values()][::-1]
    for start in sorted(latest_first, key=lambda start: start["id"] not in ended):
        ((argument,), _) = start["input"]
        runs[start["name"], argument["x"]] -= 1
        if runs[start["name"], argument["x"]] < 0 and start["id"] not in ended:
            false.add(start["id"])
    return [part for part, event in zip(parts, events, strict=True) if event.get("id") not in false]


def _task_event(mode, data):
    return data if mode == "tasks" else data["payload"] if mode == "debug" else {}


def tidied(seen):
    """Return what was seen with the three slips below taken out, at every depth."""
    if isinstance(seen, list | tuple):
        return type(seen)(map(tidied, seen))
    if not isinstance(seen, dict):
        return seen
    seen = {key: tidied(item) for key, item in seen.items()}
    _list_each_question_once(seen)
    _forget_the_graphs_around_a_task(seen)
    _take_the_question_out_of_the_last_result(seen)
    return seen


def _list_each_question_once(seen):
    """A question from a task in a subgraph is listed once for the task and once for its caller."""
    for key in ("__interrupt__", "interrupts"):
        if questions := seen.get(key):
            seen[key] = type(questions)({repr(each): each for each in questions}.values())


def _forget_the_graphs_around_a_task(seen):
    """A task's caller is listed among the graphs around a subgraph that the task calls."""
    if re.search(_BELOW_A_TASK, seen.get("checkpoint_ns", "")):
        seen.pop("checkpoint_map", None)
    if "metadata" in seen and re.search(
        _BELOW_A_TASK, seen.get("config", {}).get("checkpoint_ns", "")
    ):
        del seen["metadata"]["parents"]


def _take_the_question_out_of_the_last_result(seen):
    """A question is written into the dict that the entrypoint returned last, wherever that is."""
    if "next" in seen and isinstance(seen["values"], dict):
        seen["values"].pop("__interrupt__", None)
