"""Read the examples, from a list or a DataFrame, and refuse those that a graph cannot take."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import isnan
from typing import Any, NamedTuple, get_origin, get_type_hints

from lgkit._introspect import fields, is_a
from lgkit._text import listed, preview, suggest
from lgkit.debugger._backends.context_fields import declared_names
from lgkit.debugger._shape import Shape


class Example(NamedTuple):
    """One case to try.

    Attributes:
        name: What the report calls it.
        inputs: What `invoke` would be given.
        outputs: What is expected, or None.
        context: Fields of the context to change, a whole context, or None.
        answers: For its questions, in order.
    """

    name: Any
    inputs: Any
    outputs: Any = None
    context: Any = None
    answers: Sequence[Any] = ()


def read_examples(
    given: Any, outputs: Any, shapes: Mapping[str, Shape], *, compared: bool
) -> list[Example]:
    """Return the examples. If they are `compared` with the state, it must have their outputs."""
    is_frame = is_a(given, "pandas", "DataFrame")
    if is_frame:
        examples = list(_from_frame(given, _names_in(outputs), shapes))
    elif isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise TypeError(
            f"The examples are a DataFrame, or a list such as [{{'inputs': {{...}}}}], not "
            f"{preview(given, 60)}."
        )
    elif outputs is not None:
        raise TypeError(
            "outputs= names the columns of a DataFrame. In a list, give each example its 'outputs'."
        )
    else:
        examples = [_from_dict(position, each) for position, each in enumerate(given)]
        for example in examples:
            _check_keys(example, shapes, compared)
    if not examples:
        raise ValueError("There are no examples. Give at least one.")
    counts = Counter(str(example.name) for example in examples)
    if repeated := [name for name, count in counts.items() if count > 1]:
        remedy = "Call reset_index(drop=True)." if is_frame else "Give each a name of its own."
        raise ValueError(f"Several examples are named {listed(repeated)}. {remedy}")
    return examples


def check_contexts(examples: Iterable[Example], shared: Any, graphs: Iterable[Any]) -> None:
    """Refuse a field that no graph's context has, since it would be set and never read."""
    declared = [declared_names(getattr(graph, "context_schema", None)) for graph in graphs]
    known = dict.fromkeys(
        [*(name for names in declared for name in names), *(fields(shared) or ())]
    )
    for example in examples if all(declared) else ():
        for name in example.context if isinstance(example.context, dict) else ():
            if name not in known:
                raise ValueError(
                    f"Example {example.name!r} sets {name!r}, which the context lacks. "
                    f"{suggest(name, known)}"
                )


def _from_dict(position: int, given: Any) -> Example:
    if not isinstance(given, Mapping):
        raise TypeError(
            f"Example {position} is {preview(given, 60)}. Write it as {{'inputs': {{...}}}}."
        )
    # Where a DataFrame's `to_dict` finds an empty cell, it gives NaN.
    given = {key: v for key, v in given.items() if not (isinstance(v, float) and isnan(v))}
    name = position if given.get("name") is None else given["name"]
    if not isinstance(name, str) and not hasattr(name, "__index__"):
        raise TypeError(f"The name of example {position} is text, not {preview(name, 60)}.")
    remedy = "Put what invoke would be given under 'inputs'."
    for key in (key for key in given if key not in Example._fields):
        raise ValueError(
            f"Example {name!r} has the unknown key {key!r}. {suggest(key, Example._fields)}"
            + ("" if "inputs" in given else f" {remedy}")
        )
    if given.get("inputs") is None:
        raise ValueError(f"Example {name!r} has no 'inputs'. {remedy}")
    answers = () if given.get("answers") is None else given["answers"]
    if not isinstance(answers, list | tuple):
        raise TypeError(
            f"The 'answers' of example {name!r} are a list, with one for each question. "
            f"Write [{preview(answers, 60)}]."
        )
    return Example(**{**given, "name": name, "answers": answers})


def _check_keys(example: Example, shapes: Mapping[str, Shape], compared: bool) -> None:
    owner = f"Example {example.name!r} has the"
    if isinstance(example.inputs, Mapping):
        _require(example.inputs, f"{owner} input", shapes, as_inputs=True)
    if compared and isinstance(example.outputs, Mapping):
        _require(example.outputs, f"{owner} output", shapes)
    elif compared and example.outputs is not None and any(s.keys for s in shapes.values()):
        raise TypeError(
            f"The 'outputs' of example {example.name!r} are a dict of state keys, not "
            f"{preview(example.outputs, 60)}. To compare in another way, give checks=."
        )


def _require(
    keys: Iterable[Any],
    start: str,
    shapes: Mapping[str, Shape],
    *,
    as_inputs: bool = False,
    remedy: str = "",
) -> None:
    """Raise unless every graph has these keys. `start` begins the error, and `remedy` ends it."""
    for graph, shape in shapes.items():
        if (state := shape.keys) is None:
            continue
        known = [*shape.input_keys, *shape.input_aliases] if as_inputs else state
        for key in (key for key in keys if key not in known):
            part = "input_schema" if key in state else "state"
            where = f"the {part}" + (f" of graph {graph!r}" if len(shapes) > 1 else "")
            raise ValueError(f"{start} {key!r}, which {where} lacks. {suggest(key, known)}{remedy}")


def _names_in(outputs: Any) -> list[Any]:
    if isinstance(outputs, str):
        return [outputs]
    if isinstance(outputs, Mapping) or not isinstance(outputs, Iterable | None):
        raise TypeError(f"outputs= is a list of column names, not {preview(outputs, 60)}.")
    return [] if outputs is None else list(outputs)


def _from_frame(frame: Any, outputs: list[Any], shapes: Mapping[str, Shape]) -> Iterator[Example]:
    columns = list(frame.columns)
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise ValueError(f"The DataFrame has several columns named {listed(repeated)}. Keep one.")
    for name in (name for name in outputs if name not in columns):
        raise ValueError(f"outputs= names {name!r}, which is no column. {suggest(name, columns)}")
    inputs = [name for name in columns if name not in outputs]
    if not inputs and len(frame):
        raise ValueError("The examples have no inputs. Add a column that outputs= does not name.")
    remedy = " A column is an input unless outputs= names it, and the index names the examples."
    if "inputs" in columns:
        remedy = " If each row is a whole example, give frame.to_dict('records')."
    as_a_list = " For a value that only a check reads, give a list of examples with 'outputs'."
    _require(outputs, "outputs= names the column", shapes, remedy=as_a_list)
    _require(inputs, "The DataFrame has the column", shapes, as_inputs=True, remedy=remedy)
    declared: dict[str, Any] = {}
    for shape in shapes.values():
        with suppress(Exception):  # A class in a notebook may name what cannot be found from here.
            declared |= get_type_hints(shape.schema)
    cells = {name: _cells(frame[name], declared.get(name)) for name in columns}
    for row, name in enumerate(frame.index.tolist()):
        given, expected = (
            {key: cells[key][row] for key in keys if row in cells[key]}
            for keys in (inputs, outputs)
        )
        yield Example(name, given, expected or None)


def _cells(column: Any, declared: Any) -> dict[int, Any]:
    """Return the cells that are not empty by row, as they were before pandas had them.

    It turns whole numbers into floats in a column with a gap, and reads Parquet's lists as arrays.
    """
    gaps = column.isna().tolist()
    cells = {row: value for row, value in enumerate(column.tolist()) if not gaps[row]}
    is_whole = column.dtype.kind == "f" and all(value.is_integer() for value in cells.values())
    if is_whole and any(gaps) and declared is not float:
        return {row: int(value) for row, value in cells.items()}
    if (get_origin(declared) or declared) in (list, Sequence):
        return {row: v.tolist() if is_a(v, "numpy", "ndarray") else v for row, v in cells.items()}
    return cells
