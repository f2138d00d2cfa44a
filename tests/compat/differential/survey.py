"""Run random cases without shrinking by Hypothesis, and group the mismatches by kind.

python -m tests.compat.differential.survey 300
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


def random_cases(count, first_seed=0):
    for seed in range(first_seed, first_seed + count):
        yield cases.make_case(random.Random(seed).randrange)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--subject", default="lgkit", choices=["lgkit", "langgraph"])
    parser.add_argument("--case", help="one case, as a mismatch printed it")
    parser.add_argument("--show", type=int, default=8, help="how many kinds get an example")
    parser.add_argument("--simplify", action="store_true", help="make each example smaller")
    options = parser.parse_args()

    # LangGraph's pool logs a traceback whenever a sibling outlives a failed task.
    logging.getLogger("concurrent.futures").disabled = True
    logging.getLogger("langgraph").setLevel(logging.ERROR)
    chosen = random_cases(options.count, options.seed)
    if options.case:
        chosen = [eval(options.case, vars(cases))]
    reference, subject = Api("langgraph"), Api(options.subject)
    tally, kinds = Counter(), defaultdict(list)
    for case in chosen:
        tally["cases"] += 1
        if mismatch := compare(case, reference, subject, tally):
            kinds[mismatch.kind].append(mismatch)

    groups = sorted(kinds.items(), key=lambda group: -len(group[1]))
    for kind, found in groups[: options.show]:
        smallest = min(found, key=lambda mismatch: len(cases.source(mismatch.case)))
        if options.simplify:
            smallest = simplify(smallest, lambda case: compare(case, reference, subject))
        print(f"=== {kind}\n{smallest}\n")
    for name, count in sorted(tally.items()):
        print(f"{count:6} {name}")
    for kind, found in groups:
        print(f"{len(found):6} MISMATCH {kind}")
    return bool(kinds)


if __name__ == "__main__":
    raise SystemExit(main())
