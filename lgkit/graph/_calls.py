"""From the arguments of `invoke` and `stream` to a flow that a driver can run."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from lgkit._engine.actions import warn
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.loop import execute
from lgkit._engine.program import Executable, Program
from lgkit._engine.run import Options, Run
from lgkit._engine.schema import ROOT
from lgkit._engine.stream import Listener, modes_in
from lgkit._introspect import ipython_shell, redefinitions
from lgkit.checkpoint.base import BaseCheckpointSaver
from lgkit.constants import INTERRUPT
from lgkit.types import GraphOutput

Arguments = Mapping[str, Any]


def arguments(given: Arguments) -> Arguments:
    """Take a method's `locals()`: its own arguments, and those that `invoke` passes to `stream`."""
    for name in given["kwargs"]:
        if name not in ("subgraphs", "debug", "checkpoint_during"):
            warn(
                f"The keyword argument {name!r} has no effect. Settings go in the config, "
                f'as in {{"configurable": {{{name!r}: ...}}}} or {{"recursion_limit": 10}}.'
            )
    if given["version"] not in ("v1", "v2"):
        raise ValueError(f"version must be 'v1' or 'v2', not {given['version']!r}.")
    merged = {**given["kwargs"], **given}
    if (during := merged.get("checkpoint_during")) is not None:
        if given["durability"] is not None:
            raise ValueError("checkpoint_during is the older form of durability. Pass only one.")
        merged["durability"] = "async" if during else "exit"
    return merged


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


def _listener(given: Arguments, stream_mode: Any) -> Listener:
    printed = modes_in(given["print_mode"] or ())
    if given["self"].debug if given.get("debug") is None else given["debug"]:
        printed |= {"values", "updates"}
    return Listener(
        stream_mode, printed, subgraphs=given.get("subgraphs", False), version=given["version"]
    )


def _run(given: Arguments, asynchronous: bool, listener: Listener | None, output_keys: Any) -> Run:
    graph = given["self"]
    check_services(graph)
    options = Options(
        asynchronous,
        listener,
        given["output_keys"] or output_keys,
        given["context"],
        given["interrupt_before"],
        given["interrupt_after"],
        given["durability"],
        given["control"],
    )
    run = Run(graph, given["config"], options)
    if not run.hook:
        warn_of_old_code(run.program)
    return run


def streaming(given: Arguments, asynchronous: bool) -> tuple[Flow[Any], deque[Any]]:
    listener = _listener(given, given["stream_mode"] or given["self"].stream_mode)

    def flow() -> Flow[None]:
        yield from execute(_run(given, asynchronous, listener, None), given["input"])

    return flow(), listener.outbox


def invocation(given: Arguments, asynchronous: bool) -> Flow[Any]:
    graph, mode = given["self"], given["stream_mode"]
    collects = mode != "values"
    prints = given["print_mode"] or graph.debug or given.get("debug")
    listener = _listener(given, mode if collects else ()) if collects or prints else None
    if listener:
        listener.is_read = False
    schema = graph._program.schemas.output
    run = _run(given, asynchronous, listener, ROOT if schema.is_root else schema.stored)
    output = yield from execute(run, given["input"])
    if listener and collects:
        return list(listener.outbox)
    if given["version"] == "v2":
        typed = output is not None and not given["output_keys"]
        return GraphOutput(schema.build(output) if typed else output, run.interrupts)
    if run.interrupts:
        return {**(output if isinstance(output, dict) else {}), INTERRUPT: list(run.interrupts)}
    return output


def warn_of_old_code(program: Program) -> None:
    """In IPython, warn once of each function of the graph that has since been defined again."""
    if ipython_shell() is None:
        return
    blueprint = program.blueprint
    actions = [(f"Node {name!r}", spec.action) for name, spec in blueprint.nodes.items()]
    actions += [(f"The router after {spec.source!r}", spec.action) for spec in blueprint.routers]
    for role, action in actions:
        for found in redefinitions(action, (other for _, other in actions)):
            if found.changed and found.new not in program.redefined:
                program.redefined.append(found.new)
                warn(
                    f"{role} still runs the old {found.name}(), which was redefined after the "
                    "graph was built. Run the cells that add it and compile the graph again."
                )
