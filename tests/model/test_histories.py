"""A model test is worth only as much as its histories: they must be valid, repeatable, and not mostly empty."""

import dataclasses
import random

from hypercell.clock import SECOND
from hypercell.kernels.packing import Families, Packer
from hypercell.scanspec import ScanSpec
from hypercell.schema_rules import altered_schema, new_schema
from tests.support.histories import random_alter, random_schema, random_spec, random_writes
from tests.support.model import Model


def play(seed):
    """Return each scan with the model's answer. The real packer and schema rules vet every step."""
    rng, now, scans = random.Random(seed), 1_700_000_000 * SECOND, []
    schema = new_schema(random_schema(rng), now)
    model = Model(schema)
    for _ in range(30):
        packer = Packer(Families(schema))
        for write in random_writes(rng, schema, now, model.scan(now, ScanSpec())):
            packer.add(write.row, write.family.encode(), *write[2:])
            model.write(now := now + 1, *write)
        now += rng.randrange(20 * SECOND)
        if rng.random() < 0.3:
            schema, old = altered_schema(schema, random_alter(rng, schema), now), schema
            assert schema != old
            model.alter(now, schema)
        spec = random_spec(rng, schema, now)
        scans.append((spec, model.scan(now, spec)))
    return scans


def test_a_seed_repeats():
    assert play(1) == play(1) != play(2)


def test_every_scan_option_comes_up_in_scans_that_find_cells():
    scans = [scan for seed in range(20) for scan in play(seed)]
    fruitful = [spec for spec, found in scans if found]
    assert len(fruitful) > len(scans) / 2
    fields = dataclasses.fields(ScanSpec)
    unused = [f.name for f in fields if all(getattr(spec, f.name) == f.default for spec in fruitful)]
    assert unused == ["return_deletes"]
