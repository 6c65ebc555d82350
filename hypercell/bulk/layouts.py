"""Maps the input's fields to the row key, the timestamp and columns, from their names and the load's options."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from hypercell.bulk.formats import UNNAMED_INDEX
from hypercell.bulk.loadspec import KeyField, LoadSpec
from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import UnknownFamily

KEY_NAMES = {"id", "_id", "key", "row", "rowkey"}  # in any letter case

_SYNONYMS = {"rowkey": "row", "columnkey": "column"}
_FAMILY_PREFIX = re.compile(r"[A-Za-z_][\w.-]*:(?![ /])", re.ASCII)  # not `Time (hh:mm)` or `Unnamed: 0`


@dataclass(frozen=True)
class CellLayout:
    """One cell on each line."""

    timestamps: bool
    places: tuple[int, ...] = ()  # the indexes of [timestamp] row column value, if not in that order

    @property
    def timestamp(self) -> int | None:
        return 0 if self.timestamps else None

    @property
    def order(self) -> Sequence[int | None]:
        """For each field that the kernel takes, its index in the input; None if it is not used."""
        return self.places or range(3 + self.timestamps)


@dataclass(frozen=True)
class RowLayout:
    """One row on each line. Fields are identified by their index."""

    width: int
    key: tuple[tuple[int, KeyField], ...]
    timestamp: int | None
    stored: tuple[tuple[int, bytes, bytes], ...]  # each with its family and qualifier

    @property
    def order(self) -> Sequence[int | None]:
        used = {self.timestamp, *(place for place, *_ in (*self.key, *self.stored))}
        return [place if place in used else None for place in range(self.width)]


Layout = CellLayout | RowLayout


class Naming(Enum):
    HYPERTABLE = auto()  # a `#` header: the first field is the key, and each other names a family
    ORDERED = auto()
    UNORDERED = auto()  # the keys of JSON objects


class FieldError(HypercellError, ValueError):
    """The fields do not fit the options. `name` is the field, if an option named it."""

    def __init__(self, code: Code, cause: str, name: str | None = None) -> None:
        super().__init__(code, cause)
        self.name = name


def is_cell_header(names: Sequence[str], *, exact: bool = False) -> bool:
    """Whether these are `[timestamp] row column value`: unless `exact`, in any order and letter case."""
    found = [_SYNONYMS.get(name, name) for name in (names if exact else map(str.lower, names))]
    usual = ["timestamp"] * (len(names) == 4) + ["row", "column", "value"]
    return found == usual if exact else sorted(found) == sorted(usual)


def matching(wanted: str, names: Iterable[str]) -> str | None:
    """Return the name that is `wanted`, or else the only one that differs from it just in letter case."""
    near = {name for name in names if name.lower() == wanted.lower()}
    return wanted if wanted in near else near.pop() if len(near) == 1 else None


class Planner:
    """Chooses the key, timestamp and family from the first fields seen, and keeps them for all later batches and files.

    `families` maps the table's family names to ids. `index` names the fields that the input itself marks as its key.
    """

    def __init__(
        self,
        spec: LoadSpec,
        families: Mapping[bytes, int],
        names: Sequence[str],
        remark: Callable[[str], None],
        naming: Naming = Naming.ORDERED,
        index: Sequence[str] = (),
    ) -> None:
        self._spec, self._remark, self._naming = spec, remark, naming
        self._ids = {} if spec.adds_families else {name.decode(): number for name, number in families.items()}
        self._options = spec.option_names
        self.is_key_assumed = False  # the key was chosen only because it is the first field
        self._time = self._find(spec.timestamp_field, names, self._options.timestamp) if spec.timestamp_field else None
        self._key = [replace(part, name=self._find(part.name, names, self._options.key)) for part in spec.row_key]
        self._cell_fields = self._find_cell_fields(names)
        self._key = self._key or [KeyField(name) for name in self._default_key(names, index)]
        stored = [names[place] for place in self._stored_places(names) if names[place]]
        if not (stored or self._cell_fields or naming is Naming.UNORDERED):
            raise _field_error(f"the data has no field to store, beside {_listed(names)}")
        self._family = self._plain_family(stored)
        self._loose_case = self._family is None or len(stored) == 1  # else a field `F` would match a family `f`

    @property
    def is_cell_layout(self) -> bool:
        return bool(self._cell_fields)

    @property
    def has_timestamps(self) -> bool:
        return bool(self._time) or len(self._cell_fields) == 4

    @property
    def key(self) -> str:
        """Describe the row key."""
        return " + ".join(_listed([part.name]) or "(the first field, which has no name)" for part in self._key)

    def layout(self, names: Sequence[str]) -> Layout:
        """Key or timestamp fields that are missing from `names` get indexes after the last name."""
        if self._naming is not Naming.HYPERTABLE:
            for name, count in Counter(filter(None, names)).items():
                if count > 1:
                    raise _field_error(f"the data has {count} fields named {name!r}")
        needed = self._cell_fields or [*(part.name for part in self._key), *filter(None, [self._time])]
        names = [*names, *(name for name in dict.fromkeys(needed) if name not in names)]
        if self._cell_fields:
            self._refuse_other_fields(names, self._cell_fields)
            return CellLayout(len(needed) == 4, tuple(map(names.index, needed)))
        key = tuple((names.index(part.name), part) for part in self._key)
        return RowLayout(len(names), key, names.index(self._time) if self._time else None, self._stored(names))

    def advice(self, has_plain_name: bool) -> str:
        """Say how to load a field whose family the table lacks."""
        ways = [f"give {self._options.family} for the fields that name none"] * has_plain_name
        ways += [f"give {self._options.ignore_unknown} to skip it"] if self._options.ignore_unknown else []
        return f"the table has {_listed(self._ids)}; " + ", or ".join([*ways, "add the family"])

    def _find(self, wanted: str, names: Sequence[str], option: str) -> str:
        """As in Hypertable, an option may name a field by its family alone."""
        by_family = next((name for name in names if name.partition(":")[0] in (wanted, _SYNONYMS.get(wanted))), None)
        if found := wanted if wanted in names else by_family or matching(wanted, names):
            return found
        raise _field_error(f"the data has no field {wanted!r}; give {option} as one of {_listed(names)}", wanted)

    def _find_cell_fields(self, names: Sequence[str]) -> list[str]:
        """Return the names of [timestamp] row column value, if each record is a cell."""
        is_hypertable_tsv = self._naming is Naming.HYPERTABLE
        by_role = {_SYNONYMS.get(name.lower(), name.lower()): name for name in names}
        key = self._key[0].name if self._key else by_role.get("row")
        may_be_cells = is_cell_header(names, exact=True) if is_hypertable_tsv else self._spec.family is None
        if not (may_be_cells and key and {"column", "value"} <= by_role.keys()):
            return []
        fields = [*filter(None, [self._time or by_role.get("timestamp")]), key, by_role["column"], by_role["value"]]
        is_plain_key = self._key in ([], [KeyField(key)]) and len(set(fields)) == len(fields)
        if is_plain_key and not _other_fields(names, fields):
            return fields
        if not is_hypertable_tsv and (key != by_role.get("row") or {"column", "value"} <= self._ids.keys()):
            return []
        if not is_plain_key:
            raise _field_error(f"each line is a cell, with a row key of its own; leave out {self._options.key}")
        return fields

    def _refuse_other_fields(self, names: Sequence[str], fields: Sequence[str]) -> None:
        if (others := _other_fields(names, fields)) and not self._spec.ignore_unknown_families:
            skip = f", or {self._options.ignore_unknown} to skip it" if self._options.ignore_unknown else ""
            raise _field_error(
                f"the fields row, column and value make each record a cell, which has no place for {others[0]!r}; "
                f"give {self._options.family} to store each field as a column{skip}"
            )

    def _default_key(self, names: Sequence[str], index: Sequence[str]) -> Sequence[str]:
        """The first field is the key, unless another looks more like one. Raise if that is ambiguous."""
        if self._cell_fields:
            return [self._cell_fields[-3]]
        if not names:
            raise _field_error("the data has no fields")
        first, plain = names[0], [name for name in names if name and not self._family_of(name)]
        likely = [name for name in plain if name.lower() in KEY_NAMES and name != self._time]
        if index and not (likely and index[0].startswith(UNNAMED_INDEX)):
            return index
        if self._naming is Naming.HYPERTABLE or first.lower() in KEY_NAMES:
            return [first]
        is_no_key = first == self._time or (":" in first and first not in plain)
        if len(likely) == 1 and (is_no_key or not first or self._naming is Naming.UNORDERED):
            return likely
        others = likely or [name for name in plain if is_no_key and name != self._time]
        if others and (likely or not self._spec.ignore_unknown_families):
            choices = " or ".join(f"{self._options.key} = {name!r}" for name in (others[0], first) if name)
            raise _field_error(f"the row key could be {others[0]!r}, though it is not the first field; give {choices}")
        self.is_key_assumed = True
        return [first]

    def _plain_family(self, stored: Sequence[str]) -> str | None:
        """Return the family of the fields whose names have none."""
        if (given := self._spec.family) is not None:
            if not (self._spec.adds_families or given in self._ids):
                cause = f"unknown column family {given!r}; give {self._options.family} as one of {_listed(self._ids)}"
                raise UnknownFamily(Code.BAD_KEY, cause)
            return given
        if self._naming is Naming.HYPERTABLE or len(self._ids) != 1:
            return None
        # If some fields name their family, IGNORE_UNKNOWN_COLUMNS is meant to skip the others.
        skips = self._spec.ignore_unknown_families and any(name.partition(":")[0] in self._ids for name in stored)
        return None if skips else next(iter(self._ids))

    def _family_of(self, name: str) -> str | None:
        return matching(name.partition(":")[0], self._ids)

    def _stored_places(self, names: Sequence[str]) -> list[int]:
        taken = [self._time, *(part.name for part in self._key if not self._spec.store_key_fields)]
        places = {names.index(name) for name in taken if name is not None}
        return [place for place in range(len(names)) if place not in places]

    def _stored(self, names: Sequence[str]) -> tuple[tuple[int, bytes, bytes], ...]:
        columns: list[tuple[int, str, str]] = []
        for place in self._stored_places(names):
            if _is_index(names[place], place):
                self._remark("the data frame's index has no name, so it was not stored")
            elif column := self._column(names[place]):
                columns.append((place, *column))
        if self._naming is not Naming.HYPERTABLE:
            for (family, qualifier), count in Counter(column[1:] for column in columns if column[1]).items():
                if count > 1:
                    raise _field_error(f"{count} fields stand for the column {f'{family}:{qualifier}'!r}")
        if self._ids:  # a server writes a row's cells fastest in storage order
            columns.sort(key=lambda column: (self._ids.get(column[1], 0), column[2]))
        return tuple((place, _encoded(family), _encoded(qualifier)) for place, family, qualifier in columns)

    def _column(self, name: str) -> tuple[str, str] | None:
        """Return a field's family and qualifier, or None to skip it. The kernel refuses a value that has no name."""
        prefix, colon, qualifier = name.partition(":")
        if not name:
            return "", ""
        if self._spec.family is not None and not colon:
            return self._spec.family, name
        if family := self._family_of(name) if colon or self._loose_case or name in self._ids else None:
            if family != prefix:
                self._remark(f"the field {name!r} was stored as {family + colon + qualifier!r}")
            return family, qualifier
        if self._family is not None and not _FAMILY_PREFIX.match(name):
            return self._family, name
        if self._spec.ignore_unknown_families and not self._spec.adds_families:
            return None
        if self._spec.adds_families or self._naming is Naming.HYPERTABLE:
            return prefix, qualifier  # as in Hypertable, it is an error only on a line with a value for it
        is_plain = not _FAMILY_PREFIX.match(name)
        cause = f"unknown column family {name!r}" if is_plain else f"unknown column family {prefix!r}, in {name!r}"
        if is_plain and self.is_key_assumed:
            cause += f" (if it is the row key, give {self._options.key} = {name!r})"
        raise UnknownFamily(Code.BAD_KEY, f"{cause}; {self.advice(is_plain)}")


def _is_index(name: str, place: int) -> bool:
    return name.startswith(UNNAMED_INDEX) or (place == 0 and not name)


def _other_fields(names: Sequence[str], cell_fields: Sequence[str]) -> list[str]:
    """Return the fields that a cell has no use for. An export's `revision` is ignored: only servers assign it."""
    known = {*cell_fields, "revision"}
    return [name for place, name in enumerate(names) if not (name in known or _is_index(name, place))]


def _field_error(cause: str, name: str | None = None) -> FieldError:
    return FieldError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause, name)


def _listed(names: Iterable[str], most: int = 20) -> str:
    shown = [repr(name[:80])[1:-1] for name in names if name]
    return ", ".join(shown[:most]) + ", ..." * (len(shown) > most)


def _encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
