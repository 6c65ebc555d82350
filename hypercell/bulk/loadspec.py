"""The options of a load, whether they come from LOAD DATA, `load_arrow` or Spark."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from hypercell.bulk.formats import Format
from hypercell.model.timestamps import NANOSECONDS_IN, DateOrder, Unit

BINARY = "binary"  # as an encoding: every byte is data, even a byte-order mark or a CR


class OptionNames(NamedTuple):
    """The names of the options in the caller's interface, for error messages."""

    key: str
    timestamp: str
    family: str
    timestamp_unit: str
    date_order: str
    ignore_unknown: str | None
    keep_last: str


HQL_NAMES = OptionNames(
    "ROW_KEY_COLUMN",
    "TIMESTAMP_COLUMN",
    "FAMILY",
    "TIMESTAMP_UNIT = s, ms, us or ns",
    "DATE_ORDER = DMY or MDY",
    "IGNORE_UNKNOWN_COLUMNS",
    "KEEP_LAST",
)
PYTHON_NAMES = OptionNames(
    "`key`",
    "`timestamp`",
    "`family`",
    "`timestamp_unit` as 's', 'ms', 'us' or 'ns'",
    "`date_order`",
    None,
    "`keep_last`",
)


@dataclass(frozen=True)
class KeyField:
    """One part of a row key that is made of fields, padded to `width`."""

    name: str
    width: int = 0
    padding: bytes = b" "
    pad_right: bool = False


@dataclass(frozen=True)
class LoadSpec:
    # How fields map to cells.
    row_key: tuple[KeyField, ...] = ()
    store_key_fields: bool = False
    random_chars: int = 0
    timestamp_field: str | None = None
    timestamp_unit: Unit | None = None  # for numeric timestamps
    date_order: DateOrder | None = None
    family: str | None = None  # for fields whose names have no family
    ignore_unknown_families: bool = False
    adds_families: bool = False  # the cells go to a file, so any family will do

    # Only for typed tables.
    keep_last: bool = False  # of rows with the same key. Otherwise the later ones are errors.
    time_zone: str = "UTC"  # of times that have none

    # How to read a file.
    format: Format | None = None  # None: by the content and the name
    encoding: str | None = None
    separator: bytes = b"\t"
    header_file: str | None = None
    header_line: int | None = None
    single_cell_format: bool = False
    unescape: bool = True
    strip_cr: bool = False

    option_names: OptionNames = HQL_NAMES

    def __post_init__(self) -> None:
        if self.timestamp_unit not in (None, *NANOSECONDS_IN):
            raise ValueError(f"timestamp_unit is 's', 'ms', 'us' or 'ns', not {self.timestamp_unit!r}")
        if self.date_order not in (None, "DMY", "MDY"):
            raise ValueError(f"date_order is 'DMY' or 'MDY', not {self.date_order!r}")
