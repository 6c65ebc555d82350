"""The text of a field, loaded into a typed column of any type."""

import pyarrow as pa

from hypercell.bulk.kernels.arrow_values import Values
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.typed.arrow_rows import ArrowColumns
from hypercell.bulk.typed.fitting import fit
from hypercell.bulk.typed.value_text import to_text
from hypercell.cql.results import pack_rows
from hypercell.cql.values import validate
from tests.analytics.typed_values import readable_value
from tests.cql.samples import TYPES
from tests.fuzz.fuzzer import Fuzzer, Refused
from tests.fuzz.loading import DATES
from tests.fuzz.mutation import mutated_text

_WORDS = [*DATES, b"-1.50e+30", b"1e-2147483648", b"::ffff:1.2.3.4", b"P1Y2W3DT4H5.5S", b'[{"x": null}, "1"]', b"0x00"]


def _decoded(type, value):
    return ArrowColumns(["c"], [type]).decode((pack_rows([[value]]), 1))["c"]


def mutated_field(rng):
    name = rng.choice([*TYPES])
    text = to_text(_decoded(TYPES[name], readable_value(rng, TYPES[name])), TYPES[name])[0].as_py().encode()
    return name, mutated_text(rng, rng.choice([text, text, rng.choice(_WORDS)]), _WORDS).decode(errors="replace")


def check_field(given):
    """What is accepted is a valid value, and comes back as a whole array."""
    type, text = TYPES[given[0]], given[1]
    try:
        fitted = fit(pa.array([text]), type, LoadSpec(timestamp_unit="ms", time_zone="Europe/Oslo"))
    except ValueError:
        raise Refused from None
    value = Values(type, fitted).serialize(0)
    assert value is None or validate(type, value) == value
    _decoded(type, value).validate(full=True)


FUZZERS = {"typed_fields": Fuzzer(mutated_field, check_field, 500)}
