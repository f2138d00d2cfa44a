"""A CPU-bound fan-out on a Dask cluster on this machine: python -m benchmarks.cluster"""

import operator
from typing import Annotated, Any, TypedDict

from distributed import Client, LocalCluster

from benchmarks.workloads import check, timed
from lgkit.graph import START, StateGraph
from lgkit.types import Send

TASKS = 16
ROUNDS = 5_000_000


class State(TypedDict):
    sums: Annotated[list[int], operator.add]


def work(rounds: int) -> dict[str, Any]:
    return {"sums": [sum(i * i for i in range(rounds))]}


def seconds(executor: Any, rounds: int) -> float:
    builder = StateGraph(State).add_node(work)
    builder.add_conditional_edges(START, lambda _: [Send("work", rounds)] * TASKS)
    graph = builder.compile(executor=executor)
    runs = [timed(lambda: graph.invoke({})) for _ in range(3)]
    check(runs[-1][1]["sums"], [(rounds - 1) * rounds * (2 * rounds - 1) // 6] * TASKS)
    return min(ms for ms, _ in runs) / 1e3


def main() -> None:
    print(f"{TASKS} tasks, no executor: {seconds(None, ROUNDS):.2f} s")
    for workers in (1, 2):
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )
        with cluster, Client(cluster) as client:
            heavy, empty = (seconds(client.get_executor(), rounds) for rounds in (ROUNDS, 1))
        print(f"{workers} worker(s): {heavy:.2f} s; an empty task {empty / TASKS * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
