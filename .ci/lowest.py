"""Print pip constraints that hold each requirement in pyproject.toml to the lowest version that it allows."""

import re
import sys
import tomllib
from pathlib import Path

DEVELOPMENT_EXTRAS = {"bench", "lint", "test"}  # only ever installed at the versions in constraints.txt

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
requirements = settings["build-system"]["requires"] + settings["project"]["dependencies"]
for extra, listed in settings["project"]["optional-dependencies"].items():
    if extra not in DEVELOPMENT_EXTRAS:
        requirements += listed

for requirement in requirements:
    if not (found := re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)):
        sys.exit(f"pyproject.toml gives {requirement} no lower bound")
    print(f"{found[1]}=={found[2]}")
