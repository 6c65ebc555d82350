"""The scripts in `cases/queries/` give their recorded answers: ours on a cluster, and Cassandra's on Cassandra."""

import pytest

from tests.cql.oracle import ASKS_CASSANDRA
from tests.cql.scripts import SCRIPTS, read_script, run_script

each_script = pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)


def assert_gives(address, path, recorded):
    steps = read_script(path)
    wrong = [
        f"{step.line}\n  gives     {given!r} {cause}\n  in place of {recorded(step)!r}"
        for step, (given, cause) in zip(steps, run_script(address, steps), strict=True)
        if given != recorded(step)
    ]
    assert steps
    assert not wrong, "\n".join(wrong[:20])


@each_script
def test_a_script_gives_our_answers(path, cluster):
    assert_gives(cluster.cql_address, path, lambda step: step.ours)


class TestCassandra:
    pytestmark = ASKS_CASSANDRA

    @each_script
    def test_a_script_gives_its_answers(self, path, cassandra):
        assert_gives(cassandra, path, lambda step: step.cassandra)
