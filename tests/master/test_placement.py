import random
from collections import Counter

import pytest

from hypercell_master.placement import Candidate, Placement

SERVERS = ["a", "b", "c", "d"]


def ranges(count, owner="a", table="t", size=100, load=0):
    return [Candidate(f"{table}-{owner}-{size}-{load}-{number}", table, owner, size, load) for number in range(count)]


def balanced(candidates, servers=SERVERS):
    """Make moves until there are none; return the ranges, and how many moves that took."""
    by_id, moves = {range.id: range for range in candidates}, 0
    while round := list(Placement(list(by_id.values()), servers).improve()):
        moves += len(round)
        assert moves < 10 * len(candidates), "ranges go round in circles"
        by_id |= {range.id: range._replace(owner=target) for range, target in round}
    return list(by_id.values()), moves


def counts(candidates):
    return sorted(Counter(range.owner for range in candidates).values())


def test_a_table_spreads_with_the_fewest_moves():
    placed, moves = balanced(ranges(8))
    assert (counts(placed), moves) == ([2, 2, 2, 2], 6)


def test_an_even_cluster_is_left_alone():
    assert (
        balanced(
            [range for server, count in zip(SERVERS, [3, 3, 3, 2], strict=True) for range in ranges(count, server)]
        )[1]
        == 0
    )


def test_a_small_new_table_spreads_in_a_large_cluster():
    placed, _ = balanced([*(range for server in SERVERS for range in ranges(500, server)), *ranges(2, table="new")])
    assert counts(range for range in placed if range.table == "new") == [1, 1]


def test_tables_of_one_range_each_spread_too():
    placed, _ = balanced([range for number in range(8) for range in ranges(1, table=str(number))])
    assert counts(placed) == [2, 2, 2, 2]


def test_large_ranges_are_parted():
    placed, _ = balanced([*ranges(2, "a", size=10_000), *ranges(2, "b")], ["a", "b"])
    assert counts(range for range in placed if range.size == 10_000) == [1, 1]


@pytest.mark.parametrize(("load", "expected"), [(1000, [1, 1]), (1, [2])])
def test_hot_ranges_are_parted_but_a_trickle_moves_nothing(load, expected):
    placed, _ = balanced([*ranges(2, "a", load=load), *ranges(2, "b")], ["a", "b"])
    assert counts(range for range in placed if range.load) == expected


def test_the_ranges_of_a_dead_server_go_to_all_survivors():
    orphans = ranges(6, "dead")
    placed = Placement([*orphans, *ranges(3, "a")], ["a", "b", "c"]).place(orphans)
    assert Counter(target for _, target in placed) == {"b": 3, "c": 3}


@pytest.mark.parametrize("seed", range(10))
def test_any_cluster_comes_to_rest(seed):
    rng = random.Random(seed)
    candidates = [
        Candidate(str(n), rng.choice("tuv"), rng.choice("aab"), rng.randrange(1000), rng.expovariate(0.1))
        for n in range(200)
    ]
    size, load = sum(range.size for range in candidates), sum(range.load for range in candidates)
    shares = Counter()
    for each in balanced(candidates)[0]:
        shares[each.owner] += (1 / 200 + each.size / size + 2 * each.load / load) / 4
    assert [shares[server] for server in SERVERS] == pytest.approx([0.25] * 4, rel=0.1)
