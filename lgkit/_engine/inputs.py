"""Take the caller's input for a new run: make it the run's own, and warn of mistyped keys."""

from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from lgkit._engine.actions import warn
from lgkit._engine.program import Program
from lgkit._engine.writes import interpret, own
from lgkit.constants import START
from lgkit.types import Command


def own_input(program: Program, input: Any, *, is_subgraph: bool) -> Any:
    """Return the input in containers of its own, so that nodes cannot change the caller's.

    Messages get their ids here, so that the stored input and the state agree on them.
    """
    if isinstance(input, Command):
        writes = interpret(program, START, input, program.keys)[0]
        return Command(update=[(key, own(value)) for key, value in writes], goto=input.goto)
    if program.is_root:
        return own(input)
    known = program.schemas.input.stored
    if not isinstance(input, Mapping):
        input = dict(interpret(program, START, input, known)[0])
    elif program.schemas.input.aliases:
        input = by_field_name(program, input)
    if not is_subgraph:  # That gets its parent's whole state, so other keys are no slip.
        _warn_of_mistyped_keys(input, program.keys, known)
    return {
        key: _messages(program, key, value) if program.keys[key].give_ids else own(value)
        for key, value in input.items()
        if key in known
    }


def by_field_name(program: Program, input: Any) -> Any:
    """Return the input with each value that is under a Pydantic field's alias under its name.

    A value that is also given under the field's own name stays as it is.
    """
    if not isinstance(input, Mapping):
        return input
    named, used = dict(input), set()
    for name, path in program.schemas.input.aliases:
        # One field's alias may be another's name. The state's own keys mean what they say.
        if name not in named and not (len(path) == 1 and path[0] in program.keys):
            with suppress(LookupError, TypeError):
                named[name] = reduce(getitem, path, input)
                used.add(path[0])
    return {key: value for key, value in named.items() if key not in used or key in program.keys}


def _warn_of_mistyped_keys(
    given: Collection[str], keys: Container[str], known: Iterable[str]
) -> None:
    """Extra keys in an input are common and harmless, unless one looks like a key left out."""
    for key in given:
        if key in keys:
            continue
        from difflib import get_close_matches

        absent = {name.casefold(): name for name in known if name not in given}
        for match in get_close_matches(str(key).strip().casefold(), absent, n=1, cutoff=0.85):
            warn(
                f"The input has the key {key!r}, which the state lacks, so it is dropped. "
                f"Did you mean {absent[match]!r}?"
            )


def _messages(program: Program, key: str, value: Any) -> Any:
    return interpret(program, START, {key: own(value)}, (key,))[0][0][1]
