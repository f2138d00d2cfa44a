"""Tell from a tool's code which fields of the context and the config it may read."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from lgkit._introspect import codes_in, is_users
from lgkit.debugger._marks import reachable

_WAYS_IN = frozenset({"config", "context", "get_config", "get_runtime", "runtime"})


def what_it_sees(tool: Any, fields: Mapping[str, str]) -> dict[str, Any]:
    """Return details for the span of a call, given a hash for each field such as `context.user`.

    If the tool can get at them, they are the `given`. It `reads` those that its code names.
    """
    words: set[Any] = set()
    for part in reachable([tool, getattr(type(tool), "_run", None)]) if fields else ():
        if isinstance(part, FunctionType) and is_users(part):
            for code in codes_in(part.__code__):
                texts = (each for each in code.co_consts if isinstance(each, str))
                words.update(code.co_names, code.co_varnames, texts)
    if words.isdisjoint(_WAYS_IN):
        return {}
    return {"given": dict(fields), "reads": [f for f in fields if f.partition(".")[2] in words]}
