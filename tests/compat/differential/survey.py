"""Run random cases without shrinking by Hypothesis, and group the mismatches.

python -m tests.compat.differential.survey 300                       # 300 in all, of every kind
python -m tests.compat.differential.survey 300 --kind mixed --simplify
python -m tests.compat.differential.survey 300 --subject langgraph   # must find nothing
python -m tests.compat.differential.survey --case "Case(Graph(...), ...)"
"""

import argparse
import logging
import random
from collections import Counter, defaultdict

from tests.compat.differential import cases
from tests.compat.differential.compare import compare
from tests.compat.differential.simplify import simplify
from tests.compat.runtimes import Api


def random_cases(count, first_seed=0, kind="graphs"):
    for seed in range(first_seed, first_seed + count):
        yield cases.make_case(random.Random(seed).randrange, kind)


def table(tallies):
    """Return a row for each thing counted, and a column for each kind of case."""
    names = sorted({name for tally in tallies.values() for name in tally})
    rows = [("", *tallies)]
    rows += [(name, *(tally[name] or "." for tally in tallies.values())) for name in names]
    widths = [len(kind) + 2 for kind in tallies]
    return "\n".join(
        "".join(f"{cell:>{width}}" for cell, width in zip(cells, widths, strict=True)) + f"  {name}"
        for name, *cells in rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100, help="shared among the kinds")
    parser.add_argument("--kind", action="append", choices=cases.KINDS, help="all, if not given")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--subject", default="lgkit", choices=["lgkit", "langgraph"])
    parser.add_argument("--case", help="one case, as a mismatch printed it")
    parser.add_argument("--show", type=int, default=8, help="how many groups get an example")
    parser.add_argument("--simplify", action="store_true", help="make each example smaller")
    options = parser.parse_args()

    # LangGraph's pool logs a traceback whenever a sibling outlives a failed task.
    logging.getLogger("concurrent.futures").disabled = True
    logging.getLogger("asyncio").disabled = True
    logging.getLogger("langgraph").setLevel(logging.ERROR)
    kinds = options.kind or cases.KINDS
    each = -(-options.count // len(kinds))
    chosen = {
        kind: random_cases(each, options.seed + n * each, kind) for n, kind in enumerate(kinds)
    }
    if options.case:
        chosen = {"given": [eval(options.case, vars(cases))]}
    reference, subject = Api("langgraph"), Api(options.subject)
    tallies, found = defaultdict(Counter), defaultdict(list)
    for kind, drawn in chosen.items():
        for case in drawn:
            tallies[kind]["cases"] += 1
            if mismatch := compare(case, reference, subject, tallies[kind]):
                found[mismatch.kind].append(mismatch)
                tallies[kind][f"MISMATCH {mismatch.kind}"] += 1

    for name, group in sorted(found.items(), key=lambda item: -len(item[1]))[: options.show]:
        smallest = min(group, key=lambda mismatch: len(cases.source(mismatch.case)))
        if options.simplify:
            smallest = simplify(smallest, lambda case: compare(case, reference, subject))
        print(f"=== {name}\n{smallest}\n", flush=True)
    print(table(tallies))
    return bool(found)


if __name__ == "__main__":
    raise SystemExit(main())
