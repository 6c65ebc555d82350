"""The file of raw results, from which the tables and charts are made.

    {"format": 1, "parts": {PART: {"date", "release", "commit", "machine", "scale", "workloads": WORKLOADS}}}
    WORKLOADS = {NAME: {FIGURE: [one value for each run]}}

A part of a peer also has "java". Running a part replaces that part and leaves the others.
"""

import dataclasses
import datetime
import json
import os
import platform
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

from benchmarks.suite.meter import Figures
from benchmarks.suite.scale import Scale

FORMAT = 1
ROOT = Path(__file__).resolve().parents[2]
KEPT = ROOT / "benchmarks" / "results.json"

Workload = dict[str, list]


class Results:
    def __init__(self, path: Path = KEPT) -> None:
        self.path = path
        self.parts = self._read()

    def of(self, system: str, *works: str) -> dict[str, Workload]:
        """The workloads of those parts that have been run."""
        parts = (self.parts.get(f"{system}/{work}") for work in works)
        return {name: workload for part in parts if part for name, workload in part["workloads"].items()}

    def size_of(self, part: str, size: str) -> float:
        """A field of the Scale that a part was run with."""
        return self.parts[part]["scale"][size]

    def save(self, part: str, scale: Scale, runs: list[tuple[str, Figures]]) -> None:
        workloads: dict[str, Workload] = {}
        for name, figures in runs:
            for figure, value in figures.items():
                workloads.setdefault(name, {}).setdefault(figure, []).append(_rounded(value))
        self.parts = self._read()
        self.parts[part] = {
            "date": datetime.date.today().isoformat(),
            "release": tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"],
            "commit": _commit(),
            "machine": _machine(),
            **({"java": _java()} if part.startswith(("hbase", "cassandra")) and shutil.which("java") else {}),
            "scale": dataclasses.asdict(scale),
            "workloads": workloads,
        }
        self.parts = dict(sorted(self.parts.items()))  # so that the docs are the same now as from the file
        text = json.dumps({"format": FORMAT, "parts": self.parts}, indent=1)
        fresh = self.path.with_suffix(".new")
        fresh.write_text(re.sub(r"\[[^\[\]{}\"]*\]", lambda found: json.dumps(json.loads(found[0])), text) + "\n")
        fresh.replace(self.path)

    def _read(self) -> dict[str, dict]:
        if not self.path.exists():
            return {}
        content = json.loads(self.path.read_text())
        if content["format"] != FORMAT:
            raise SystemExit(f"{self.path} has the format {content['format']}, and this suite reads {FORMAT}")
        return content["parts"]


def _rounded(value: float | list[float]) -> float | list[float]:
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value) if value >= 1000 or isinstance(value, int) else float(f"{value:.4g}")


def _commit() -> str:
    found = subprocess.run(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, capture_output=True, text=True)
    return found.stdout.strip()


def _java() -> str:
    found = subprocess.run(["java", "--version"], capture_output=True, text=True)
    return " ".join(found.stdout.split()[:2])


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()})"
    return f"{cores}, {gib:.0f} GiB, Python {platform.python_version()}"
