"""Which kind a type or a tag belongs to, and why other types have none."""

from functools import lru_cache

from lgkit.checkpoint._codec import _arrow, _instances, _numpy, _pandas, _standard
from lgkit.checkpoint._codec._errors import Refusal
from lgkit.checkpoint._codec._kind import Kind

BY_TAG: dict[int, Kind] = {
    kind.tag: kind
    for module in (_standard, _instances, _numpy, _pandas, _arrow)
    for kind in module.KINDS
}
_BY_NAME = {name: kind for kind in BY_TAG.values() for name in kind.types.split()}

_SECRETS = {"pydantic._SecretBase", "pydantic.SecretField"}
_CLIENTS = {
    "langchain_core.Runnable",
    "langchain_core.Embeddings",
    "langchain_core.VectorStore",
    "openai.BaseClient",
    "anthropic.BaseClient",
}
_USE_CONTEXT = "Keep it out of the state: create it outside the graph, or pass it in `context=`."


def _name(cls: type) -> str:
    return f"{str(cls.__module__).partition('.')[0]}.{cls.__name__}"


@lru_cache(maxsize=1024)
def kind_of(cls: type) -> Kind | None:
    """Return the kind of a type's instances. Writing and reading both go by this."""
    if kind := _BY_NAME.get(_name(cls)):
        return kind
    if any(_name(base) in _SECRETS or _name(base) in _CLIENTS for base in cls.__mro__):
        return None
    return _instances.kind_of_class(cls)


def refusal_of(value: object) -> Refusal:
    """Explain why a value has no kind."""
    bases = type(value).__mro__
    names = set(map(_name, bases))
    if names & _SECRETS:
        return Refusal("it is a secret, and stored history is not encrypted", _USE_CONTEXT)
    if names & _CLIENTS:
        return Refusal("a model, tool or client may hold an API key", _USE_CONTEXT)
    if "datetime.tzinfo" in names:
        return Refusal(
            "this class of time zone is not supported",
            "Convert with `astimezone` to a `zoneinfo.ZoneInfo` or a `datetime.timezone`.",
        )
    if "builtins.BaseException" in names:
        return Refusal("exceptions are not stored", "Store `repr(error)`.")
    if hasattr(type(value), "__next__"):
        return Refusal("reading an iterator would use it up", "Store `list(...)` of it.")
    if callable(value):
        return Refusal("history holds data, never code", "Store a name to look it up by.")
    if hasattr(type(value), "__del__"):
        return Refusal("its `__del__` would run for every copy that is read", _USE_CONTEXT)
    for base in bases[1:]:
        if _name(base) in _BY_NAME or base in (float, bytes):
            return Refusal(
                f"it is a subclass of {base.__name__}, and would not come back as itself",
                f"Convert it to a plain {base.__name__}.",
            )
    return Refusal(
        "it is not one of the kinds of value that can be read back safely",
        "Convert it to a dict, a dataclass or a Pydantic model, or pass it in `context=`.",
    )
