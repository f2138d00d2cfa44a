"""The graph of `drafts-v1.lgkit` and `version-2.lgkit`, whose long values change a little.

`write` made each file once, with the lgkit of that format version. Neither may ever change.
"""

import operator
from typing import Annotated, Any, TypedDict

from lgkit.checkpoint._chains import Pieces, StoredList
from tests.storage.graphs import loop, on

STEPS = 4
LONG = {"files", "text", "scan", "pages"}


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


def drafts(saver, before_step=lambda n: None):
    def step(state):
        before_step(state["n"])
        return revise(state)

    return loop(saver, step, Drafts)


def first(until=STEPS):
    return {
        "n": 0,
        "until": until,
        "files": {"long": {"content": words("file", 120)}},
        "text": words("text", 120),
        "scan": bytes(range(251)) * 270,
        "pages": [words("page", 120), *(words(n, 4) for n in range(9))],
    }


def write(saver):
    drafts(saver).invoke(first(), on("drafts"))


def spliced_keys(saver, thread_id):
    """Return the keys whose latest value is stored as a change to an earlier one."""
    values = saver._open(thread_id).heads[""].values
    return {
        key
        for key, value in values.items()
        if isinstance(value, Pieces) or (isinstance(value, StoredList) and value.parent)
    }
