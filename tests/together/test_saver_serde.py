"""`serde=` runs with the default serializer of either runtime, and refuses any other."""

import pandas as pd
import pytest

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.serde.jsonplus import JsonPlusSerializer
from tests.compat.runtimes import THREAD
from tests.storage.conftest import *  # noqa: F403
from tests.storage.places import SAVERS
from tests.together.savers import LANGGRAPH, LGKIT, Box

theirs = pytest.importorskip("langgraph.checkpoint.serde.jsonplus")
encrypted = pytest.importorskip("langgraph.checkpoint.serde.encrypted")

either = pytest.mark.parametrize("api", [LANGGRAPH, LGKIT], ids=["langgraph", "lgkit"])


def saver_with(serde, place):
    if place.kind == "memory":
        return InMemorySaver(serde=serde)
    return SAVERS[place.kind].from_conn_string(place.url, serde=serde)


@either
@pytest.mark.parametrize("serializer", [JsonPlusSerializer, theirs.JsonPlusSerializer])
def test_the_recipe_for_a_dataframe_runs(place, api, serializer):
    frame, serde = pd.DataFrame({"数": [1, 2]}), serializer(pickle_fallback=True)
    with saver_with(serde, place) as saver:
        graph = api.builder("a", Box, a=lambda state: {"value": frame}).compile(saver)
        graph.invoke({"value": None}, THREAD)
        assert graph.get_state(THREAD).values["value"].equals(frame)
        assert saver.serde is serde


class Opaque:
    pass


@either
def test_nothing_is_pickled_to_disk(sqlite, api):
    with saver_with(JsonPlusSerializer(pickle_fallback=True), sqlite) as saver:
        graph = api.builder("a", Box, a=lambda state: {"value": Opaque()}).compile(saver)
        with pytest.raises(Exception, match=r"'value'.*Opaque"):
            graph.invoke({"value": None}, THREAD)
    assert not any(b"Opaque" in row and b"\x80\x04" in row for row in sqlite.rows().values())


class Redacting(theirs.JsonPlusSerializer):
    def dumps_typed(self, obj):
        return super().dumps_typed("redacted")


@pytest.mark.parametrize(
    "serde",
    [
        encrypted.EncryptedSerializer(cipher=None),
        Redacting(),
        theirs.JsonPlusSerializer(__unpack_ext_hook__=lambda code, data: None),
        JsonPlusSerializer,
    ],
    ids=["encrypting", "a subclass", "with a hook", "the class"],
)
def test_a_serializer_that_would_be_ignored_is_refused(place, serde):
    with pytest.raises(TypeError, match="neither call it nor encrypt"):
        saver_with(serde, place)
    with pytest.raises(TypeError, match="neither call it nor encrypt"):
        place.saver().serde = serde


def test_the_serializer_reads_its_own_bytes_alone():
    serde = JsonPlusSerializer()
    assert serde.loads_typed(serde.dumps_typed({"a": (1, "二")})) == {"a": (1, "二")}
    with pytest.raises(ValueError, match="'msgpack', which lgkit does not read"):
        serde.loads_typed(theirs.JsonPlusSerializer().dumps_typed([1]))
