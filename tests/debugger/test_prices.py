"""The cost of a model's call, against what genai-prices itself works out."""

import subprocess
import sys

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers
from langchain_core.messages import AIMessage

import lgkit
from lgkit.debugger._prices import cost_of
from lgkit.debugger._span import Span
from tests.models.openai_server import OpenAIServer


def span(provider, name, read=1000, written=100, told=None, **details):
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    usage["input_token_details"] = details
    reply = AIMessage("", usage_metadata=usage, response_metadata=told or {})
    return Span("model", name, [], result=reply, details={"provider": provider})


def listed(provider, name, read=1000, written=100, context=None, **counts):
    usage = Usage(input_tokens=read, output_tokens=written, **counts)
    price = calc_price(usage, name, provider_id=provider, price_context=context)
    return pytest.approx(float(price.total_price))


@pytest.mark.parametrize("read", [1000, 200_000, 200_001, 900_000])
def test_every_model_of_the_table_costs_what_the_library_says(read):
    priced = 0
    for provider in providers:
        for model in provider.models:
            cost = cost_of(span(provider.id, model.id, read, cache_read=300, cache_creation=200))
            if cost is not None:
                counts = {"cache_read_tokens": 300, "cache_write_tokens": 200}
                assert cost == listed(provider.id, model.id, read, **counts), model.id
                priced += 1
    assert priced > 500


@pytest.mark.parametrize(
    "provider, name",
    [
        ("openai", "gpt-4o-mini"),
        ("azure", "gpt-4o"),
        ("anthropic", "claude-sonnet-4-5"),
        ("google_genai", "models/gemini-2.5-flash"),
        ("amazon_bedrock", "us.amazon.nova-pro-v1:0"),
    ],
)
def test_langchains_providers_are_known_and_cached_tokens_are_cheaper(provider, name):
    assert 0 < cost_of(span(provider, name, cache_read=900)) < cost_of(span(provider, name))


def test_a_cache_that_lasts_an_hour_and_a_service_tier_have_their_own_rates():
    hour = span("anthropic", "claude-sonnet-4-5", cache_creation=0, ephemeral_1h_input_tokens=500)
    counts = {"cache_write_tokens": 500, "cache_write_1h_tokens": 500}
    assert cost_of(hour) == listed("anthropic", "claude-sonnet-4-5", **counts)
    flex = span("openai", "gpt-5", told={"service_tier": "flex"}, flex_cache_read=200)
    tier = {"service_tier": "flex"}
    assert cost_of(flex) == listed("openai", "gpt-5", context=tier, cache_read_tokens=200)


def test_the_reply_names_the_model_behind_a_deployment():
    deployed = span("azure", "our-deployment", told={"model_name": "gpt-4o"})
    assert cost_of(deployed) == listed("azure", "gpt-4o")


def test_what_is_unknown_is_missing():
    silent = Span("model", "gpt-4o", [], result=AIMessage(""), details={"provider": "openai"})
    unknown = [span("openai", "smol"), span("ollama", "gpt-4o"), span("openai", "gpt-4o", 0, 0)]
    assert {cost_of(each) for each in (silent, *unknown, Span("tool", "gpt-4o", {}))} == {None}


def test_the_trace_prices_a_call_once(rt):
    with OpenAIServer("Hello") as server:
        model = server.model(model="gpt-4o-mini")
        graph = rt.StateGraph(rt.MessagesState).add_edge("__start__", "chat")
        graph.add_node("chat", lambda state: {"messages": [model.invoke(state["messages"])]})
        dbg = lgkit.debug(graph, {"messages": ["Hi"]}, reuse_calls=True)
        dbg.run()
        assert list(dbg.trace()["cost"]) == [listed("openai", "gpt-4o-mini", 7, 3)]
        dbg.fork(0)
        dbg.run()
        assert list(dbg.trace()["cost"]) == [0]


def test_the_table_is_loaded_only_when_needed():
    code = "import sys, lgkit.debugger; assert 'genai_prices' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
