"""Fingerprints are stored with threads, so their bytes must stay as the first release made them.

They hash bytecode, so each version of Python has its own. The values here came from that release.
"""

import sys

import pytest

from lgkit.debugger._fingerprints import describe, fingerprint

SOURCE = """
from functools import cache, partial, wraps
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

PROMPT, LIMITS = "你好", (1, 2.5, None, frozenset("ab"))
def helper(): return PROMPT
def other(): return LIMITS
def node(s, k=3, *, flag=True): return {"n": [helper() for _ in other()]}
async def waits(s): return node(s)
def retry(f):
    @wraps(f)
    def wrapper(s): return f(s)
    return wrapper
@tool
def stock():
    "Count."
    return helper()
class Holder:
    def __init__(self, f): self.f = f
    def __call__(self, s): return self.f(other())
    def run(self, s): return self.f(helper())
"""
ACTIONS = [
    "node",
    "waits",
    "retry(node)",
    "cache(node)",
    "partial(node, k=4)",
    "lambda s, f=other: stock.invoke(node(s))",
    "Holder(node)",
    "Holder(node).run",
    "RunnableLambda(node) | RunnableLambda(waits) | stock",
    "RunnableLambda(node).with_config(tags=['a'])",
]
RELEASED = {
    "3.11": "52554c495f6edee3 5cda22a81fe177a2 bfcf1698889bf73d 8eda1d9a88c43e89 "
    "388e6a49cfae2308 5a57fa5b8cfa17fc 043e2253ca9bd372 "
    "ec83d5a0a9094029 b2f42d7d701cafdc aac71bf9bd59d802",
    "3.12": "4baa09da57e808e8 8df3adb2e925d457 a0445f875fcb527d e372e4c6307c5eae "
    "10289dac74ec112a 7737acd913d24da0 0ecb4b4fe646fd7a "
    "150222e2e46880ad 6b901f49ae534611 a31ad7155c290efb",
    "3.13": "f8eaa3b8fd3a0cd7 a2f543fa8a96bc6e 06dfa052c9d15147 0f3e49327c62a0dc "
    "9065f6f2259359c6 d408202476f01559 1509613baf3c894f "
    "9eef19e38580aa53 496013e5ce7b8852 4954fefed65f9615",
    "3.14": "27f8aa13d9bb1535 ae0c0a18c2be8ddf 3112dc72a41fbb88 5a0453651e8680ef "
    "cb2d04f0ed3c617f c5d7300f14c04d7c f4a3380b791167cb "
    "2c9d40a5bc84b8a0 94afb654c638dd17 b13da8626bcd33ee",
    "3.15": "63c14861fa4fb4a7 f8e52ebcb5b5ab76 bbf53bec818f2dc4 233b4407b6b4de18 "
    "2f9f4a98d523cc0c 3c5e4273cbe4fb02 233a13ccba394423 "
    "96fa2cb0f782b887 3fde807aea939661 f85b5d3500d9b364",
}


def test_fingerprints_are_those_of_the_first_release():
    python = "{}.{}".format(*sys.version_info)
    if python not in RELEASED:
        pytest.skip(f"No fingerprints were recorded on Python {python}.")
    scope = {"__name__": "__main__"}
    exec(SOURCE, scope)
    found = [fingerprint(describe(eval(action, scope))) for action in ACTIONS]
    assert found == [f"{python}/{digest}" for digest in RELEASED[python].split()]
