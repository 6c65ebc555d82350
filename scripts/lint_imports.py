"""Runs import-linter on a copy of the source in which each Cython file is a Python module with the same imports."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
IMPORT = re.compile(r"^from (hypercell[\w.]*) c?import ", re.MULTILINE)

with tempfile.TemporaryDirectory() as copy:
    for package in [ROOT / "hypercell", *ROOT.glob("*/hypercell_*/")]:
        shutil.copytree(package, Path(copy, package.name), ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for kernel in [*Path(copy).rglob("*.pyx"), *Path(copy).rglob("*.pxd")]:
        with kernel.with_suffix(".py").open("a") as module:
            module.writelines(f"import {name}\n" for name in IMPORT.findall(kernel.read_text()))
    linter = Path(sys.executable).with_name("lint-imports")
    sys.exit(subprocess.run([linter, "--no-cache", ROOT / ".importlinter"], cwd=copy).returncode)
