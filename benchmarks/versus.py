"""Run the same workloads on lgkit and its peers.

    python -m benchmarks.versus                                   # lgkit against langgraph
    python -m benchmarks.versus lgkit langgraph:delta burr pydantic_graph
    python -m benchmarks.versus lgkit --only loop --scale 10 --json

Each package runs in its own process. Times are the best wall time of up to five runs: slow
workloads run once unless --seconds is raised. A ratio is that column over the first package, so
above 1 the first package wins. `:delta` keeps messages in LangGraph's opt-in `DeltaChannel`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median

from benchmarks.peers import PEERS
from benchmarks.workloads import WORKLOADS, Metrics, Subject


def measure(spec: str, name: str, args: argparse.Namespace) -> Metrics | str:
    """Repeat one workload here; return the lowest of each metric, or why it failed."""
    runs: list[Metrics] = []
    try:
        workloads = PEERS.get(spec, WORKLOADS)
        if spec not in PEERS:
            for module in ("graph", "checkpoint.memory"):  # Also fills the bytecode cache.
                Subject(spec, args.scale, Path()).load(module)
        deadline = time.perf_counter() + args.seconds
        while len(runs) < 5:
            with tempfile.TemporaryDirectory() as folder:
                runs.append(workloads[name](Subject(spec, args.scale, Path(folder))))
            if time.perf_counter() > deadline:
                break
    except Exception as error:  # A failure is a result to report
        return f"{type(error).__name__}: {error}"
    return {metric: min(run[metric] for run in runs) for metric in runs[0]}


def child(spec: str, names: list[str], args: argparse.Namespace) -> None:
    if sys.platform == "linux":
        import resource

        cap = int(args.cap_gb * 1e9)
        for limit in (resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
            resource.setrlimit(limit, (cap, cap))
    for name in names:
        with redirect_stdout(sys.stderr):
            result = measure(spec, name, args)
        print(json.dumps(result), flush=True)


def spawn(spec: str, names: list[str], args: argparse.Namespace) -> dict[str, Metrics | str]:
    """Measure one package in a child process, with tracing off."""
    names = [name for name in names if name in PEERS.get(spec, WORKLOADS)]
    if not names:
        return {}
    env = {k: v for k, v in os.environ.items() if not k.startswith(("LANGSMITH_", "LANGCHAIN_"))}
    env["RUST_BACKTRACE"] = "0"  # Printing one at the memory cap can hang a native encoder.
    command = [sys.executable, "-m", "benchmarks.versus", spec, "--child", f"--scale={args.scale}"]
    command += [f"--seconds={args.seconds}", f"--cap-gb={args.cap_gb}"]
    command += [f"--only={name}" for name in names]
    with tempfile.TemporaryDirectory() as folder:
        # A writable bytecode cache keeps compile time out of the import time.
        env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder, "TMPDIR": folder}
        try:
            done = subprocess.run(
                command, env=env, stdout=subprocess.PIPE, timeout=args.timeout, check=False
            )
            output, reason = done.stdout, f"exit status {done.returncode}"
        except subprocess.TimeoutExpired as error:
            output, reason = error.stdout or b"", f"timed out after {args.timeout:g} s"
    results = dict(zip(names, map(json.loads, output.splitlines()), strict=False))
    if unfinished := names[len(results) :]:  # Blame one workload and carry on with the rest.
        results[unfinished[0]] = reason
        results |= spawn(spec, unfinished[1:], args) if unfinished[1:] else {}
    return results


def middle(rounds: list[Metrics | str]) -> Metrics | str:
    """Return the median of each metric, or the first failure."""
    good = []
    for result in rounds:
        if isinstance(result, str):
            return result
        good.append(result)
    return {metric: median(result[metric] for result in good) for metric in good[0]}


def table(specs: list[str], results: dict[str, dict[str, Metrics | str]]) -> str:
    rows, failures = [["workload", "metric", *specs]], []
    for name, by_spec in results.items():
        good = {spec: got for spec, got in by_spec.items() if not isinstance(got, str)}
        failures += [f"{name} on {s}: {got}" for s, got in by_spec.items() if s not in good]
        for metric in next(iter(good.values()), {}):
            base, row = good.get(specs[0], {}).get(metric), [name, metric]
            for spec in specs:
                value = good.get(spec, {}).get(metric)
                missing = "failed" if spec in by_spec else "-"
                cell = missing if value is None else f"{value:,.{2 if value < 100 else 0}f}"
                if value and base and spec != specs[0]:
                    cell += f" ({value / base:,.2f}x)"
                row.append(cell)
            rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(c.ljust(widths[i]) if i < 2 else c.rjust(widths[i]) for i, c in enumerate(row))
        for row in rows
    ]
    return "\n".join(lines + failures)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("packages", nargs="*", default=["lgkit", "langgraph"])
    add("--only", action="append", metavar="NAME", help="a workload, or the start of its name")
    add("--json", action="store_true", help="print JSON instead of a table")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios, as SVG or PNG")
    add("--scale", type=int, default=1, help="multiply every size")
    add("--seconds", type=float, default=0.8, help="stop repeating a workload after this long")
    add("--rounds", type=int, default=1, help="let the packages take turns, and report the median")
    add("--timeout", type=float, default=600, help="seconds allowed for each process")
    add("--cap-gb", type=float, default=3, help="memory and file size limit (Linux only)")
    add("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    names = [name for name in WORKLOADS if name.startswith(tuple(args.only or [""]))]
    if not names:
        parser.error(f"no such workload; choose from {', '.join(WORKLOADS)}")
    if any(s.partition(":")[2] not in ("", "delta") for s in args.packages):
        parser.error("a package's suffix must be :delta")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.child:
        child(args.packages[0], names, args)
        return 0
    rounds = [{s: spawn(s, names, args) for s in args.packages} for _ in range(args.rounds)]
    results = {
        name: {
            s: middle([r[s][name] for r in rounds]) for s, got in rounds[0].items() if name in got
        }
        for name in names
    }
    print(json.dumps(results, indent=2) if args.json else table(args.packages, results))
    if args.chart:
        from benchmarks.chart import draw

        draw(args.packages, results, args.chart)
    return int(any(isinstance(got, str) for row in results.values() for got in row.values()))


if __name__ == "__main__":
    sys.exit(main())
