"""Draw how many times more each package takes than the first."""

from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.workloads import Metrics

COLOURS = ("#2a62d9", "#e69f00", "#009e73", "#7a8394")


def draw(specs: list[str], results: dict[str, dict[str, Metrics | str]], path: Path) -> None:
    first, *others = specs
    rows = []
    for name, by_spec in results.items():
        good = {spec: got for spec, got in by_spec.items() if not isinstance(got, str)}
        for metric, base in good.get(first, {}).items():
            ratios = {s: good[s][metric] / base for s in others if metric in good.get(s, {})}
            rows.append((f"{name}, {metric}", ratios))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lgkit", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7.5, 1 + 0.27 * len(rows)), layout="constrained")
    for spec, colour, marker in zip(others, COLOURS, "o|^s", strict=False):
        points = [(ratios[spec], row) for row, (_, ratios) in enumerate(rows) if spec in ratios]
        axes.scatter(*zip(*points, strict=True), c=colour, marker=marker, label=spec, zorder=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel(f"time or size over {first}'s (further right is a wider lead for {first})")
    axes.set_yticks(range(len(rows)), [label for label, _ in rows])
    axes.invert_yaxis()
    axes.grid(color="#e3e6eb")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(others), frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {})
