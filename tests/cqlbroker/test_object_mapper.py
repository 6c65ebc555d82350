"""The Python driver's object mapper, used as its own manual shows."""

import uuid
from datetime import datetime
from decimal import Decimal

import pytest
from cassandra.cqlengine import columns, connection, management
from cassandra.cqlengine.models import Model
from cassandra.cqlengine.query import BatchQuery, LWTException
from cassandra.cqlengine.usertype import UserType

from tests.cqlbroker.rig import DRIVER_TIMEOUTS

KEYSPACE = "mapper"

# The mapper takes Cassandra's frozen<tuple<...>> for another type than its own tuple<...>.
pytestmark = [pytest.mark.long, pytest.mark.filterwarnings('ignore:.*has column "place" with a type')]


class Address(UserType):
    street = columns.Text()
    zipcode = columns.Integer()


class Person(Model):
    team = columns.Text(partition_key=True)
    id = columns.Integer(primary_key=True, clustering_order="DESC")
    motto = columns.Text(static=True)
    name = columns.Text(index=True)
    born = columns.DateTime()
    token = columns.UUID(db_field="secret", default=uuid.uuid4)
    pay = columns.Decimal()
    home = columns.UserDefinedType(Address)
    tags = columns.Set(columns.Text, index=True)
    scores = columns.List(columns.Integer)
    phones = columns.Map(columns.Text, columns.Text)
    place = columns.Tuple(columns.Double, columns.Double)


class Visits(Model):
    page = columns.Text(primary_key=True)
    hits = columns.Counter()


@pytest.fixture(scope="module", autouse=True)
def mapper(cluster):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CQLENG_ALLOW_SCHEMA_MANAGEMENT", "1")
        connection.setup(["127.0.0.1"], KEYSPACE, port=cluster.cql_port, **DRIVER_TIMEOUTS)
        try:
            management.create_keyspace_simple(KEYSPACE, 1)
            for model in (Person, Visits, Person):  # the second time finds nothing to do
                management.sync_table(model)
            yield
            management.drop_table(Person)
            management.drop_keyspace(KEYSPACE)
        finally:
            connection.unregister_connection("default")


def test_a_model_is_saved_changed_and_deleted():
    given = {"name": "Ada", "born": datetime(1815, 12, 10), "pay": Decimal("1.10"), "place": (51.5, -0.1)}
    home = Address(street="Main St", zipcode=1)
    ada = Person.create(team="a", id=1, home=home, tags={"x"}, scores=[2], phones={"h": "1", "w": "2"}, **given)
    assert dict(Person.get(team="a", id=1)) == dict(ada)
    ada.tags.add("y")
    ada.scores.insert(0, 1)
    del ada.phones["h"]
    ada.name, ada.motto, ada.home = None, "Onward", Address(zipcode=2)
    ada.save()
    Person.objects(team="a", id=1).update(scores__append=[3], tags__remove={"x"}, phones__update={"m": "3"})
    found = Person.get(team="a", id=1)
    assert (found.name, found.motto, found.home.zipcode) == (None, "Onward", 2)
    assert (found.tags, found.scores, found.phones) == ({"y"}, [1, 2, 3], {"m": "3", "w": "2"})
    found.delete()
    with pytest.raises(Person.DoesNotExist):
        Person.get(team="a", id=1)


def test_batches_queries_and_indexes():
    with BatchQuery() as batch:
        for id in range(6):
            Person.batch(batch).ttl(3600).create(team=f"q{id % 2}", id=id, name=f"n{id % 3}", tags={f"t{id // 3}"})
    even = Person.objects(team="q0")
    assert ([person.id for person in even.fetch_size(2)], even.count(), even.first().id) == ([4, 2, 0], 3, 4)
    assert [*even.filter(id__gt=0).order_by("id").limit(1).values_list("id", flat=True)] == [2]
    assert sorted(person.team for person in Person.objects(team__in=["q0", "q1"]).distinct()) == ["q0", "q1"]
    assert sorted(person.id for person in Person.objects(name="n1")) == [1, 4]
    assert sorted(person.id for person in Person.objects(tags__contains="t1")) == [3, 4, 5]
    even.filter(id__gte=2).delete()
    assert Person.objects(team="q0").count() == 1


def test_conditions():
    Person.if_not_exists().create(team="c", id=1, name="first")
    with pytest.raises(LWTException) as refused:
        Person.if_not_exists().create(team="c", id=1, name="second")
    assert refused.value.existing["name"] == "first"
    Person.objects(team="c", id=1).iff(name="first").update(name="third")
    with pytest.raises(LWTException), BatchQuery() as batch:
        Person.objects(team="c", id=1).batch(batch).iff(name="first").update(name="fourth")
    with pytest.raises(LWTException):
        Person.objects(team="c", id=2).if_exists().delete()
    assert Person.get(team="c", id=1).name == "third"


def test_counters():
    Visits.objects(page="/").update(hits=2)
    visits = Visits.get(page="/")
    visits.update(hits=visits.hits + 3)
    Visits.objects(page="/").update(hits=-2)
    assert Visits.get(page="/").hits == 3


def test_a_model_that_has_grown_alters_its_table():
    class Note(Model):
        id = columns.Integer(primary_key=True)

    class LongerNote(Model):
        __table_name__ = "note"
        __options__ = {"default_time_to_live": 600}  # noqa: RUF012 - as the mapper wants it
        id = columns.Integer(primary_key=True)
        body = columns.Text()

    management.sync_table(Note)
    Note.create(id=1)
    management.sync_table(LongerNote)
    LongerNote.objects(id=1).update(body="text")
    assert LongerNote.get(id=1).body == "text"
    assert connection.get_cluster().metadata.keyspaces[KEYSPACE].tables["note"].options["default_time_to_live"] == 600
