"""The two halves of a superstep: `apply` the writes, then `plan` what runs next.

Both are pure: they touch no clock, thread or storage, and call no code of the user's but reducers.
Both take the superstep's results in *write order*: by node name, then `Send`s in the order sent. So
the outcome never depends on which task happened to finish first.

Two kinds of node wait beyond the next superstep. The target of a *join*, `add_edge([a, b], c)`,
waits until all its sources have run. A *deferred* node waits until nothing else is due.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from lgkit._engine.channels import EMPTY, BaseChannel, Topic
from lgkit._engine.messages import MessageAppender, add_messages
from lgkit._engine.program import Program
from lgkit._engine.writes import Targets, Writes, only_names, writer
from lgkit._text import listed
from lgkit.checkpoint._records import Agenda, TaskKey
from lgkit.errors import InvalidUpdateError
from lgkit.types import Overwrite

HANDLER = "__error_handler__"
"""Before a node's name, stands for its error handler."""

_FEW_RESULTS = 8

Reducer = Callable[[Any, Any], Any]
Reducers = Mapping[str, Reducer | None]


class Result(Protocol):
    """A finished task, or an edit that acts as one."""

    @property
    def name(self) -> str: ...

    @property
    def writes(self) -> Writes: ...


class RoutedResult(Result, Protocol):
    """A result that also knows where it leads. `Task` describes each of these."""

    @property
    def was_sent(self) -> bool: ...

    @property
    def follows_edges(self) -> bool: ...

    @property
    def gotos(self) -> Targets: ...

    @property
    def routes(self) -> Targets: ...


class Changes(dict[str, Any]):
    """What `apply` returns for a state with channels, where a key can also lose its value.

    Like the plain dict that it returns otherwise, this holds the new values, and `values | changes`
    is the next state. So no caller has to tell the two apart.
    """

    emptied: Sequence[str] = ()

    def __ror__(self, values: Any) -> Any:
        merged = {**values, **self}
        for key in self.emptied:
            merged.pop(key, None)
        return merged


class _WithChannels(dict[str, Reducer | None]):
    """The reducers of a state's keys, and the `channels` of the keys that have one instead."""

    channels: Mapping[str, BaseChannel]


class _Written(NamedTuple):
    name: str
    writes: Writes


def starting_values(program: Program, given: Iterable[str] = ()) -> dict[str, Any]:
    """Return the state before any write. An input in `given` takes the place of a default."""
    makers = {
        name: key.empty if key.default is None or name in given else key.default
        for name, key in program.keys.items()
    }
    return {name: make() for name, make in makers.items() if make}


def reducers_of(program: Program) -> Reducers:
    """Return each key's reducer, or None, for the use of one run."""
    reducers = {
        name: MessageAppender() if key.reducer is add_messages else key.reducer
        for name, key in program.keys.items()
    }
    return _with_channels(program, reducers) if program.channels else reducers


def _with_channels(program: Program, reducers: Reducers) -> Reducers:
    both = _WithChannels(reducers)
    both.channels = program.channels
    return both


def apply(
    reducers: Reducers, values: Mapping[str, Any], results: Sequence[Result]
) -> dict[str, Any]:
    """Return the new value of each key that `results` wrote. `values` is the state before.

    A key with a reducer folds its writes into its value, one by one. A key without takes its one
    write, and refuses a second. An `Overwrite` wins over all other writes to its key.
    """
    if type(reducers) is _WithChannels:
        return _apply_with_channels(reducers, values, results)
    changed: dict[str, Any] = {}
    overwrites: dict[str, Any] = {}
    if len(results) > _FEW_RESULTS:
        reducers = {key: reducer and _for_many_writes(reducer) for key, reducer in reducers.items()}
    for result in results:
        for key, value in result.writes:
            reducer = reducers[key]
            if reducer is None and key in changed:
                remedy = "Give it a reducer, such as Annotated[list, operator.add]."
                raise _conflict(key, results, remedy)
            if type(value) is Overwrite:
                if key in overwrites:
                    raise _conflict(key, results, "Use only one Overwrite for a key in a step.")
                overwrites[key] = value.value
            elif reducer is None or (key not in changed and key not in values):
                changed[key] = value
            elif key not in overwrites:
                try:
                    changed[key] = reducer(changed[key] if key in changed else values[key], value)
                except Exception as error:
                    error.add_note(
                        f"{writer(result.name)} wrote a {type(value).__name__} to {key!r}, "
                        "and the key's reducer could not combine it with the current value."
                    )
                    raise
    return changed | overwrites if overwrites else changed


def _apply_with_channels(
    reducers: _WithChannels, values: Mapping[str, Any], results: Sequence[Result]
) -> Changes:
    """A channel takes all its writes at once, and may be emptied by a superstep that has none."""
    channels = reducers.channels
    plain = [_Written(r.name, [w for w in r.writes if w[0] not in channels]) for r in results]
    changes = Changes(apply(dict(reducers), values, plain))
    written: dict[str, list[Any]] = {}
    for result in results:
        for key, value in result.writes:
            if key in channels:
                written.setdefault(key, []).append(value)
    # An edit that only amends the state is no superstep, and leaves the other keys alone.
    is_a_step = not all(getattr(result, "amends", False) for result in results)
    changes.emptied = emptied = []
    for key, channel in channels.items():
        current = values.get(key, EMPTY)
        if key in written:
            value = _after_writes(key, channel, current, written[key], results)
            if value is EMPTY:
                emptied.append(key)
            elif value is not current or not isinstance(channel, Topic):
                changes[key] = value
        elif is_a_step and not channel._lasts:
            emptied.append(key)
    return changes


def _after_writes(
    key: str, channel: BaseChannel, current: Any, writes: list[Any], results: Sequence[Result]
) -> Any:
    if len(writes) > 1 and not channel._takes_several:
        remedy = f"To keep the last, annotate it with {type(channel).__name__}(..., guard=False)."
        raise _conflict(key, results, remedy)
    if sum(type(write) is Overwrite for write in writes) > 1:
        raise _conflict(key, results, "Use only one Overwrite for a key in a step.")
    try:
        return channel._after(current, writes)
    except Exception as error:
        writers = dict.fromkeys(writer(r.name) for r in results for w in r.writes if w[0] == key)
        error.add_note(
            f"{' and '.join(writers)} wrote to {key!r}, "
            "and the key's reducer could not combine that with the current value."
        )
        raise


def _for_many_writes(reducer: Reducer) -> Reducer:
    """Return `reducer` for one step. A known one copies the value once, not for every write."""
    if isinstance(reducer, MessageAppender):
        return _copying_once(reducer, reducer.grow, lambda current, value: True)
    if reducer is operator.add:
        return _copying_once(reducer, operator.iadd, lambda a, b: type(a) is type(b) is list)
    if reducer is operator.or_:
        return _copying_once(reducer, operator.ior, lambda a, b: type(a) is type(b) in (dict, set))
    return reducer


def _copying_once(
    reducer: Reducer, in_place: Reducer, makes_a_copy: Callable[[Any, Any], bool]
) -> Reducer:
    own: Any = object()

    def reduce(current: Any, value: Any) -> Any:
        nonlocal own
        if not makes_a_copy(current, value):
            return reducer(current, value)
        own = in_place(own, value) if current is own else reducer(current, value)
        return own

    return reduce


def preview(
    program: Program, values: Mapping[str, Any], results: Sequence[Result]
) -> dict[str, Any]:
    """Return what the state would be after `results`, and leave `values` as they are.

    A user's reducer may change its first argument in place, so it gets a copy.
    """
    seen = dict(values)
    for key in {key for result in results for key, _ in result.writes if key in seen}:
        if program.keys[key].reducer not in (None, operator.add, operator.or_, add_messages):
            seen[key] = _own_containers(seen[key], {})
    reducers: Reducers = {name: key.reducer for name, key in program.keys.items()}
    if program.channels:
        reducers = _with_channels(program, reducers)
    return seen | apply(reducers, seen, results)


def _own_containers(value: Any, copies: dict[int, Any]) -> Any:
    from copy import copy

    if id(value) in copies:
        return copies[id(value)]
    try:
        own = copies[id(value)] = copy(value)
    except Exception:
        return value
    if isinstance(value, dict | list):
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list | set):
                own[place] = _own_containers(item, copies)
    return own


def _conflict(key: str, results: Sequence[Result], remedy: str) -> InvalidUpdateError:
    writers = [result.name for result in results for name, _ in result.writes if name == key]
    return InvalidUpdateError(
        f"At key {key!r}: Can receive only one value per step, "
        f"but {listed(writers)} each wrote one. {remedy}"
    )


def plan(
    program: Program,
    before: Agenda,
    results: Sequence[RoutedResult],
    ran: Iterable[str] | None = None,
) -> Agenda:
    """Return the agenda after `results`: where their edges, routers and gotos lead.

    `ran` names the nodes that have had their turn, so that a join or a deferral which led to one is
    over. By default those are the nodes that were due `before`.
    """
    if len(results) == 1 and not before.joins and not before.deferred:
        # Then the answer depends on the node and its routes alone, so it is worked out once. This
        # is only for speed: without it, "loop-none" in benchmarks/versus.py is a quarter slower.
        only = results[0]
        if only_names(only.routes) and only.follows_edges and not (only.gotos or only.was_sent):
            key = only.name, only.routes
            if (agenda := program.agendas.get(key)) is None:
                agenda = _plan(program, before, results, ran)
                program.keep_agenda(key, agenda)
            return agenda
    return _plan(program, before, results, ran)


def _plan(
    program: Program, before: Agenda, results: Sequence[RoutedResult], ran: Iterable[str] | None
) -> Agenda:
    ran = before.nodes if ran is None else ran
    due: set[str] = set()
    sends: list[Any] = []
    gotos: list[tuple[str, Any]] = []
    arrivals = []
    by_edge: dict[str, None] = {}
    by_send: dict[str, None] = {}
    for result in results:
        name = result.name
        actor = name if result.follows_edges else HANDLER + name
        (by_send if result.was_sent else by_edge)[actor] = None
        if result.follows_edges:
            node = program.nodes[name]
            due.update(node.successors)
            if node.joins:
                arrivals.append(node)
        for target in result.gotos:
            gotos.append((actor, target))
        for target in result.gotos + result.routes:
            if type(target) is str:
                due.add(target)
            else:
                sends.append(target)
    joins: tuple[Any, ...] = ()
    if before.joins or arrivals:
        joins = _joins(before, arrivals, set(ran))
        due.update(target for sources, target, arrived in joins if len(arrived) == len(sources))
    deferred: tuple[str, ...] = ()
    if program.deferred or before.deferred:
        due |= set(before.deferred).difference(ran)
        deferred = tuple(sorted(due & program.deferred))
        # As in LangGraph, only a node that an edge leads to holds them back; a Send does not.
        if len(deferred) < len(due):
            released = set(before.nodes).intersection(before.deferred).difference(ran)
            due -= program.deferred - released
    return Agenda(
        tuple(sorted(due)),
        tuple(sends),
        joins,
        deferred,
        tuple(by_edge),
        tuple(by_send),
        tuple(gotos),
    )


def write_order(key: TaskKey) -> tuple[bool, TaskKey]:
    """Sort tasks by this to have them in write order."""
    return isinstance(key, int), key


def _joins(before: Agenda, arrivals: Iterable[Any], ran: set[str]) -> tuple[Any, ...]:
    """Return the joins that are under way, once the nodes in `arrivals` have reached theirs."""
    waiting = {
        (sources, target): set(arrived)
        for sources, target, arrived in before.joins
        if not (target in ran and len(arrived) == len(sources))
    }
    for node in arrivals:
        for join in node.joins:
            waiting.setdefault(join, set()).add(node.name)
    return tuple((*join, tuple(sorted(arrived))) for join, arrived in waiting.items())


def abandon(agenda: Agenda) -> Agenda:
    """Drop the tasks that are due, as a new input does. What is waiting goes on waiting."""
    return Agenda(
        joins=tuple(
            (sources, target, arrived)
            for sources, target, arrived in agenda.joins
            if not (target in agenda.nodes and len(arrived) == len(sources))
        ),
        deferred=tuple(name for name in agenda.deferred if name not in agenda.nodes),
        ran=agenda.nodes or agenda.ran,
        ran_sent=() if agenda.nodes else agenda.ran_sent,
    )
