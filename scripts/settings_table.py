"""Writes the table of settings in docs/operations.md from hypercell/runtime/settings.py."""

import re
from dataclasses import fields
from pathlib import Path

from hypercell.runtime.settings import Settings, key_of

MANUAL = Path(__file__).parents[1] / "docs" / "operations.md"
HEAD = "| Key | Default | Least | Meaning |\n|---|---|---|---|\n"


def row(setting):
    default = "empty" if setting.default == "" else setting.default
    least = "" if isinstance(setting.default, str) else setting.metadata["least"]
    return f"| `{key_of(setting.name)}` | {default} | {least} | {setting.metadata['meaning']} |\n"


def up_to_date(manual):
    table = HEAD + "".join(map(row, fields(Settings)))
    updated, found = re.subn(re.escape(HEAD) + r"(\|.*\n)*", lambda _: table, manual)
    if found != 1:
        raise ValueError(f"{MANUAL} must have one table that begins\n{HEAD}")
    return updated


if __name__ == "__main__":
    MANUAL.write_text(up_to_date(MANUAL.read_text()))
