import pytest

from hypercell.model.ranges import StoreFile
from hypercell.model.schema import Family, FamilyOptions
from hypercell.model.units import SECOND
from hypercell_rangeserver.engine.compaction_policy import expired_files, files_to_merge


def file(size=1, oldest=0, newest=0, shared=False):
    return StoreFile("", 0, 0, size, 0, 0, oldest * SECOND, newest * SECOND, shared)


@pytest.mark.parametrize(
    ("sizes", "run"),
    [
        ([], None),
        ([10, 10, 10], None),
        ([10, 10, 10, 10], slice(0, 4)),
        ([1000, 10, 10, 10, 10], slice(1, 5)),
        ([40, 10, 10, 10, 10], slice(0, 5)),
        ([10, 10, 10, 10, 1], slice(0, 4)),
        ([2**n for n in range(26, 0, -2)], slice(9, 13)),
    ],
)
def test_neighbours_of_about_one_size_are_merged(sizes, run):
    assert files_to_merge([file(size) for size in sizes], 4) == run


def test_files_that_are_shared_since_a_split_are_rewritten():
    assert files_to_merge([file(1000, shared=True), file(1)], 4) == slice(0, 2)


def test_a_thousand_flushes_leave_few_files_and_rewrite_each_byte_a_few_times():
    sizes, rewritten, most = [], 0, 0
    for _ in range(1000):
        sizes.append(1)
        while run := files_to_merge([file(size) for size in sizes], 4):
            rewritten += sum(sizes[run])
            sizes[run] = [sum(sizes[run])]
        most = max(most, len(sizes))
    assert most <= 12
    assert rewritten < 6 * 1000


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ([{"ttl": 10}], 2),
        ([{"ttl": 10}, {"ttl": 85}], 1),
        ([{"ttl": 10}, {}], 0),
        ([{"ttl": 10, "counter": True}], 0),
        ([{"ttl": 10, "time_order_desc": True}], 0),
    ],
)
def test_only_the_oldest_files_expire_whole(options, count):
    files = [file(newest=10), file(newest=20), file(newest=95), file(newest=30)]
    assert expired_files(files, [Family("f", FamilyOptions(**each)) for each in options], 100 * SECOND) == count
