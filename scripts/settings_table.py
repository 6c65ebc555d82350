"""Writes the table of settings in docs/operations.md from hypercell/runtime/settings.py."""

import re
from pathlib import Path

from hypercell.runtime.settings import DEFINITIONS

MANUAL = Path(__file__).parents[1] / "docs" / "operations.md"
HEAD = "| Key | Default | Least | Meaning |\n|---|---|---|---|\n"


def row(key, setting):
    least = "" if setting.least is None else setting.kind.text(setting.least)
    return f"| `{key}` | {setting.kind.text(setting.default) or 'empty'} | {least} | {setting.meaning} |\n"


def up_to_date(manual):
    table = HEAD + "".join(row(*each) for each in DEFINITIONS.items())
    updated, found = re.subn(re.escape(HEAD) + r"(\|.*\n)*", lambda _: table, manual)
    if found != 1:
        raise ValueError(f"{MANUAL} must have one table that begins\n{HEAD}")
    return updated


if __name__ == "__main__":
    MANUAL.write_text(up_to_date(MANUAL.read_text()))
