import enum
import json
import math
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lgkit.widgets._literals import LONGEST, read, written


class Mood(enum.Enum):
    CALM = "平静"
    CROSS = 2


@pytest.mark.parametrize(
    ("text", "like", "value"),
    [
        ("99", 1, 99),
        ("  99\u3000\r\n", 1, 99),
        ("\ufeff９９．５", 1, 99.5),
        ("－3", 1, -3),
        ("1_000", 1, 1000),
        ('{"a": [true, null]}', {}, {"a": [True, None]}),
        ("{'a': (True, None), 'b': false,}", {}, {"a": (True, None), "b": False}),
        ("{\r\n  'a': 1\r\n}", {}, {"a": 1}),
        ("｛“城市”：“北京，海淀”，‘人数’：３｝", {}, {"城市": "北京，海淀", "人数": 3}),
        ("【1、2】", [], [1, 2]),
        ("[1, 2]", (0,), (1, 2)),
        ("{1, 2}", set(), {1, 2}),
        ("set()", {1}, set()),
        ("TRUE", False, True),
        ("no", True, False),
        ("是", False, True),
        ("'open'", "x", "open"),
        ("“你好，世界！”", "x", "你好，世界！"),
        ('“say "hi"”', "x", 'say "hi"'),
        ('"a\nb"', "x", "a\nb"),
        ('"\\ud83d\\ude00 \\/"', "x", "😀 /"),
        ('""', "x", ""),
        ("None", "x", None),
        (" refund it ", "x", "refund it"),
        ("请退款，谢谢！", "x", "请退款，谢谢！"),
        ("it's fine", "x", "it's fine"),
        ("[urgent] call me", "x", "[urgent] call me"),
        ("(sorry", "x", "(sorry"),
        ('"Dune" is good', "x", '"Dune" is good'),
        ("C:\\data", "x", "C:\\data"),
        ("12346", "12345", "12346"),
        ("007", "x", "007"),
        ("nan", "x", "nan"),
        ("1,000", "x", "1,000"),
        ("2024-01-02", "x", "2024-01-02"),
        *((text, "x", text) for text in ("true", "False", "none", "null", "[1, 2]", '{"a": 1}')),
        *((text, "x", text) for text in ("{name}", "{name", '"open', '"a", "b"')),
        *(("{name}, it has shipped", like, "{name}, it has shipped") for like in ("", None)),
        ("yes", None, "yes"),
        ("同意", None, "同意"),
        ("42", None, 42),
        ("1 # first", None, "1 # first"),
        ("__import__('os').getpid()", None, "__import__('os').getpid()"),
        ("9.90", Decimal(1), Decimal("9.90")),
        ("'2025-03-01'", date(2020, 1, 1), date(2025, 3, 1)),
        ("平静", Mood.CROSS, Mood.CALM),
        ("Mood.CROSS", Mood.CALM, Mood.CROSS),
    ],
)
def test_what_people_type_is_understood(text, like, value):
    assert repr(read(text, like)) == repr(value)


@pytest.mark.parametrize(
    ("text", "like", "reason"),
    [
        ("  ", "x", "Type a value"),
        ("ninety", 1, 'put it in quotes: "ninety"'),
        ("ninety nine", 1.5, "takes a number"),
        ("maybe", False, "takes True or False"),
        ("贵宾", [], r'takes a list, such as \["贵宾"\]'),
        ("vip", {}, "takes a dict"),
        ("[vip]", [], '^If vip is text, put it in quotes: "vip"'),
        ("1,000", 1, "without commas"),
        ("1 + 1", 1, "arithmetic"),
        ("print(1)", 1, "not run here"),
        ("{city: 'Oslo'}", None, 'quotes: "city"'),
        ('{"a": 1', None, "never closed"),
        ("[1,, 2]", None, "neither JSON nor"),
        ("[[1], 2", None, "never closed"),
        ('"open', None, "never closed"),
        ("{[1]: 2}", {}, "unhashable"),
        ("1\0", 1, "neither JSON nor"),
        pytest.param("[" * 50_000, [], "nested", id="deep"),
        pytest.param("-" * 50_000 + "1", 1, "nested", id="signs"),
        pytest.param("“" * 50_000, 1, "never closed", id="quotes"),
        pytest.param("1" * (LONGEST + 1), 1, "100,000 characters", id="long"),
        ("cheap", Decimal(1), "not a Decimal"),
        ("1/3/2025", date(2020, 1, 1), "like 2020-01-01"),
        ("clam", Mood.CALM, "Did you mean 'CALM'"),
    ],
)
def test_a_slip_is_refused_with_its_cause(text, like, reason):
    with pytest.raises(ValueError, match=reason):
        read(text, like)


plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)


@given(plain)
def test_json_literals_and_what_is_offered_all_read_back(value):
    for text in (json.dumps(value, ensure_ascii=False), repr(value), written(value)):
        assert read(text, value) == value


@given(
    st.text("[]{}()'\"“”，:,\\ \n#1a是-.", max_size=12), st.sampled_from([None, "x", 1, [], True])
)
def test_any_text_gives_a_value_or_a_reason(text, like):
    try:
        read(text, like)
    except ValueError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize("text", ["请退款，谢谢！", 'Say "hi".\n\nThen go to C:\\data'])
def test_words_are_offered_as_they_are(text):
    assert written(text) == text


@pytest.mark.parametrize("text", ["", " a", "12", "None", "[1]", "{name}", '"a" b', "a\tb"])
def test_text_that_could_be_misread_is_offered_in_quotes(text):
    assert written(text) == json.dumps(text)


def test_only_a_whole_literal_is_offered_for_editing():
    assert written("x" * 50_000) is None
    assert written([object()]) is None
    assert math.isnan(read(written(float("nan")), 1.0))
