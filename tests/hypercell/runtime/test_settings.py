import random
import re
import tomllib
from pathlib import Path

import pytest

from hypercell.model.errors import HypercellError
from hypercell.model.release import RELEASE
from hypercell.runtime.quantities import SIZE_UNITS, parse_size, parse_time, size_text, time_text
from hypercell.runtime.settings import DEFINITIONS, Settings
from hypercell.service.roles import PURPOSES
from hypercell_hsh.options import parse_options


def test_the_release_is_that_of_the_package():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert project["version"] == RELEASE


def test_sizes_and_times_take_units_and_bare_numbers_keep_their_meaning():
    sizes = {"2GiB": 2**31, "512MB": 512_000_000, "1.5 kib": 1536, "3KB": 3000, "7B": 7, "4_000": 4000, ".5TiB": 2**39}
    assert {text: parse_size(text) for text in sizes} == sizes
    times = {"10s": 10, "5m": 300, "5 min": 300, "7d": 604_800, "1.1h": 3960, "300ms": 0.3, "50us": 5e-5, "1e3": 1000}
    assert {text: parse_time(text) for text in times} == times
    assert [parse_options(["--dir=d", "-t", text]).timeout for text in ("1500", "2m")] == [1.5, 120]


def test_what_is_printed_reads_back_exactly():
    assert [*map(size_text, (0, 1, 2**30, 4 * 10**9, 1536 * 2**20))] == ["0", "1B", "1GiB", "4GB", "1536MiB"]
    assert [*map(time_text, (0.0, 0.001, 0.5, 90, 600.0, 86400.0))] == ["0", "1ms", "500ms", "90s", "10m", "1d"]
    rng = random.Random(1)
    for _ in range(500):
        size = rng.randrange(5000) * rng.choice([*SIZE_UNITS.values()])
        seconds = round(10 ** rng.uniform(-8, 8), rng.randrange(12))
        assert (parse_size(size_text(size)), parse_time(time_text(seconds))) == (size, seconds)


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("memory.budget", "2G", "has an ambiguous unit in '2G'; write 2GiB for powers of 1024, or 2GB for"),
        ("memory.budget", "512Mb", "has an ambiguous unit"),
        ("memory.budget", "10s", "must be a whole number of bytes, or a number with one unit (B, kB, KiB,"),
        ("memory.budget", "1.5", "must be a whole number of bytes"),
        ("memory.budget", "1,5GiB", "must be a whole number of bytes"),
        ("memory.budget", "-1GiB", "must be a whole number of bytes"),
        ("memory.budget", "1MB", "must be a number of at least 1MiB, not '1MB'"),
        ("memory.budget", "9999999TiB", "is too large"),
        ("session.timeout", "5M", "must be a number of seconds, or a number with one unit (us, ms, s, m, h or d)"),
        ("session.timeout", "1h30m", "must be a number of seconds"),
        ("session.timeout", "2GiB", "must be a number of seconds"),
        ("session.timeout", "nan", "must be a number of at least 500ms"),
        ("session.timeout", "inf", "is too large"),
        ("compaction.min_files", "4k", "must be a whole number, not '4k'"),
    ],
)
def test_a_bad_value_names_its_setting_and_its_fault(key, text, message):
    with pytest.raises(HypercellError, match=re.escape(f"'{key}' {message}")):
        Settings.parse({key: text})


def test_every_setting_has_roles_and_reads_its_own_default():
    assert all(each.roles and {*each.roles} <= {*PURPOSES} for each in DEFINITIONS.values())
    assert Settings.parse({key: each.kind.text(each.default) for key, each in DEFINITIONS.items()}) == Settings()
