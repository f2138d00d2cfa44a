"""The fields of a dataclass or Pydantic state: those that allow None, and those with an alias."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, Optional

import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

import lgkit
from tests.compat.runtimes import START, THREAD

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_a_dataclass_field_that_allows_none_is_not_required(lg):
    @dataclass
    class State:
        note: str | None
        name: str
        older: Optional[int]  # noqa: UP045
        total: Annotated[int | None, operator.add]
        tags: list[str] = field(default_factory=list)

    graph = lg.graph("a", State)
    for schema in (graph.get_input_jsonschema(), graph.get_output_jsonschema()):
        assert schema["required"] == ["name"]
        assert list(schema["properties"]) == ["note", "name", "older", "total", "tags"]
        assert schema["properties"]["note"]["default"] is None


def test_such_a_field_is_none_if_the_input_lacks_it(kit):
    @dataclass
    class State:
        note: str | None
        name: str

    graph = kit.graph("a", State, a=lambda state: {"name": f"{state.name} {state.note}"})
    assert graph.invoke({"name": "x"}) == {"name": "x None"}
    assert graph.invoke({"name": "x", "note": "y"})["name"] == "x y"


class Order(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    user_name: str = "nobody"
    size: int = Field(0, validation_alias=AliasChoices("n", "count"))
    city: str = Field("nowhere", validation_alias=AliasPath("address", 0))
    said: str = ""


def speak(state):
    return {"said": f"{state.user_name} {state.size} {state.city}"}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"userName": "Li", "count": 2, "address": ["Oslo"]}, "Li 2 Oslo"),
        ({"user_name": "Li", "n": 1, "address": []}, "Li 1 nowhere"),
        ({"size": 3}, "nobody 3 nowhere"),
    ],
)
def test_input_under_an_alias_reaches_the_node(kit, given, said):
    graph = kit.saved("a", Order, a=speak)
    assert graph.invoke(given, THREAD)["said"] == said
    other = {"configurable": {"thread_id": "other"}}
    graph.update_state(other, given, as_node="__input__")
    assert graph.invoke(None, other)["said"] == said


def test_an_alias_of_the_input_schema_reaches_routers_and_the_debugger(kit):
    class Given(BaseModel):
        x: int = Field(alias="amount")

    builder = kit.StateGraph(kit.builder("a").state_schema, input_schema=Given)
    builder.add_node("a", lambda state: {"log": [state["x"]]})
    builder.add_conditional_edges(START, lambda state: "a" if state["x"] == 2 else None)
    dbg = lgkit.debug(builder.compile(), {"amount": 2})
    dbg.run()
    assert dbg.state == {"x": 2, "log": [2]}
    assert dbg.findings().empty
