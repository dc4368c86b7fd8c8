"""The ratios as a bar chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw(ratios: dict[str, float], path: Path) -> None:
    figure = Figure(figsize=(7, 0.8 + 0.24 * len(ratios)), layout="constrained")
    axes, names = figure.subplots(), sorted(ratios, key=ratios.__getitem__)
    lengths = [ratios[name] for name in names]
    bars = axes.barh(names, lengths, color=["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in lengths])
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Times as fast as the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sortless"}):
        figure.savefig(path, metadata={"Date": None})
