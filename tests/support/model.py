"""What a table must answer, said as plainly as possible: the oracle for the engine.

Each operation takes effect at once, on a dict of cells. There are no tombstones, files or ranges, so
no answer can depend on them. `now` must never go back. Input is taken to be valid.
`return_deletes` is not modelled.
"""

from copy import copy, deepcopy
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import re2

from hypercell.model.cells import Flag
from hypercell.model.scanspec import MAX_TIME, Column, Match, RowInterval, ScanSpec
from hypercell.model.units import SECOND

_EQUAL = ("=", "<=", ">=")  # the relations that hold between equal values


class Found(NamedTuple):
    row: bytes
    family: str
    qualifier: bytes
    value: bytes
    timestamp: int


class Model:
    def __init__(self, schema):
        self.families = {family.id: family for family in schema.families}
        # (row, family id, qualifier) -> {timestamp: value}. A counter has at most one version, an int.
        self.cells = {}

    def write(self, now, row, family, qualifier, value, timestamp, flag):
        """Apply one operation, whose revision is `now`."""
        if timestamp is None:
            timestamp = now if flag == Flag.INSERT else MAX_TIME
        key = row, (0 if flag == Flag.DELETE_ROW else self._id(family)), qualifier
        if flag == Flag.INSERT:
            self._insert(now, key, value, timestamp)
        else:
            self._delete(key, timestamp, flag)

    def delete_rows(self, intervals):
        tests = [*map(_row_interval, intervals)]
        gone = {key for key in self.cells if any(contains(Found(*key, b"", 0)) for contains in tests)}
        self.cells = {key: versions for key, versions in self.cells.items() if key not in gone}

    def check_and_mutate(self, now, row, conditions, writes):
        """Apply writes to `row` from revision `now` on, each so that it wins over all that the row holds.

        Return whether the conditions held, or None if a counter would overflow.
        """
        if not all(self._holds(now, row, *condition) for condition in conditions):
            return False
        if self._overflows(now, row, writes):
            return None
        before = {key: self._visible(now, key, ScanSpec())[:1] for key in self.cells}
        for _, name, column, value, timestamp, flag in writes:
            options = self.families[self._id(name)].options if flag == Flag.INSERT else None
            if options and options.time_order_desc and not options.counter:
                self.write(now, row, name, column, b"", MAX_TIME, Flag.DELETE_CELL)
                now += 1
            elif options and not options.counter:
                for best in before.get((row, self._id(name), column), ()):
                    timestamp = best.timestamp if best.timestamp < 0 else max(now, best.timestamp + 1)
            self.write(now, row, name, column, value, timestamp, flag)
            now += 1
        return True

    def _overflows(self, now, row, writes):
        trial = copy(self)
        trial.cells = deepcopy({key: versions for key, versions in self.cells.items() if key[0] == row})
        for revision, (_, name, column, value, timestamp, flag) in enumerate(writes, now):
            if flag == Flag.INSERT and self.families[self._id(name)].options.counter and value[:1] != b"=":
                if trial.increment(revision, row, name, column, _counted(0, value)) is None:
                    return True
            elif timestamp is None:  # a delete with a timestamp is not counted on to make room
                trial.write(revision, row, name, column, value, timestamp, flag)
        return False

    def increment(self, now, row, family, qualifier, amount):
        """Return the new total, or None if it does not fit and is refused."""
        if not -(2**63) <= int(self._latest(now, row, family, qualifier) or 0) + amount < 2**63:
            return None
        self.write(now, row, family, qualifier, b"%d" % amount, None, Flag.INSERT)
        return int(self._latest(now, row, family, qualifier))

    def alter(self, now, schema):
        old, self.families = self.families, {family.id: family for family in schema.families}
        self.cells = {
            key: _retained(_unexpired(versions, old[key[1]].options, now), self.families[key[1]].options, now)
            for key, versions in self.cells.items()
            if key[1] in self.families
        }

    def scan(self, now, spec):
        found = [cell for cells in self._scans(now, spec) for cell in cells]
        return [cell._replace(value=b"") for cell in found] if spec.keys_only else found

    def _scans(self, now, spec):
        """Return the cells of each interval."""
        intervals = self._intervals(spec)
        if self._uses_index(spec.predicates):
            separate = intervals
            intervals = [lambda cell: any(contains(cell) for contains in separate)]
        keys = sorted(self.cells)
        if self._picks_rows(spec):
            rows, spec = self._picked_rows(now, spec), replace(spec, predicates=())
            keys = [key for key in keys if key[0] in rows]
        cells = [cell for key in keys for cell in self._visible(now, key, spec) if _wanted(cell, spec)]
        if spec.reverse:
            intervals, cells = intervals[::-1], sorted(cells, key=lambda cell: cell.row, reverse=True)
        return [_limited([cell for cell in cells if contains(cell)], spec) for contains in intervals]

    def count(self, now, spec):
        """Count each row once; but where limits or offsets make each interval a scan of its own, once for each."""
        if not (spec.row_limit or spec.row_offset or spec.cell_limit or spec.cell_offset):
            return len({cell.row for cell in self.scan(now, spec)})
        return sum(len({cell.row for cell in cells}) for cells in self._scans(now, spec))

    def _holds(self, now, row, family, qualifier, relation, value):
        if value is None:
            columns = [key[2] for key in self.cells if key[:2] == (row, self._id(family))]
            tested = columns if qualifier is None else [qualifier]
            return any(self._latest(now, row, family, each) is not None for each in tested) == (relation == "!=")
        found = self._latest(now, row, family, qualifier or b"")
        if isinstance(value, int):
            found = int(found or 0)
        if found is None:
            return relation == "!="
        return relation in (("<", "<=", "!=") if found < value else (">", ">=", "!=") if found > value else _EQUAL)

    def _latest(self, now, row, family, qualifier):
        key = row, self._id(family), qualifier
        versions = self._visible(now, key, ScanSpec()) if key in self.cells else []
        return versions[0].value if versions else None

    def _uses_index(self, predicates):
        def serves(predicate, by_value):
            family = self.families[self._id(predicate.family)]
            pattern = predicate.value if by_value else predicate.qualifier
            if pattern and pattern.match is Match.REGEX and not re2.match(rb"\^\w", pattern.text):
                return False
            return bool(predicate.value) == by_value and (family.value_index if by_value else family.qualifier_index)

        return predicates and any(all(serves(each, by_value) for each in predicates) for by_value in (True, False))

    def _picks_rows(self, spec):
        """Predicates pick cells only where those answer the question: no AND, and no other selection."""
        tested = {Column(predicate.family) for predicate in spec.predicates}
        selects_others = spec.columns and set(spec.columns) != tested
        return tested and (
            spec.pick_rows or len(_clauses(spec)) > 1 or selects_others or self._uses_index(spec.predicates)
        )

    def _picked_rows(self, now, spec):
        """A predicate tests the versions that the time window and the version limit let through."""
        window = ScanSpec(start_time=spec.start_time, end_time=spec.end_time, versions=spec.versions)
        seen = [cell for key in self.cells for cell in self._visible(now, key, window)]
        clauses = (ScanSpec(predicates=tuple(clause)) for clause in _clauses(spec))
        return set.intersection(*({cell.row for cell in seen if _wanted(cell, clause)} for clause in clauses))

    def _id(self, name):
        (number,) = (family.id for family in self.families.values() if family.name == name)
        return number

    def _insert(self, now, key, value, timestamp):
        options = self.families[key[1]].options
        versions = _unexpired(self.cells.get(key, {}), options, now)
        if options.counter:
            versions = {max([timestamp, *versions]): _counted(sum(versions.values()), value)}
        elif options.time_order_desc:
            versions.setdefault(timestamp, value)
        else:
            versions[timestamp] = value
        self.cells[key] = _retained(versions, options, now)

    def _delete(self, target, bound, flag):
        for key, versions in self.cells.items():
            if flag == Flag.DELETE_ROW:
                hit = key[0] == target[0]
            elif flag == Flag.DELETE_FAMILY:
                hit = key[:2] == target[:2]
            else:
                hit = key == target
            for timestamp in list(versions):
                if hit and (timestamp == bound if flag == Flag.DELETE_VERSION else timestamp <= bound):
                    del versions[timestamp]

    def _visible(self, now, key, spec):
        """Return a column's versions that pass the TTL, the time window, `versions` and `value_regexp`."""
        row, number, qualifier = key
        name, options = self.families[number].name, self.families[number].options
        versions = _unexpired(self.cells[key], options, now)
        times = [time for time in _ranked(versions, options) if spec.start_time <= time < spec.end_time]
        if options.counter:
            totals = [Found(row, name, qualifier, b"%d" % versions[time], time) for time in times]
            return [cell for cell in totals if not spec.regexp_tests_counters or _search(spec.value_regexp, cell.value)]
        cells = [Found(row, name, qualifier, versions[time], time) for time in times[: spec.versions or None]]
        return [cell for cell in cells if _search(spec.value_regexp, cell.value)]

    def _intervals(self, spec):
        """Return a test of membership for each scan that the spec stands for, in order."""
        if spec.cell_intervals:
            return [self._cell_interval(interval) for interval in spec.cell_intervals]
        intervals = spec.row_intervals or [RowInterval()]
        singles = [i for i in intervals if spec.scan_and_filter_rows and i.start == i.end != b""]
        tests = [_row_interval(interval) for interval in intervals if interval not in singles]
        if singles:
            tests.append(lambda cell: any(cell.row == interval.start for interval in singles))
        return tests

    def _cell_interval(self, interval):
        start = self._bound(interval.start_row, interval.start_column)
        end = self._bound(interval.end_row, interval.end_column)
        start_inclusive = interval.start_inclusive or not interval.start_column
        end_inclusive = interval.end_inclusive or not interval.end_column

        def contains(cell):
            key = cell.row, self._id(cell.family), cell.qualifier
            return _before(start, key[: len(start)], start_inclusive) and (
                not interval.end_row or _before(key[: len(end)], end, end_inclusive)
            )

        return contains

    def _bound(self, row, column):
        """Return as much of a key as a bound gives. It stands for every key that starts so."""
        family, colon, qualifier = column.partition(b":")
        if not column:
            return (row,)
        return (row, self._id(family.decode()), qualifier) if colon else (row, self._id(family.decode()))


def _unexpired(versions, options, now):
    return {time: value for time, value in versions.items() if not options.ttl or time >= now - options.ttl * SECOND}


def _ranked(versions, options):
    """Return the timestamps in the order of a scan. They rank as unsigned, so a negative one is the newest."""
    return sorted(versions, key=lambda time: time % 2**64, reverse=not options.time_order_desc)


def _retained(versions, options, now):
    versions = _unexpired(versions, options, now)
    return {time: versions[time] for time in _ranked(versions, options)[: options.max_versions or None]}


def _counted(total, change):
    """Apply `n`, `+n`, `-n` or `=n`. A sum wraps."""
    text = change.decode().strip().lower() or "0"
    if text.startswith("="):
        total, text = 0, text[1:]
    return (total + int(text, 16 if "x" in text else 10) + 2**63) % 2**64 - 2**63


def _before(a, b, or_equal):
    return a <= b if or_equal else a < b


def _row_interval(interval):
    return lambda cell: (
        _before(interval.start, cell.row, interval.start_inclusive)
        and (not interval.end or _before(cell.row, interval.end, interval.end_inclusive))
    )


def _clauses(spec):
    """Return lists of predicates. A row has to meet one of each list."""
    clauses = [[]]
    for predicate in spec.predicates:
        if clauses[-1] and spec.and_predicates and not predicate.or_previous:
            clauses.append([])
        clauses[-1].append(predicate)
    return clauses


def _wanted(cell, spec):
    """Apply `row_regexp`, selectors and predicates. Those of a family are ORed, and a bare selector adds none."""
    named = [item.family for item in (*spec.columns, *spec.predicates)]
    verdicts = [_matches(c.qualifier, cell.qualifier) for c in spec.columns if c.family == cell.family and c.qualifier]
    verdicts += [
        _matches(p.qualifier, cell.qualifier) and _matches(p.value, cell.value)
        for p in spec.predicates
        if p.family == cell.family
    ]
    selected = not named or cell.family in named
    return selected and (not verdicts or any(verdicts)) and _search(spec.row_regexp, cell.row)


def _matches(pattern, text):
    if pattern is None:
        return True
    if pattern.match is Match.REGEX:
        return _search(pattern.text, text)
    return text.startswith(pattern.text) if pattern.match is Match.PREFIX else text == pattern.text


def _search(regexp, text):
    return not regexp or re2.search(regexp, text) is not None


def _limited(cells, spec):
    """Apply the offsets and limits to one interval's cells. `row_limit` counts from the first row returned."""
    cells = _slice_rows(cells, spec.row_offset, None)
    families = groupby(cells, lambda cell: (cell.row, cell.family))
    cells = [cell for _, family in families for cell in list(family)[: spec.cell_limit_per_family or None]]
    cells = _slice_rows(cells[spec.cell_offset :], 0, spec.row_limit or None)
    return cells[: spec.cell_limit or None]


def _slice_rows(cells, start, stop):
    rows = set(list(dict.fromkeys(cell.row for cell in cells))[start:stop])
    return [cell for cell in cells if cell.row in rows]
