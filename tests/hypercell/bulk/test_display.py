import pytest

from hypercell.model import units
from hypercell.model.key_text import printable


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("naïve 行".encode(), "naïve 行"),
        (b"\x01\xff\n", r"\x01\xff\x0a"),
        (rb"\x01", r"\\x01"),
        ("a\u202eb".encode(), r"a\xe2\x80\xaeb"),  # it would turn the rest of the line around
        (b"k" * 121, "k" * 120 + "…"),
    ],
)
def test_keys_as_text(key, text):
    assert printable(key) == text


def test_numbers_as_text():
    assert [units.size(each) for each in (0, 999, 1000, 1536, 5 << 40, None)] == [
        *("0 B", "999 B", "0.98 KiB", "1.5 KiB", "5 TiB", "-")
    ]
    assert [units.amount(each) for each in (0.256, 999.6, 12_345_678)] == ["0.26", "1 k", "12.3 M"]
    assert [units.duration(each) for each in (8.16e-6, 0.0389, 1200)] == ["8.16 µs", "38.9 ms", "1200 s"]
    assert [units.age(each) for each in (59, 150, 7300, 200_000)] == ["59 s", "2 min", "2 h", "2 d"]
