"""From the arguments of `invoke` and `stream` to a flow that a driver can run.

The arguments fall in two groups. `Options` steer the run. `Reading` says what the caller wants to
see of it, which makes no difference to the run.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from lgkit._engine.actions import warn
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.listener import Listener, modes_in
from lgkit._engine.program import Executable, Program
from lgkit._engine.run import Run
from lgkit._engine.schema import ROOT
from lgkit._engine.settings import Names, Options
from lgkit._introspect import ipython_shell
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import INTERRUPT
from lgkit.types import GraphOutput

_Config = Mapping[str, Any] | None


class Reading(NamedTuple):
    """The arguments that shape what the caller gets, as `CompiledStateGraph.stream` has them."""

    stream_mode: Names
    print_mode: Names
    version: str
    subgraphs: bool = False
    debug: bool | None = None


def invocation(
    graph: Executable,
    input: Any,
    config: _Config,
    options: Options,
    reading: Reading,
    others: Mapping[str, Any],
) -> Flow[Any]:
    """Return the flow of `invoke`. `others` are the keyword arguments that it does not name."""
    options, reading = _completed(options, reading, others)
    collects, listener = reading.stream_mode != "values", None
    if collects or reading.print_mode or graph.debug or reading.debug:
        reading = reading if collects else reading._replace(stream_mode=())
        listener = _listener(graph, reading, is_read=False)
    schema, typed = graph._program.schemas.output, not options.output_keys
    if typed:
        options = options._replace(output_keys=ROOT if schema.is_root else schema.stored)
    run = _run(graph, config, options, listener)
    output = yield from run.run(input)
    if listener and collects:
        return list(listener.outbox)
    if reading.version == "v2":
        value = schema.build(output) if typed and output is not None else output
        return GraphOutput(value, run.interrupts)
    if run.interrupts:
        return {**(output if isinstance(output, dict) else {}), INTERRUPT: list(run.interrupts)}
    return output


def streaming(
    graph: Executable,
    input: Any,
    config: _Config,
    options: Options,
    reading: Reading,
    others: Mapping[str, Any],
) -> tuple[Flow[Any], deque[Any]]:
    """Return the flow of `stream`, which does nothing until it is read, and its outbox."""
    options, reading = _completed(options, reading, others)
    listener = _listener(graph, reading, is_read=True)

    def flow() -> Flow[None]:
        yield from _run(graph, config, options, listener).run(input)

    return flow(), listener.outbox


def _completed(
    options: Options, reading: Reading, others: Mapping[str, Any]
) -> tuple[Options, Reading]:
    """Check the arguments, and take in the `others` that LangGraph also accepts."""
    if reading.version not in ("v1", "v2"):
        raise ValueError(f"version must be 'v1' or 'v2', not {reading.version!r}.")
    for name, value in others.items():
        if name in ("subgraphs", "debug"):
            reading = reading._replace(**{name: value})
        elif name != "checkpoint_during":
            warn(
                f"The keyword argument {name!r} has no effect. Settings go in the config, "
                f'as in {{"configurable": {{{name!r}: ...}}}} or {{"recursion_limit": 10}}.'
            )
        elif value is not None:
            if options.durability is not None:
                raise ValueError(
                    "checkpoint_during is the older form of durability. Pass only one."
                )
            options = options._replace(durability="async" if value else "exit")
    return options, reading


def _listener(graph: Executable, reading: Reading, *, is_read: bool) -> Listener:
    stream_mode, print_mode, version, subgraphs, debug = reading
    printed = modes_in(print_mode or ())
    if graph.debug if debug is None else debug:
        printed |= {"values", "updates"}
    return Listener(stream_mode, printed, subgraphs=subgraphs, version=version, is_read=is_read)


def _run(graph: Executable, config: _Config, options: Options, listener: Listener | None) -> Run:
    check_services(graph)
    run = Run(graph, config, options, listener)
    if not run.settings.hook:  # The debugger runs the new code instead.
        warn_of_old_code(graph._program)
    return run


def check_services(graph: Executable) -> None:
    saver = graph.checkpointer
    if saver is None or isinstance(saver, bool | BaseCheckpointSaver):
        return
    remedy = "Pass a saver such as InMemorySaver(), with the parentheses."
    if type(saver).__module__.startswith("langgraph"):
        remedy = "This one is LangGraph's: import it from lgkit.checkpoint instead."
    elif isinstance(saver, type):
        raise TypeError(
            f"Invalid checkpointer provided: the class {saver.__name__}. "
            f"Make one, with parentheses: {saver.__name__}(...)."
        )
    elif hasattr(saver, "__enter__") or hasattr(saver, "__aenter__"):
        remedy = "Open it first: `with SqliteSaver.from_conn_string(path) as saver:`."
    raise TypeError(f"Invalid checkpointer provided: {type(saver).__name__}. {remedy}")


_warned_of: WeakKeyDictionary[Program, list[Any]] = WeakKeyDictionary()
"""The newer definitions of each program's functions, of which the user has been told."""


def warn_of_old_code(program: Program) -> None:
    """In IPython, warn once of each function of the graph that has since been defined again."""
    if ipython_shell() is None:
        return
    from lgkit._redefinitions import redefinitions

    blueprint, warned_of = program.blueprint, _warned_of.setdefault(program, [])
    actions = [(f"Node {name!r}", spec.action) for name, spec in blueprint.nodes.items()]
    actions += [(f"The router after {spec.source!r}", spec.action) for spec in blueprint.routers]
    for role, action in actions:
        for found in redefinitions(action, (other for _, other in actions)):
            if found.changed and found.new not in warned_of:
                warned_of.append(found.new)
                warn(
                    f"{role} still runs the old {found.name}(), which was redefined after the "
                    "graph was built. Run the cells that add it and compile the graph again."
                )
