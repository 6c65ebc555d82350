"""Writes the results into the docs.

A page marks each generated section with `<!-- table: NAME -->` or `<!-- chart: NAME -->`, and `<!-- end -->`.
"""

import os
import re
from pathlib import Path

from benchmarks.suite.charts import CHARTS, svg_of
from benchmarks.suite.results import ROOT, Results
from benchmarks.suite.tables import TABLES

PAGES = "docs/performance.md", "README.md"
SECTION = re.compile(r"(<!-- (table|chart): ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
NOT_MEASURED = "Not measured yet."
DESCRIPTIONS = {
    "headline": "Hypercell's throughput as a multiple of HBase's and of Cassandra's",
    "steady": "The rate of steady writes, and the files in a range, over time",
}


def generated(results: Results, root: Path = ROOT) -> dict[Path, str]:
    """Return what each page and chart should hold."""
    paths = {name: root / "docs" / "charts" / f"{name}.svg" for name in CHARTS}
    charts = {path: svg for name, path in paths.items() if (svg := svg_of(name, results))}

    def filled(page: Path) -> str:
        def fill(section: re.Match) -> str:
            start, kind, name, end = section.groups()
            if kind == "table":
                return f"{start}\n{TABLES[name](results) or NOT_MEASURED}\n\n{end}"
            image = f"\n![{DESCRIPTIONS[name]}]({os.path.relpath(paths[name], page.parent)})\n\n"
            return start + image * (paths[name] in charts) + end

        return SECTION.sub(fill, page.read_text())

    return charts | {root / page: filled(root / page) for page in PAGES}


def write_docs(results: Results, root: Path = ROOT) -> None:
    for path, content in generated(results, root).items():
        if not path.exists() or path.read_text() != content:
            path.parent.mkdir(exist_ok=True)
            path.write_text(content)
            print(f"wrote {path.relative_to(root)}")
