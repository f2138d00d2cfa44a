"""Turn the texts of a batch into vectors, for semantic search."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict

from lgkit._text import suggest
from lgkit.store._ops import Op, PutOp, SearchOp
from lgkit.store._paths import get_text_at_path

Vector: TypeAlias = Sequence[float]


class IndexConfig(TypedDict, total=False):
    """How a store turns text into vectors, so that `search(query=...)` can rank by meaning.

    Attributes:
        dims: The length of a vector.
        embed: LangChain `Embeddings`, a function from a list of texts to a list of vectors, or a
            name such as "openai:text-embedding-3-small".
        fields: The paths of the fields to embed, as `get_text_at_path` reads them. By default the
            whole value is embedded, as JSON.
    """

    dims: int
    embed: Any
    fields: list[str] | None


def ensure_embeddings(embed: Any) -> Any:
    """Return an object with the methods of LangChain's `Embeddings`.

    Args:
        embed: Such an object; a function, sync or async, from a list of texts to a list of vectors;
            or a "provider:model" name, which needs the `langchain` package.
    """
    if isinstance(embed, str):
        from importlib import import_module

        try:
            embeddings = import_module("langchain.embeddings")
        except ImportError:
            raise ValueError(
                f"Loading the embedding model {embed!r} by name needs `pip install langchain`. "
                "Or pass an Embeddings object, or a function from texts to vectors."
            ) from None
        return embeddings.init_embeddings(embed)
    if hasattr(embed, "embed_documents"):
        return embed
    if not callable(embed):
        raise ValueError(
            f"index['embed'] must be an Embeddings object, a function from texts to vectors or a "
            f"'provider:model' name, not {type(embed).__name__}."
        )
    return _FunctionEmbeddings(embed)


class _FunctionEmbeddings:
    def __init__(self, function: Callable[[list[str]], Any]) -> None:
        from inspect import iscoroutinefunction

        self._function = function
        self._is_async = any(map(iscoroutinefunction, (function, type(function).__call__)))

    def embed_documents(self, texts: list[str]) -> Any:
        if self._is_async:
            raise ValueError("The store's `embed` function is async. Use aput and asearch.")
        return self._function(texts)

    async def aembed_documents(self, texts: list[str]) -> Any:
        from asyncio import to_thread

        return await (self._function(texts) if self._is_async else to_thread(self._function, texts))

    def embed_query(self, text: str) -> Any:
        return self.embed_documents([text])[0]

    async def aembed_query(self, text: str) -> Any:
        return (await self.aembed_documents([text]))[0]


class Index:
    """Gives each operation its vectors: a put's fields, a search's query, else none.

    With `unit`, each is scaled to length 1, so that a dot product is the cosine.
    """

    def __init__(self, config: IndexConfig | None, unit: bool = True) -> None:
        known = IndexConfig.__annotations__
        for key in (config or {}).keys() - known.keys():
            message = f"The store's index has no setting {key!r}. {suggest(key, known)}"
            warnings.warn(message, stacklevel=3)
        self.embeddings = ensure_embeddings(config.get("embed")) if config else None
        self._fields = (config or {}).get("fields") or ["$"]
        self._dims = (config or {}).get("dims")
        self._unit = unit

    def embed(self, ops: Sequence[Op]) -> list[list[Vector]]:
        texts, documents, queries = self._plan(ops)
        model: Any = self.embeddings
        vectors = model.embed_documents(documents) if documents else []
        asked = {query: model.embed_query(query) for query in queries}
        return self._assign(ops, texts, documents, vectors, asked)

    async def aembed(self, ops: Sequence[Op]) -> list[list[Vector]]:
        texts, documents, queries = self._plan(ops)
        model: Any = self.embeddings
        vectors = await model.aembed_documents(documents) if documents else []
        asked = {query: await model.aembed_query(query) for query in queries}
        return self._assign(ops, texts, documents, vectors, asked)

    def _plan(self, ops: Sequence[Op]) -> tuple[list[list[str]], list[str], list[str]]:
        texts = [self._texts(op) for op in ops]
        wanted: dict[type, dict[str, None]] = {PutOp: {}, SearchOp: {}}
        for op, own in zip(ops, texts, strict=True):
            if own:
                wanted[PutOp if isinstance(op, PutOp) else SearchOp].update(dict.fromkeys(own))
        return texts, list(wanted[PutOp]), list(wanted[SearchOp])

    def _texts(self, op: Op) -> list[str]:
        if self.embeddings is None:
            return []
        if isinstance(op, SearchOp):
            return [op.query] if op.query else []
        if not isinstance(op, PutOp) or op.value is None or op.index is False:
            return []
        fields = self._fields if op.index is None else op.index
        paths = [fields] if isinstance(fields, str) else fields
        return [text for path in paths for text in get_text_at_path(dict(op.value), path)]

    def _assign(
        self,
        ops: Sequence[Op],
        texts: list[list[str]],
        documents: list[str],
        vectors: Sequence[Vector],
        asked: dict[str, Vector],
    ) -> list[list[Vector]]:
        if len(vectors) != len(documents):
            raise ValueError(
                f"The store's `embed` returned {len(vectors)} vectors for {len(documents)} texts. "
                "It must take a list of texts and return one vector for each."
            )
        stored = dict(zip(documents, vectors, strict=True))
        return [
            [self._pack((asked if isinstance(op, SearchOp) else stored)[text]) for text in own]
            for op, own in zip(ops, texts, strict=True)
        ]

    def _pack(self, vector: Vector) -> Vector:
        from array import array

        if self._dims not in (None, len(vector)):
            warnings.warn(
                f"The store's index has dims={self._dims}, but `embed` returns vectors of length "
                f"{len(vector)}. Set dims to that.",
                stacklevel=1,
            )
        length = (math.hypot(*vector) or 1.0) if self._unit else 1.0
        return array("d", [float(x) / length for x in vector])
