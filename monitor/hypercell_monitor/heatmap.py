"""A table's load over its key space and time.

The key space is cut into bands of about equal row counts, using the table's landmarks (a sample of its rows). So an
even load looks even whatever the key distribution, and a band's colour shows how much busier its rows are.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from operator import itemgetter
from typing import NamedTuple

from hypercell.metrics.reports import TableReport
from hypercell_idl.metrics import RowSample
from hypercell_monitor.points import SAMPLE_ROWS, Point
from hypercell_monitor.table_text import row_text, row_texts, words_of

BANDS = 48
LABEL_BYTES = 256
HOT_FACTOR = 4  # the colour scale ends at >= this * the mean band, so that an even load is not hot
TOP_QUANTILE = 0.8  # the scale ends at this quantile of the columns' peaks, so that one burst does not fade the rest
HOTTEST = 5
LEAST_HOT_SHARE = 0.01  # of the load, for one row; less may be sampling noise
LEAST_HOT_SIGHTINGS = 3
LOADS = {"all": ("read", "written"), "reads": ("read",), "writes": ("written",)}


class HotBand(NamedTuple):
    start: str  # empty for the first
    end: str  # the start of the next; empty for the last
    share: float
    factor: float  # of an even share


class HeatMap:
    def __init__(self, table: TableReport, landmarks: list[bytes], points: list[Point | None], load: str) -> None:
        picked = {landmarks[len(landmarks) * band // BANDS] for band in range(BANDS)} if landmarks else set()
        self._starts = [b"", *sorted(picked)[1:]]
        self._table = table
        self._by_band = defaultdict[int, float](float)
        self._columns = [point and self._column(point, load) for point in points]
        self.cells = round(sum(self._by_band.values()))

    def data(self, times: list[int], step: int) -> dict[str, object]:
        busy = (column for column in self._columns if column and any(column))
        peaks = sorted(max(*column, HOT_FACTOR * sum(column) / len(column)) for column in busy)
        return {
            "times": times,
            "step": step,
            "unit": f"{words_of(self._table).cells}/s",
            "starts": [row_text(self._table, start, LABEL_BYTES) for start in self._starts],
            "columns": self._columns,
            "top": peaks[int(TOP_QUANTILE * (len(peaks) - 1))] if peaks else 0,
            "splits": sorted({bisect_right(self._starts, range.record.end) for range in self._table.ranges[:-1]}),
        }

    def hottest_bands(self) -> list[HotBand]:
        texts = row_texts(self._table, self._starts)
        labels = [texts[start] for start in (*self._starts, b"")]
        shares = ((band, cells / self.cells) for band, cells in nlargest(HOTTEST, self._by_band.items(), itemgetter(1)))
        return [HotBand(labels[band], labels[band + 1], share, share * len(self._starts)) for band, share in shares]

    def _column(self, point: Point, load: str) -> list[float]:
        """Return the cells per second in each band."""
        cells = [0.0] * len(self._starts)
        for sample in _samples(point, load):
            for row, times in Counter(sample.rows).items():
                band, weight = bisect_right(self._starts, row) - 1, times * sample.cells / len(sample.rows)
                cells[band] += weight
                self._by_band[band] += weight
        return [float(f"{point.per_second(count):.3g}") for count in cells]


def hottest_rows(table: TableReport, points: list[Point], load: str, *, evenly: bool) -> list[tuple[str, float]]:
    """Return rows with their shares. With `evenly`, all busy points weigh the same, so a burst hides no other."""
    weights, sightings = defaultdict[bytes, float](float), Counter[bytes]()
    for point in points:
        samples = _samples(point, load)
        scale = SAMPLE_ROWS / max(sum(sample.cells for sample in samples), SAMPLE_ROWS) if evenly else 1
        for sample in samples:
            for row, times in Counter(sample.rows).items():
                weights[row] += scale * times * sample.cells / len(sample.rows)
                sightings[row] += times
    whole = sum(weights.values())
    likely = (row for row, times in sightings.items() if times >= LEAST_HOT_SIGHTINGS)
    hot = [row for row in nlargest(HOTTEST, likely, weights.__getitem__) if weights[row] >= LEAST_HOT_SHARE * whole]
    texts = row_texts(table, [*hot, *_nearest(hot, weights)], sampled=True)
    return [(texts[row], weights[row] / whole) for row in hot]


def _nearest(hot: list[bytes], rows: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the neighbours of the hot rows, so that even a single one is shown where it differs from others."""
    ordered = sorted(rows)
    for at in (bisect_right(ordered, row) for row in hot):
        yield from ordered[max(at - 2, 0) : at + 1]


def _samples(point: Point, load: str) -> list[RowSample]:
    return [getattr(point, name) for name in LOADS[load]]
