"""The charts, as SVG. They have no background, and colours that read on a light page and on a dark one."""

import math
from io import StringIO
from statistics import median
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from benchmarks.suite.comparison import Comparison, comparisons, peak_memory
from benchmarks.suite.results import Results
from benchmarks.suite.tables import TIMES, times

INK, WIN, LOSS = "#77808a", "#2f81f7", "#e0701a"
STYLE = {
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"], INK
    ),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "grid.alpha": 0.25,
    "svg.fonttype": "none",
    "svg.hashsalt": "hypercell",  # or its ids would be random
}
WIDTH_INCHES, ROW_INCHES = 8.5, 0.24

PANELS = {"hbase": "Over HBase, through Thrift", "cassandra": "Over Cassandra as shipped, through CQL"}


class Bar(NamedTuple):
    name: str
    ratio: float
    synced_ratio: float | None = None  # over the same peer when it syncs too


def svg_of(name: str, results: Results) -> str | None:
    """Return None if what it shows has not been measured."""
    with matplotlib.rc_context(STYLE):
        if not (figure := CHARTS[name](results)):
            return None
        out = StringIO()
        figure.savefig(out, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
        return out.getvalue()


def _headline(results: Results) -> Figure | None:
    synced = {each.name: each.ratio for each in comparisons(results, "cassandra_synced")}
    panels = {title: _bars(found, synced) for peer, title in PANELS.items() if (found := comparisons(results, peer))}
    if not panels:
        return None
    heights = [len(bars) for bars in panels.values()]
    figure = Figure((WIDTH_INCHES, 0.8 + 0.6 * len(panels) + ROW_INCHES * sum(heights)), layout="constrained")
    figure.suptitle("Hypercell's throughput, with every write synced, over peers that do not sync", fontweight="bold")
    reached = [ratio for bars in panels.values() for _, *ratios in bars for ratio in ratios if ratio]
    powers = range(math.floor(math.log2(min(*reached, 0.6))), math.ceil(math.log2(max(*reached, 1.7))) + 1)
    column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, bars) in zip(column, panels.items(), strict=True):
        axes.set_title(title)
        _draw_bars(axes, bars, powers)
    keys = [Patch(color=WIN, label="Ahead"), Patch(color=LOSS, label="Behind")]
    if synced:
        keys.append(Line2D([], [], color=INK, marker="D", linestyle="", label="Over a Cassandra that syncs too"))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), columnspacing=1.2, handlelength=1.2)
    return figure


def _bars(compared: list[Comparison], synced: dict[str, float]) -> list[Bar]:
    ours, theirs = peak_memory(compared)
    bars = [Bar(each.name, each.ratio, synced.get(each.name)) for each in compared]
    return [*bars, Bar("Peak memory, theirs over ours", theirs / ours)]


def _draw_bars(axes: Axes, bars: list[Bar], powers: range) -> None:
    """The scale is logarithmic, so that a loss by half is as long as a win by double."""
    for row, (_, ratio, synced_ratio) in enumerate(bars):
        colour = WIN if ratio >= 1 else LOSS
        axes.barh(row, ratio - 1, height=0.66, left=1, color=colour, alpha=0.85)
        if synced_ratio:
            axes.plot(synced_ratio, row, "D", color=INK, markersize=5.5, markeredgecolor="white", markeredgewidth=0.6)
        place = {"x": 1.1, "y": row, "ha": "right", "va": "center", "transform": axes.get_yaxis_transform()}
        axes.text(**place, s=times(ratio), color=colour, fontweight="bold")
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks([2**p for p in powers], [f"{2**p}{TIMES}" if p >= 0 else f"1/{2**-p}" for p in powers])
    axes.set_yticks(range(len(bars)), [bar.name for bar in bars])
    axes.set(xlim=(2 ** powers[0], 2 ** powers[-1]), ylim=(len(bars) - 0.4, -0.6))
    axes.axvline(1, color=INK, linewidth=1)
    axes.grid(axis="x")
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def _steady(results: Results) -> Figure | None:
    if not (found := results.of("hypercell", "steady")):
        return None
    (runs,) = found.values()
    (rates,), (files,) = runs["window_rates"], runs["window_files"]
    seconds = results.size_of("hypercell/steady", "steady_seconds")
    edges = [seconds * window / len(rates) for window in range(len(rates) + 1)]
    figure = Figure((WIDTH_INCHES, 4), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    above.set_title("Cells written a second, in each window", fontweight="bold")
    above.stairs(rates, edges, baseline=None, color=WIN, linewidth=1.8)
    above.axhline(median(rates) / 2, color=LOSS, linestyle="--", linewidth=1.2, label="Half of the median")
    above.yaxis.set_major_formatter(EngFormatter())
    above.legend(loc="lower right")
    below.set_title("Most files in one range", fontweight="bold")
    below.stairs(files, edges, baseline=None, color=WIN, linewidth=1.8)
    below.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    below.set(xlabel="Seconds", xlim=(0, seconds))
    for axes, values in (above, rates), (below, files):
        axes.set_ylim(0, 1.15 * max(*values, 1))
        axes.grid(axis="y")
    return figure


CHARTS = {"headline": _headline, "steady": _steady}
