"""Agents that call tools and other agents, built on either runtime."""

from collections import Counter

from lgkit.debugger import Debugger
from lgkit.models import call

ASK = {"messages": [("user", "refund 80")]}
REFUNDER = {"refund {n:number}": [call("refund", amount="{n}"), "Done: {result}."]}


def refunds(is_async=False):
    paid = []

    def refund(amount: int) -> str:
        """Pay money back."""
        paid.append(amount)
        return f"paid {amount}"

    async def later(amount: int) -> str:
        """Pay money back."""
        return refund(amount)

    later.__name__ = "refund"
    return later if is_async else refund, paid


def team(agent):
    """Return a boss whose tool runs two researchers, and what acted. The one on coffee fails."""
    acted = Counter()

    def search(query: str) -> str:
        """Look something up."""
        acted[f"search {query}"] += 1
        return {"tea": "tea costs 4"}[query]

    researcher = agent({"{t}": [call("search", query="{t}"), "{result}"]}, [search], "researcher")

    def delegate(topic: str) -> str:
        """Ask a researcher."""
        acted[f"delegate {topic}"] += 1
        try:
            return answer(researcher.invoke({"messages": [("user", topic)]}))
        except KeyError:
            return "nothing"

    both = call("delegate", topic="tea") + call("delegate", topic="coffee")
    return agent([both, "{results}"], [delegate]), acted


def answer(run):
    return (run if isinstance(run, dict) else run.state)["messages"][-1].content


def finished(graph, input=ASK, **options):
    dbg = Debugger(graph, input, **options)
    assert dbg.run().status == "done", dbg.error
    return dbg


def ids(dbg, **columns):
    trace = dbg.trace()
    return [i for i in trace.index if all(trace.loc[i, k] == v for k, v in columns.items())]


def outline(dbg):
    """Return each row of the trace as the names on the way to it, and its status."""
    trace, paths = dbg.trace(), {None: ""}
    for id, row in trace.iterrows():
        paths[id] = f"{paths[row['parent']]}/{'model' if row['kind'] == 'model' else row['name']}"
    return sorted(f"{paths[id][1:]} {status}" for id, status in trace["status"].items())
