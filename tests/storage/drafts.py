"""The graph of `drafts-v1.lgkit` and `version-2.lgkit`, whose long values change a little.

`write` made each file once, with the lgkit of that format version. Neither may ever change.
"""

import operator
from typing import Annotated, Any, TypedDict

from tests.storage.graphs import loop, on

STEPS = 4


class Drafts(TypedDict):
    n: int
    until: int
    files: Annotated[dict, operator.or_]
    text: Annotated[str, operator.add]
    scan: Any
    pages: list


def words(seed, count):
    return " ".join(f"第{seed}.{n}" for n in range(count))


def revise(state):
    n, scan, pages = state["n"], state["scan"], state["pages"]
    pages = [pages[0] + words(n, 5), *pages[1:]]
    pages[n % 4 + 1] = n
    if n % 2:
        pages = [pages[0], *pages[2:], "last"]
    return {
        "files": {f"f{n}": {"content": words(n, 20)}},
        "text": words(n, 20),
        "scan": scan[: n * 900] + b"mark" * (n > 2) + scan[n * 900 :],
        "pages": pages,
    }


def drafts(saver):
    return loop(saver, revise, Drafts)


def write(saver):
    first = {
        "files": {"long": {"content": words("file", 120)}},
        "text": words("text", 120),
        "scan": bytes(range(251)) * 270,
        "pages": [words("page", 120), *(words(n, 4) for n in range(9))],
    }
    drafts(saver).invoke({"n": 0, "until": STEPS, **first}, on("drafts"))
