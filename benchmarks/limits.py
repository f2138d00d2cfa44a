"""Peak memory and threads of very long and very wide runs: python -m benchmarks.limits

Linux only. Each case runs in its own process.
"""

import operator
import resource
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Annotated, Any

from benchmarks.workloads import CONFIG, Subject, check, timed
from lgkit.types import Send

SIZES = {"loop": (10_000, 100_000), "fan-out": (1_000, 10_000)}


def measure(shape: str, kind: str, size: int, folder: Path) -> str:
    subject, threads = Subject("lgkit", 1, folder), [1]

    def work(i: int) -> Any:
        threads[0] = max(threads[0], threading.active_count())
        return {"n": 1}

    with subject.saver(kind) as saver:
        if shape == "loop":
            graph = subject.cycle(lambda state: {"n": state["n"] + 1}, size, saver)
        else:
            builder = subject.builder(n=Annotated[int, operator.add]).add_node(work)
            builder.add_conditional_edges("__start__", lambda _: [Send("work", 0)] * size)
            graph = builder.compile(checkpointer=saver)
        ms, result = timed(lambda: graph.invoke({"n": 0}, CONFIG))
    check(result, {"n": size})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return f"{ms / 1e3:6.2f} s {peak:5.0f} MB {threads[0]:3} threads"


def main() -> None:
    if len(sys.argv) > 1:
        shape, kind, size = sys.argv[1:]
        with tempfile.TemporaryDirectory() as folder:
            print(f"{shape:8}{kind:7}{size:>7}", measure(shape, kind, int(size), Path(folder)))
        return
    for shape, sizes in SIZES.items():
        for kind in ("none", "memory", "sqlite"):
            for size in map(str, sizes):
                command = [sys.executable, "-m", "benchmarks.limits", shape, kind, size]
                subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
