"""Time the disk codec on lists of typical values: `python benchmarks/values.py`."""

import time
import timeit
from dataclasses import dataclass

import numpy as np
import pandas as pd
from langchain_core.messages import AIMessage, HumanMessage

from lgkit.checkpoint._codec import DiskCodec


@dataclass
class Order:
    item: str
    count: int


CALL = {"name": "stock", "args": {"item": "tea"}, "id": "call_1"}
LISTS = {
    "Float": [n / 3 for n in range(100_000)],
    "Dict with 500 characters": [{"role": "user", "content": "x" * 500} for _ in range(500)],
    "Message of 500 characters": [c("x" * 500) for c in (HumanMessage, AIMessage) * 250],
    "Message with a tool call": [AIMessage("", tool_calls=[CALL]) for _ in range(500)],
    "Dataclass of two fields": [Order("tea", n) for n in range(500)],
    "DataFrame of a million floats": [pd.DataFrame(np.ones((100_000, 10)))],
}


def microseconds_each(call, items):
    times = timeit.repeat(lambda: call(items), timer=time.thread_time, number=1, repeat=200)
    return min(times) / len(items) * 1e6


def main():
    codec = DiskCodec()
    print("| Item | Bytes | Write, µs | Read, µs |\n|---|---:|---:|---:|")
    for name, items in LISTS.items():
        encodeds = codec.encode_each(items)
        write = microseconds_each(codec.encode_each, items)
        read = microseconds_each(codec.decode_each, encodeds)
        print(f"| {name} | {len(encodeds[-1]):,} | {write:,.1f} | {read:,.1f} |")


if __name__ == "__main__":
    main()
