import pytest

from hypercell.hql.help import TOPICS, help_text
from hypercell.hql.syntax.parser import what_may_follow

# The topics of Hypertable's shell, in their shortest and longest spellings.
HYPERTABLE = """
use, create namespace, drop namespace, create table, alter table, drop, drop table, rename, rename table,
exists table, describe, describe table, show create, show create table, show tables, get listing, insert,
delete, select, load, load data infile, dump, dump table, rebuild, rebuild indices, compact, compact table,
compact ranges, set, status, stop, shutdown"""


@pytest.mark.parametrize("topic", [" ".join(topic.split()) for topic in HYPERTABLE.split(",")])
def test_a_topic_starts_with_its_statement(topic):
    first_line = help_text(topic).split("\n")[1].split()
    assert set(topic.upper().split()) <= set(first_line)


def test_every_statement_of_the_grammar_has_a_topic():
    assert {word for word in what_may_follow(b"") if word.isalpha()} == {topic.split()[0].upper() for topic in TOPICS}
