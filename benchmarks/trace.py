"""Time `trace()` on an agent that has made 10,000 calls, with a price for each model's call.

Run `python -m benchmarks.trace` from the repository's root. It fails if a median reaches a second.
"""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import lgkit
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.prebuilt import create_react_agent

BUDGET_SECONDS = 1
ROUNDS = 5
ERRANDS, SEARCHES = 233, 20
"""Each errand is a model's call, a tool and an agent, in which a model searches that many times."""

numbers = itertools.count()


class Caller(BaseChatModel):
    """Calls one tool a number of times. It passes for a model that has a price."""

    tool: str
    times: int

    @property
    def _llm_type(self):
        return "caller"

    def _get_ls_params(self, stop=None, **_):
        return {"ls_provider": "openai", "ls_model_name": "gpt-4o-mini"}

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        n = next(numbers)
        calls = [{"name": self.tool, "args": {"topic": f"topic {n}"}, "id": f"call_{n}"}]
        reply = AIMessage(
            "word " * 40,
            tool_calls=calls if len(messages) // 2 < self.times else [],
            usage_metadata={"input_tokens": 100 + n, "output_tokens": 50, "total_tokens": 150 + n},
            response_metadata={"model_name": "gpt-4o-mini", "model_provider": "openai"},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def search(topic: str) -> str:
    """Look something up."""
    return f"{topic}: " + "fact " * 40


researcher = create_react_agent(Caller(tool="search", times=SEARCHES), [search], name="researcher")


def delegate(topic: str) -> str:
    """Ask a researcher."""
    return researcher.invoke({"messages": [topic]})["messages"][-1].content


def report(case, dbg):
    """Print the CPU time of the first call and the median of the next ones. Return the median."""
    times = []
    for _ in range(1 + ROUNDS):
        start = time.process_time()
        trace = dbg.trace()
        times.append(time.process_time() - start)
    assert len(trace) >= 10_000 and trace["cost"].count() == (trace["kind"] == "model").sum()
    median = statistics.median(times[1:])
    print(f"| {case} | {len(trace):,} | {times[0]:.2f} | {median:.2f} |", flush=True)
    return median


def main():
    import pandas  # noqa: F401  A notebook has imported it already.

    saver, ask = InMemorySaver(), {"messages": ["Go"]}
    boss = create_react_agent(
        Caller(tool="delegate", times=ERRANDS), [delegate], checkpointer=saver
    )
    config = {"recursion_limit": 10_000}
    print("| Thread | Calls | First, s | Median, s |\n|---|--:|--:|--:|")
    live = lgkit.debug(boss, ask, config)
    live.run(max_steps=10_000)
    medians = [report("Run in the debugger", live)]
    with tempfile.TemporaryDirectory() as folder:
        live.save(Path(folder, "run.lgkit"))
        medians.append(report("Saved and loaded", lgkit.load(Path(folder, "run.lgkit"))))
    boss.invoke(ask, {**config, "thread_id": "plain"})
    medians.append(report("Run without the debugger", lgkit.load(saver, thread_id="plain")))
    if max(medians) >= BUDGET_SECONDS:
        raise SystemExit(f"A median has reached {BUDGET_SECONDS} s.")


if __name__ == "__main__":
    main()
