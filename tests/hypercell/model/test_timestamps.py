from datetime import UTC, datetime

import pytest

from hypercell.model.timestamps import AmbiguousDate, check_nanoseconds, parse_timestamp
from tests.support.zones import time_zone


def utc(*fields, nanoseconds=0):
    return int(datetime(*fields, tzinfo=UTC).timestamp()) * 10**9 + nanoseconds


@pytest.fixture(autouse=True)
def new_york():
    with time_zone("America/New_York"):
        yield


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-02", utc(2024, 1, 2, 5)),
        (" 2024-1-2 3:4:5 ", utc(2024, 1, 2, 8, 4, 5)),
        ("2024-01-02 03:04", utc(2024, 1, 2, 8, 4)),
        ("2024-07-02T03:04:05", utc(2024, 7, 2, 7, 4, 5)),
        ("2024-01-01 02:00:00+02:00", utc(2024, 1, 1)),
        ("2024-01-01 02:00:00 +0200", utc(2024, 1, 1)),
        ("2024-01-01 02:00:00 +02", utc(2024, 1, 1)),
        ("2024-01-01 02:00:00 UTC+02:00", utc(2024, 1, 1)),
        ("2024-01-01 02:00:00 GMT-2", utc(2024, 1, 1, 4)),
        ("2024-01-01 02:00:00 GMT +02:00", utc(2024, 1, 1)),
        ("Wed Jan 31 09:30:05 UTC 2024", utc(2024, 1, 31, 9, 30, 5)),
        ("02. 01. 2024", utc(2024, 1, 2, 5)),
        ("2024-01-01 02:00-05:30", utc(2024, 1, 1, 7, 30)),
        ("2024-01-01T02:00:00Z", utc(2024, 1, 1, 2)),
        ("2024-01-01t02:00:00z", utc(2024, 1, 1, 2)),
        ("2024-01-01 02:00:00 utc", utc(2024, 1, 1, 2)),
        ("20240101T020000Z", utc(2024, 1, 1, 2)),
        ("2024-01-01 02:00:00 PM", utc(2024, 1, 1, 19)),
        ("2024-01-01 12:00:00.5 am", utc(2024, 1, 1, 5, nanoseconds=500_000_000)),
        ("2024-01-01 9 PM Z", utc(2024, 1, 1, 21)),
        ("2024-01-01T00:00:00.123456789Z", utc(2024, 1, 1, nanoseconds=123456789)),
        ("2024-01-01T00:00:00,1234567891+00:00", utc(2024, 1, 1, nanoseconds=123456789)),
        ("2024-01-01 00:00:00:5", utc(2024, 1, 1, 5, nanoseconds=5)),
        ("2024-01-01 0:0:0:25 Z", utc(2024, 1, 1, nanoseconds=25)),
        ("1965-02-23 07:00:00.5Z", utc(1965, 2, 23, 7, nanoseconds=500_000_000)),
        ("2024/1/2", utc(2024, 1, 2, 5)),
        ("2024.01.02", utc(2024, 1, 2, 5)),
        ("02.01.2024", utc(2024, 1, 2, 5)),
        ("31/01/2024", utc(2024, 1, 31, 5)),
        ("1-31-2024", utc(2024, 1, 31, 5)),
        ("02/02/2024", utc(2024, 2, 2, 5)),
        ("2 Jan 2024", utc(2024, 1, 2, 5)),
        ("January 31, 2024, 9:30 PM", utc(2024, 2, 1, 2, 30)),
        ("Wed, 31 Jan 2024 09:30:05 GMT", utc(2024, 1, 31, 9, 30, 5)),
        ("2024-11-03 01:30-05:00", utc(2024, 11, 3, 6, 30)),
        ("2262-04-11 23:47:16.854775806Z", 2**63 - 2),
    ],
)
def test_a_spelling_gives_its_instant(text, expected):
    assert parse_timestamp(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "YYYY-MM-DD"),
        ("2024", "YYYY-MM-DD"),
        ("2024-01", "YYYY-MM-DD"),
        ("20240101", "YYYY-MM-DD"),
        ("1577934245000000000", "YYYY-MM-DD"),
        ("10:30", "YYYY-MM-DD"),
        ("2024-01-31 9:" + "3" * 40, "YYYY-MM-DD"),
        ("31/01/24", "YYYY-MM-DD"),
        ("Monday", "YYYY-MM-DD"),
        ("2024-01-01-05:00", "YYYY-MM-DD"),
        ("2024-01-01 02:00 03:00", "YYYY-MM-DD"),
        ("2024-01-01 02:00:00 and more", "zone"),
        ("2024-01-01 02:00:00 Europe/Oslo", "YYYY-MM-DD"),
        ("2024-01-01 02:00:00:1234567890", "YYYY-MM-DD"),
        ("2024-01-01 14:00:00 PM x", "zone|YYYY"),
        ("2024-01-01 02:00:00 +25:00", "offset"),
        ("2024-01-01 02:00:00 EST", "its offset"),
        ("2024-01-01 02:00.5", r"SS\[.fraction"),
        ("2024-01-31 10-30-00", "YYYY-MM-DD"),
        ("2024-01-31-10-30-00", "YYYY-MM-DD"),
        ("2024-01-31 10:00:00 +02:75", "offset"),
        ("2024-01-31 10:00:00 +02:00 +03:00", "offset"),
        ("2024-01-31 10:00:00 5 PM", "YYYY-MM-DD"),
        ("2024-01-31 13:00 AM", "hour"),
        ("01 / 02 / 2024", "either way round"),
        ("2021-02-30", "day"),
        ("2021-2-30", "day"),
        ("2020-13-01", "month"),
        ("2020/13/01", "month"),
        ("01.13.2020", "month"),
        ("2020-01-01 24:00", "hour"),
        ("9999-12-31", "times run from"),
        ("0001-01-01", "times run from"),
        ("2262-04-12", "times run from"),
        ("2024-11-03 01:30", "occurs twice .* -0400 or -0500"),
        ("2024-03-10 02:30", "is skipped .* -0500 or -0400"),
        ("2024-01-01" + " " * 1000, "YYYY-MM-DD"),
    ],
)
def test_what_would_have_to_be_guessed_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_timestamp(text)


def test_the_order_of_day_and_month_is_given_or_refused():
    with pytest.raises(AmbiguousDate):
        parse_timestamp("01/02/2024")
    assert parse_timestamp("01/02/2024", "DMY") == utc(2024, 2, 1, 5)
    assert parse_timestamp("01/02/2024", "MDY") == utc(2024, 1, 2, 5)
    assert parse_timestamp("2024/01/02", "DMY") == utc(2024, 1, 2, 5)
    with pytest.raises(ValueError, match="month"):
        parse_timestamp("13/01/2024", "MDY")


def test_a_day_whose_midnight_is_skipped_starts_when_the_clocks_change():
    with time_zone("America/Sao_Paulo"):
        assert parse_timestamp("2018-11-04") == utc(2018, 11, 4, 3)


@pytest.mark.parametrize(("scale", "unit"), [(1, "seconds"), (10**3, "milliseconds"), (10**6, "microseconds")])
def test_a_recent_date_in_a_coarser_unit_is_refused(scale, unit):
    with pytest.raises(ValueError, match=f"as {unit} it is 2023-11-14"):
        check_nanoseconds(1_700_000_000 * scale)


@pytest.mark.parametrize("count", [0, 1, 1000, -1_700_000_000, 5 * 10**9, 1_700_000_000 * 10**9])
def test_other_counts_are_nanoseconds(count):
    assert check_nanoseconds(count) == count
