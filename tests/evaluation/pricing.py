"""A graph of one node, to be evaluated."""

import operator
from typing import Annotated, TypedDict

from tests.debugger.graphs import chain


class Price(TypedDict, total=False):
    n: int
    rate: float
    total: int
    log: Annotated[list, operator.add]
    名字: str


def double(state):
    return {"total": state["n"] * 2}


def priced(rt, node=double, **options):
    return chain(rt, Price, price=node).compile(**options)


def cases(*numbers):
    return [{"inputs": {"n": n}, "outputs": {"total": n * 2}} for n in numbers]
