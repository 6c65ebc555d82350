"""Reads the options of keyspaces and tables, and checks the maps among them.

As in Cassandra, an unknown option or one of the wrong form is a syntax error, and a bad value a configuration error.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from hypercell.cql.errors import ConfigurationError, CqlSyntaxError, shown
from hypercell.cql.syntax import ast
from hypercell.cql.values.numbers import parse_double
from hypercell.cql.values.serialized import BadValue
from hypercell.model.typed_schema import TextMap

MAX_INT = 2**31 - 1
MAX_LONG = 2**63 - 1


def refuse_unknown(options: ast.Options, known: Container[str]) -> None:
    for name in options:
        if name not in known:
            raise CqlSyntaxError(f"there is no option {shown(name)}")


def get_text(options: ast.Options, name: str) -> str:
    if not isinstance(value := options[name], str):
        raise CqlSyntaxError(f"the option {name} takes a single value, not a map")
    return value


def get_map(options: ast.Options, name: str) -> dict[str, str]:
    if isinstance(value := options[name], str):
        raise CqlSyntaxError(f"the option {name} takes a map")
    return dict(value)


def get_boolean(options: ast.Options, name: str) -> bool:
    if (text := get_text(options, name).lower()) not in ("1", "true", "yes", "0", "false", "no"):
        raise CqlSyntaxError(f"the option {name} takes true or false, not {shown(text)}")
    return text in ("1", "true", "yes")


def get_integer(options: ast.Options, name: str) -> int:
    number = as_integer(text := get_text(options, name))
    if number is None or not -MAX_INT - 1 <= number <= MAX_INT:
        raise CqlSyntaxError(f"the option {name} takes an integer of 32 bits, not {shown(text)}")
    return number


def get_number(options: ast.Options, name: str) -> float:
    if (number := as_number(text := get_text(options, name))) is None:
        raise CqlSyntaxError(f"the option {name} takes a number, not {shown(text)}")
    return number


def as_integer(text: str) -> int | None:
    return int(text) if re.fullmatch("[+-]?[0-9]{1,40}", text) else None


def as_number(text: str) -> float | None:
    try:
        return parse_double(text)
    except BadValue:
        return None


def text_map(entries: Mapping[str, str]) -> TextMap:
    return tuple(sorted(entries.items()))


class Rule(NamedTuple):
    """What one entry of a map may be."""

    wanted: str
    allows: Callable[[str], object]


def integer(least: int, most: int = MAX_INT) -> Rule:
    wanted = f"an integer from {least} to {most}"
    return Rule(wanted, lambda text: (number := as_integer(text)) is not None and least <= number <= most)


def choice(*words: str, any_case: bool = True) -> Rule:
    spellings = {word.upper() for word in words} if any_case else set(words)
    return Rule(" or ".join(words), lambda text: (text.upper() if any_case else text) in spellings)


ANYTHING = Rule("anything", lambda _: True)
BOOLEAN = choice("true", "false")
NUMBER = Rule("a number", lambda text: as_number(text) is not None)


def check_entries(owner: str, entries: Mapping[str, str], rules: Mapping[str, Rule]) -> None:
    for name, text in entries.items():
        if name not in rules:
            raise ConfigurationError(f"{owner} has no option {shown(name)}")
        if not rules[name].allows(text):
            raise ConfigurationError(f"the option {name} of {owner} must be {rules[name].wanted}, not {shown(text)}")


def take_class(entries: dict[str, str], option: str, package: str, known: Mapping[str, object]) -> str:
    """Remove the entry `class`, and return the short name of the class."""
    if "class" not in entries:
        raise ConfigurationError(f"the option {option} needs a 'class'")
    if (name := entries.pop("class").removeprefix(package)) not in known:
        raise ConfigurationError(f"the class of {option} must be one of {', '.join(known)}, not {shown(name)}")
    return name
