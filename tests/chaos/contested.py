"""A few rows that all clients fight over, with atomic changes and plain writes. Each must stay linearizable.

Such a row is a register (one cell in `v`) or a counter (in `t`). They lie among the other rows, so they
split and move with them, and every get and scan that meets one counts as a read of it.
"""

from collections import defaultdict

from hypercell.model.cells import Flag
from tests.chaos.history import Violation
from tests.chaos.linearizability import Operation, first_impossible

REGISTER, TOTAL = b"v", b"t"
INITIAL = {REGISTER: None, TOTAL: 0}


class ContestedRows:
    def __init__(self, rows, clock, increments=True):
        """An increment returns the new total, which CQL cannot do."""
        self._increments = increments
        self.families = {row: (REGISTER, TOTAL)[at % 2] for at, row in enumerate(rows)}
        self._clock = clock
        self._histories = defaultdict(list)
        self._known = {}  # by row: the last value that anyone saw or wrote

    def choose(self, rng, row, value):
        """Return the kind and arguments of a change. `value` has not been written before."""
        plain = rng.random() < 0.2
        if self.families[row] == TOTAL:
            return "add" if plain or not self._increments else "increment", (1,)
        return ("put", (rng.choice([value, value, None]),)) if plain else ("swap", (self._known.get(row), value))

    async def change(self, driver, row, kind, arguments):
        operation = Operation(kind, arguments, self._clock(), None)
        try:
            answer = await _send(driver, row, kind, *arguments)
            operation = operation._replace(ended=self._clock(), answer=answer)
        finally:
            self._histories[row].append(operation)
        if kind == "put" or answer is True:
            self._known[row] = arguments[-1]

    def take_from(self, read):
        """Note what a read shows of these rows, and return it without that."""
        found = {cell[:2]: cell[3] for cell in read.cells}
        for row, family in self.families.items():
            if read.first <= row <= read.last:
                value = found.get((row, family))
                self._known[row] = state = int(value or 0) if family == TOTAL else value
                self._histories[row].append(Operation("read", (), read.began, read.ended, state))
        return read._replace(cells=[cell for cell in read.cells if self.families.get(cell[0]) != cell[1]])

    def check(self):
        impossible = {row: first_impossible(ops, INITIAL[self.families[row]]) for row, ops in self._histories.items()}
        return [Violation("not linearizable", f"{row}: no order explains {op}") for row, op in impossible.items() if op]


def _send(driver, row, kind, *arguments):
    match kind, *arguments:
        case "swap", expected, value:
            return driver.check_and_put(row, REGISTER, expected, [(row, REGISTER, b"", value)])
        case "put", None:
            return driver.write([(row, REGISTER, b"", b"", None, Flag.DELETE_CELL)])
        case "put", value:
            return driver.write([(row, REGISTER, b"", value)])
        case "increment", amount:
            return driver.increment(row, TOTAL, amount)
        case "add", amount:
            return driver.write([(row, TOTAL, b"", b"%d" % amount)])
