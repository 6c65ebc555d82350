"""Long numbers, and values that are selected many times, cost no more than they must."""

import random
from decimal import Decimal
from itertools import product

import pytest

from hypercell.cql.values import from_python, to_python
from hypercell.cql.values.numbers import EXACT
from hypercell.model.data_types import DECIMAL
from hypercell.model.errors import Code
from hypercell.model.limits import MIB
from hypercell.typed.kernels.value_order import compare
from hypercell.typed.kernels.value_type import compile_type
from hypercell.typed.requests import Action, Assignment, Change, Function, Query, Read, Selector, Write
from tests.support.storage import fails_with
from tests.typed.cluster import int32
from tests.typed.histories import mutation_of, split_rows, table_of
from tests.typed.kernel_table import KernelTable


def table_with(type, values, others=""):
    rows = KernelTable(table_of(f"(k int PRIMARY KEY, v {type}{others})"))
    id = rows.layout.table.by_name["v"].id
    for k, value in enumerate(values):
        write = Write(Change.INSERT, (int32(k),), (), (Assignment(id, Action.SET, value),))
        rows.apply(mutation_of(rows.layout.table, write))
    return rows, Selector(id)


@pytest.mark.long
@pytest.mark.parametrize("functions", [(), (Function.MAX,)], ids=["copies", "aggregates"])
async def test_the_copies_of_one_value_stop_at_the_limit_of_a_row(functions):
    """All of them would take 100 GiB. Only a table with a collection makes copies for a plain read."""
    rows, v = table_with("blob", [bytes(MIB)], "" if functions else ", l list<int>")
    with fails_with(Code.LIMIT_EXCEEDED, "what is selected of one"):
        await rows.read(Read(Query((v,) * 100_000, functions=functions * 100_000)))


def test_long_decimals_compare_by_their_values():
    rng, type = random.Random(1), compile_type(DECIMAL)
    numbers = [Decimal(text) for text in ("0", "1", "1.0", "0.99", "1E+200", "256")]
    numbers += [Decimal(f"{start}{'0' * 200}{end}") for start in ("1.", "0.", "1", "256.") for end in "01"]
    numbers += [Decimal(f"{rng.getrandbits(rng.randrange(400, 700))}E{rng.randrange(-220, 0)}") for _ in range(20)]
    values = [from_python(DECIMAL, signed) for number in numbers for signed in (number, number.copy_negate())]
    values += [value[:4] + (b"\xff" if value[4] >> 7 else b"\0") * 70 + value[4:] for value in values[:16]]
    for a, b in product(values, values):
        assert compare(type, a, b) == to_python(DECIMAL, a).compare(to_python(DECIMAL, b))


async def test_a_sum_of_decimals_of_many_scales_is_exact():
    numbers = [Decimal(f"{number + 1}E{-(number * 7 % 1500) + 20}") for number in range(3000)]
    rows, v = table_with("decimal", [from_python(DECIMAL, number) for number in numbers])
    page, expected = await rows.read(Read(Query((v,), functions=(Function.SUM,)))), Decimal()
    for number in numbers:
        expected = EXACT.add(expected, number)
    assert split_rows(page.rows, 1) == [(from_python(DECIMAL, expected),)]
