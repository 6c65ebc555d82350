"""The charts, as SVG. They have no background, and colours that read on a light page and on a dark one."""

import math
from collections.abc import Callable
from io import StringIO
from statistics import median

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from benchmarks.suite.comparison import Ratio, comparisons, peak_memory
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

Bar = tuple[str, Ratio, Ratio | None]


def svg_of(name: str, results: Results) -> str | None:
    """Return None if what it shows has not been measured."""
    with matplotlib.rc_context(STYLE):
        if not (figure := CHARTS[name](results)):
            return None
        out = StringIO()
        figure.savefig(out, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
        return out.getvalue()


def _against_hbase(results: Results, shows: Callable[[str], bool] = bool) -> Figure | None:
    if not (compared := comparisons(results)):
        return None
    ours, hbase = peak_memory(compared)
    bars = [(each.name, each.ratio, each.unsynced_ratio) for each in compared if shows(each.name)]
    bars.append(("Peak memory, HBase's over ours", Ratio(*[hbase / ours] * 3), None))
    figure = Figure((WIDTH_INCHES, 1.3 + ROW_INCHES * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.set_title("Hypercell's throughput over HBase's, through Thrift", fontweight="bold")
    _draw_bars(axes, bars)
    keys = [
        Patch(color=WIN, label="Ahead"),
        Patch(color=LOSS, label="Behind"),
        Line2D([], [], color=INK, label="Spread of the runs"),
        Line2D([], [], color=INK, marker="D", linestyle="", label="Unsynced, as HBase is (bars: every write synced)"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), columnspacing=1.2, handlelength=1.2)
    return figure


def _draw_bars(axes: Axes, bars: list[Bar]) -> None:
    """The scale is logarithmic, so that a loss by half is as long as a win by double."""
    for row, (_, ratio, unsynced) in enumerate(bars):
        colour = WIN if ratio.middle >= 1 else LOSS
        axes.barh(row, ratio.middle - 1, height=0.66, left=1, color=colour, alpha=0.85)
        axes.hlines(row, ratio.low, ratio.high, color=INK, linewidth=1.2)
        if unsynced:
            axes.plot(
                unsynced.middle, row, "D", color=INK, markersize=5.5, markeredgecolor="white", markeredgewidth=0.6
            )
        place = {"x": 1.1, "y": row, "ha": "right", "va": "center", "transform": axes.get_yaxis_transform()}
        axes.text(**place, s=times(ratio.middle), color=colour, fontweight="bold")
    reached = [value for _, ratio, unsynced in bars for value in (*ratio, (unsynced or ratio).middle, 0.6, 1.7)]
    powers = range(math.floor(math.log2(min(reached))), math.ceil(math.log2(max(reached))) + 1)
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks([2**p for p in powers], [f"{2**p}{TIMES}" if p >= 0 else f"1/{2**-p}" for p in powers])
    axes.set_yticks(range(len(bars)), [name for name, _, _ in bars])
    axes.set(xlim=(2 ** powers[0], 2 ** powers[-1]), ylim=(len(bars) - 0.4, -0.6))
    axes.axvline(1, color=INK, linewidth=1)
    axes.grid(axis="x")
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def _headline(results: Results) -> Figure | None:
    return _against_hbase(results, lambda name: "uniform" not in name)


def _steady(results: Results) -> Figure | None:
    if not (found := results.of("hypercell", "steady")):
        return None
    (runs,) = found.values()
    (rates,), (files,) = runs["window_rates"], runs["window_files"]
    seconds = results.scale_of("hypercell/steady").steady_seconds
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


CHARTS = {"headline": _headline, "workloads": _against_hbase, "steady": _steady}
