"""A cluster's settings: DIR/hypercell.toml, overridden by `--set`."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.settings import Settings
from hypercell.service.options import split_assignments


def chosen_settings(directory: Path, assignments: list[str]) -> dict[str, str]:
    """Return the valid keys and values that differ from the defaults."""
    chosen = _read(directory / "hypercell.toml") | split_assignments(assignments)
    Settings.parse(chosen)
    return chosen


def _read(path: Path) -> dict[str, str]:
    try:
        values = dict(_flatten(tomllib.loads(path.read_text("utf-8-sig"))))
        Settings.parse(values)
    except FileNotFoundError:
        return {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        cause = f'{path} is not valid TOML: {error}; text, and a value with a unit such as "2GiB", need quotes'
        raise HypercellError(Code.BAD_CONFIGURATION, cause) from None
    except HypercellError as error:
        raise HypercellError(error.code, f"{path}: {error.cause}") from None
    return values


def _flatten(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(value)
