import pytest

from hypercell.model.errors import Code, HypercellError
from hypercell.model.group_format import BloomMode, GroupFormat
from hypercell.model.schema import GroupOptions


def test_defaults():
    assert GroupFormat.of(GroupOptions(blocksize=0)) == GroupFormat(
        65536, "lz4", None, False, BloomMode.ROWS, pytest.approx(9.585, abs=0.001), 7
    )


@pytest.mark.parametrize(
    ("spec", "codec", "level"),
    [
        ("none", None, None),
        ("QuickLZ", "lz4", None),
        ("zlib -9", "zstd", 9),
        ("bmz --fp-len 19 --offset=0", "zstd", None),
    ],
)
def test_compressors(spec, codec, level):
    chosen = GroupFormat.of(GroupOptions(compressor=spec))
    assert (chosen.codec, chosen.level) == (codec, level)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("row_col --bits-per-item 12 --num-hashes 3 --max-approx-items 5", (BloomMode.ROWS_AND_FAMILIES, 12, 3)),
        ("disabled --false-positive 0.999", (BloomMode.NONE, 1, 1)),
        ("--false-positive 1e-300", (BloomMode.ROWS, 64, 32)),
    ],
)
def test_bloom_filters_stay_within_bounds(spec, expected):
    chosen = GroupFormat.of(GroupOptions(bloom_filter=spec))
    assert (chosen.bloom, chosen.bloom_bits_per_item, chosen.bloom_hashes) == expected


@pytest.mark.parametrize(
    "options",
    [GroupOptions(compressor=spec) for spec in ("gzip", "snappy --best", "bmz --offset", "bmz --offset x")]
    + [GroupOptions(bloom_filter=spec) for spec in ("cols", "rows --false-positive 0", "rows --num-hashes nan")],
)
def test_a_bad_spec_is_refused(options):
    with pytest.raises(HypercellError) as raised:
        GroupFormat.of(options)
    assert raised.value.code is Code.SCHEMA_PARSE_ERROR
