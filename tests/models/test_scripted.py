import asyncio
import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from lgkit.models import ScriptedChatModel, call


@tool
def check_stock(product: str) -> int:
    """Count the stock."""
    return len(product)


@tool
def price(product: str) -> int:
    """Give the price."""
    return 9


class Ticket(BaseModel):
    kind: str
    amount: float = 0


STOCK = {
    ("Is {product} in stock?", "{product}有货吗"): [
        call(check_stock, product="{product}"),
        "{product}: {result} left.",
    ],
    "all about {product}": [
        "One moment." + call(check_stock, product="{product}") + call(price, product="{product}"),
        "Found {results}.",
    ],
    ...: "Ask me about stock.",
}


def stock_model(**options):
    return ScriptedChatModel(STOCK).bind_tools([check_stock, price], **options)


def converse(model, *messages):
    messages = list(messages)
    while True:
        messages.append(reply := model.invoke(messages))
        if not reply.tool_calls:
            return messages
        messages += [
            {"check_stock": check_stock, "price": price}[c["name"]].invoke(c)
            for c in reply.tool_calls
        ]


def say(script, *messages):
    return ScriptedChatModel(script).invoke(list(messages)).content


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Is green tea in stock?", "green tea: 9 left."),
        ("Hello!  is  'Tea'  IN STOCK", "Tea: 3 left."),
        ("Is it late? Is USB 3.0 in stock?", "USB 3.0: 7 left."),
        ("你好，绿茶有货吗？", "绿茶: 2 left."),
        ("你好, iPhone 有货吗?", "iPhone: 6 left."),
        ("This tea in stock?", "Ask me about stock."),
    ],
)
def test_a_phrase_fills_the_call_and_the_answer(question, answer):
    assert converse(stock_model(), question)[-1].content == answer


def test_the_reply_depends_on_the_conversation_alone():
    model = stock_model()
    question, asked, result, _ = converse(model, "Is tea in stock?")
    assert model.invoke([question]).tool_calls == asked.tool_calls
    assert stock_model().invoke([question]).tool_calls == asked.tool_calls
    edited = ToolMessage("0", tool_call_id=result.tool_call_id)
    assert model.invoke([question, asked, edited]).content == "tea: 0 left."


def test_the_same_question_in_a_later_turn_gets_new_ids():
    first = converse(stock_model(), "Is tea in stock?")
    second = converse(stock_model(), *first, "Is tea in stock?")[len(first) :]
    assert second[-1].content == "tea: 3 left."
    assert second[1].tool_calls[0]["id"] != first[1].tool_calls[0]["id"]
    assert second[1].id != first[1].id


def test_several_calls_at_once_or_one_at_a_time():
    together = converse(stock_model(), "all about tea")
    assert together[1].content == "One moment."
    assert len({c["id"] for c in together[1].tool_calls}) == 2
    apart = converse(stock_model(parallel_tool_calls=False), "all about tea")
    assert [len(m.tool_calls) for m in apart if isinstance(m, AIMessage)] == [1, 1, 0]
    assert together[-1].content == apart[-1].content == "Found 3; 9."


def test_tool_choice_none_skips_the_calls():
    assert stock_model(tool_choice="none").invoke("all about tea").tool_calls == []


def test_a_script_that_ends_on_a_call_reports_the_results():
    model = ScriptedChatModel(call(price, product="tea")).bind_tools([price])
    assert converse(model, "?")[-1].content == "9"


def test_other_agents_messages_are_not_counted_as_steps():
    other = AIMessage("", tool_calls=[{"name": "transfer", "args": {}, "id": "1"}])
    history = ["Is tea in stock?", other, ToolMessage("done", tool_call_id="1"), AIMessage("Hi")]
    assert converse(stock_model(), *history)[-1].content == "tea: 3 left."


def test_a_list_of_texts_advances_and_its_last_repeats():
    script = ["first", "second"]
    replies = [say(script, "go", *[AIMessage("x")] * n) for n in range(3)]
    assert replies == ["first", "second", "second"]


def test_blanks_are_remembered_only_while_the_history_is_kept():
    script = {"I am {name}": "Hello!", "my name": "You are {name}.", ...: "I don't know."}
    assert say(script, "I am Ada.", AIMessage("Hello!"), "What is my name?") == "You are Ada."
    assert say(script, ("system", "I am 小明"), "What is my name?") == "You are 小明."
    assert say(script, "I am Ada", "No, I am Bo", "my name?") == "You are Bo."
    assert say(script, "What is my name?") == "I don't know."


@pytest.mark.parametrize(
    ("question", "amount"),
    [("refund 1,200.50 now", 1200.5), ("Refund 80", 80), ("请退款８００元", 800)],
)
def test_structured_output_with_a_number(question, amount):
    phrases = ("refund {amount:number}", "退款{amount:number}元")
    model = ScriptedChatModel({phrases: {"kind": "refund", "amount": "{amount}"}})
    assert model.with_structured_output(Ticket).invoke(question) == Ticket(
        kind="refund", amount=amount
    )
    as_dict = model.with_structured_output(Ticket.model_json_schema()).invoke(question)
    assert as_dict == {"kind": "refund", "amount": amount}


def test_one_rule_can_hold_both_text_and_data():
    model = ScriptedChatModel({"late": ["Sorry.", Ticket(kind="delivery")]})
    assert model.invoke("It is late").content == "Sorry."
    assert model.with_structured_output(Ticket).invoke("It is late").kind == "delivery"
    with pytest.raises(ValueError, match=r"asked for a Ticket.*'hello'"):
        model.with_structured_output(Ticket).invoke("hello")


def test_functions_and_patterns():
    script = {
        ...: "other",
        lambda chat: "pirate" in chat.system: lambda chat: "Arr {" + chat.question + "}",
        re.compile(r"#(?P<order>\d+)"): lambda chat: chat.blanks["order"],
        "pass": lambda chat: None,
    }
    assert say(script, ("system", "Be a pirate"), "hi") == "Arr {hi}"
    assert say(script, "Where is #12?") == "12"
    assert say(script, "pass") == "other"


def test_a_function_can_make_any_number_of_calls():
    model = ScriptedChatModel(lambda chat: sum(call(price, product=p) for p in chat.question))
    calls = model.bind_tools([price]).invoke("茶米").tool_calls
    assert [c["args"] for c in calls] == [{"product": "茶"}, {"product": "米"}]


def test_braces_in_the_users_text_and_in_json_stay_text():
    assert say('{"echo": "{question}"}', "{result}") == '{"echo": "{result}"}'


def test_it_says_that_it_is_scripted():
    model = ScriptedChatModel({"hi": "Hello."})
    reply = model.invoke("this")
    assert "scripted model" in reply.content
    assert "'this'" in reply.content
    assert "scripted" in repr(model)
    assert reply.response_metadata["model_name"] == "scripted"


@pytest.mark.parametrize("question", ["all about tea", "hello"])
def test_every_way_of_calling_gives_the_same_reply(question):
    model = stock_model()

    async def call_async():
        return await model.ainvoke(question), [chunk async for chunk in model.astream(question)]

    whole, streamed = model.invoke(question), list(model.stream(question))
    awaited, async_streamed = asyncio.run(call_async())
    assert len(streamed) > 3
    for reply in (
        awaited,
        sum(streamed[1:], streamed[0]),
        sum(async_streamed[1:], async_streamed[0]),
    ):
        assert reply.content == whole.content
        assert reply.tool_calls == whole.tool_calls
        assert reply.usage_metadata == whole.usage_metadata


def test_tokens_are_words_or_chinese_characters():
    model = ScriptedChatModel("We have 绿茶.")
    assert [c.content for c in model.stream("x")] == ["We", " have", " 绿", "茶", ".", ""]
    usage = model.invoke([HumanMessage("one two"), HumanMessage("三")]).usage_metadata
    assert usage == {"input_tokens": 3, "output_tokens": 5, "total_tokens": 8}


def test_stop_words_cut_the_reply():
    assert ScriptedChatModel("one; two").invoke("x", stop=[";"]).content == "one"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({"buy {product}": "{prodcut}"}, "Did you mean 'product'"),
        ({"{a} and {a}": "x"}, "repeats a blank"),
        ({"{a:int}": "x"}, "{a:number}"),
        ({" ": "x"}, "is empty"),
        ({3: "x"}, "cannot have the key 3"),
        ({"a": 3}, "cannot reply with 3"),
    ],
)
def test_a_bad_script_is_refused_when_it_is_written(script, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        ScriptedChatModel(script)


def test_calling_a_tool_that_was_never_bound_is_an_error():
    with pytest.raises(ValueError, match=r"'check_stock'.*bind_tools"):
        ScriptedChatModel(STOCK).invoke("Is tea in stock?")


def test_accents_match_however_they_are_composed():
    assert say({"caf\u00e9": "Oui"}, "Un CAFE\u0301") == "Oui"


def test_a_blank_in_the_middle_of_a_phrase_has_a_longest_length():
    script = {"is {x} here": "yes", ...: "no"}
    assert [say(script, f"is {'a' * n} here") for n in (200, 201)] == ["yes", "no"]


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("compare {a} and {b}", "Compare green tea and rice, please", "green tea|rice"),
        ("buy {a} {b:number}", "buy green tea 12", "green tea|12"),
        ("{b:number} boxes of {a}", "I want 12 boxes of tea.", "tea|12"),
        ("比较{a}和{b}", "请比较绿茶和红茶。", "绿茶|红茶"),
    ],
)
def test_several_blanks(phrase, text, expected):
    assert say({phrase: "{a}|{b}"}, text) == expected
