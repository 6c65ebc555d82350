"""A chat history and a ticket inventory, written as for Cassandra, through its Python driver."""

import asyncio
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cassandra.cluster import Cluster
from cassandra.query import BatchStatement

from hypercell.cluster_dir.pidfile import living
from hypercell.rpc.address import split_address
from tests.cql.oracle import REPLICATION
from tests.support.cluster import RealCluster
from tests.support.local import LocalCluster
from tests.support.waiting import PATIENCE

BUYERS, SECTIONS, SEATS = 16, 4, 60
HOLD_SECONDS = 600


def driver_on(port):
    return Cluster(port=port, connect_timeout=PATIENCE, control_connection_timeout=PATIENCE)


class Chat:
    def __init__(self, session):
        self._session = session
        session.execute(f"CREATE KEYSPACE chat WITH {REPLICATION}")
        session.execute(
            "CREATE TABLE chat.messages (channel_id bigint, bucket int, message_id bigint, author_id bigint,"
            " content text, PRIMARY KEY ((channel_id, bucket), message_id)) WITH CLUSTERING ORDER BY (message_id DESC)"
        )
        self._post = session.prepare(
            "INSERT INTO chat.messages (channel_id, bucket, message_id, author_id, content) VALUES (?, ?, ?, ?, ?)"
            " USING TTL ?"
        )
        self._older = session.prepare(
            "SELECT message_id, content FROM chat.messages WHERE channel_id = ? AND bucket = ? AND message_id < ?"
        )
        self._older.fetch_size = 25

    def post(self, channel, id, lifetime=0):
        self._session.execute(self._post, [channel, id // 100, id, id % 7, f"message {id}", lifetime])

    def pages(self, channel, before):
        """Newest first. Each page is asked for anew, by the token that a browser would hand back."""
        for bucket in reversed(range(before // 100 + 1)):
            token = None
            while token != "end":
                page = self._session.execute(self._older, [channel, bucket, before], paging_state=token)
                token = page.paging_state or "end"
                assert all(content == f"message {id}" for id, content in page.current_rows)
                yield [id for id, _ in page.current_rows]

    def history(self, channel, before):
        return [id for page in self.pages(channel, before) for id in page]


class BoxOffice:
    """A hold is the column `holder`, which expires. A purchase sets `owner`, and writes the holder again for good."""

    def __init__(self, session):
        self._session = session
        session.default_timeout = PATIENCE
        session.execute(f"CREATE KEYSPACE sales WITH {REPLICATION}")
        session.execute(
            "CREATE TABLE sales.tickets (event_id int, section_id int, seat_id int, price decimal, holder text,"
            " owner text, PRIMARY KEY ((event_id, section_id), seat_id))"
        )
        session.execute(
            "CREATE TABLE sales.event_sections (event_id int, section_id int, seats counter, sold counter,"
            " PRIMARY KEY (event_id, section_id))"
        )
        seat, section = "event_id = 1 AND section_id = ? AND seat_id = ?", "event_id = 1 AND section_id = ?"
        self._hold = session.prepare(
            f"UPDATE sales.tickets USING TTL {HOLD_SECONDS} SET holder = ? WHERE {seat} IF holder = null AND price > 0"
        )
        self._buy = session.prepare(f"UPDATE sales.tickets SET holder = ?, owner = ? WHERE {seat} IF holder = ?")
        self._seats = session.prepare(f"SELECT seat_id, holder, owner FROM sales.tickets WHERE {section}")
        self._count = session.prepare(f"UPDATE sales.event_sections SET seats += ?, sold += ? WHERE {section}")
        offer = session.prepare(
            "INSERT INTO sales.tickets (event_id, section_id, seat_id, price) VALUES (1, ?, ?, 9.5)"
        )
        for number in range(SECTIONS):
            self._together(offer, [(number, seat) for seat in range(SEATS)])
            session.execute(self._count, [SEATS, 0, number])

    def seats(self, section):
        return self._session.execute(self._seats, [section]).all()

    def sections(self):
        return self._session.execute("SELECT seats, sold FROM sales.event_sections WHERE event_id = 1").all()

    def hold(self, buyer, section, seats):
        return self._together(self._hold, [(buyer, section, seat) for seat in seats]).one()[0]

    def buy(self, buyer, section, seats):
        if applied := self._together(self._buy, [(buyer, buyer, section, seat, buyer) for seat in seats]).one()[0]:
            self._session.execute(self._count, [0, len(seats), section])
        return applied

    def _together(self, statement, rows):
        batch = BatchStatement()
        batch.add_all([statement] * len(rows), rows)
        return self._session.execute(batch)


async def run_with_moved_time(application):
    """Run `application(session, let_time_pass)` on a thread, against a cluster on this event loop."""

    def run():
        with driver_on(split_address(address)[1]) as driver:
            application(driver.connect(), let_time_pass)

    def let_time_pass(seconds):
        asyncio.run_coroutine_threadsafe(cluster.let_time_pass(seconds), loop).result()

    loop = asyncio.get_running_loop()
    async with LocalCluster(cellcache_flush_size=8000) as cluster:
        address = await cluster.start_gateway()
        await asyncio.to_thread(run)


async def test_a_chat_history_comes_newest_first_and_its_messages_disappear():
    def application(session, let_time_pass):
        chat, ids = Chat(session), range(249, -1, -1)
        for id in random.Random(0).sample(ids, len(ids)):
            chat.post(1, id, lifetime=3600 if id % 3 == 0 else 0)
        chat.post(2, 5)
        assert next(chat.pages(1, before=250)) == [*ids[:25]]
        assert chat.history(1, before=250) == [*ids]
        let_time_pass(3590)
        assert chat.history(1, before=130) == [*ids[120:]]
        let_time_pass(20)
        assert chat.history(1, before=250) == [id for id in ids if id % 3]
        session.execute("DELETE FROM chat.messages WHERE channel_id = 1 AND bucket = 1 AND message_id < 150")
        assert chat.history(1, before=250) == [id for id in ids if id % 3 and not 100 <= id < 150]
        assert chat.history(2, before=250) == [5]

    await run_with_moved_time(application)


async def test_a_hold_on_seats_is_all_or_nothing_and_lasts_ten_minutes():
    def application(session, let_time_pass):
        office = BoxOffice(session)
        assert office.hold("ann", 0, [1, 2, 3])
        assert not office.hold("bob", 0, [3, 4])
        assert not office.hold("bob", 0, [5, SEATS])
        assert [seat.seat_id for seat in office.seats(0) if seat.holder] == [1, 2, 3]
        let_time_pass(HOLD_SECONDS - 10)
        assert not office.hold("bob", 0, [3, 4])
        let_time_pass(20)
        assert office.hold("bob", 0, [3, 4])
        assert not office.buy("ann", 0, [1, 2, 3])
        assert office.buy("bob", 0, [3, 4])
        let_time_pass(2 * HOLD_SECONDS)
        assert not office.hold("ann", 0, [3])
        assert [seat for seat in office.seats(0) if seat.holder or seat.owner] == [(3, "bob", "bob"), (4, "bob", "bob")]

    await run_with_moved_time(application)


@pytest.mark.long
def test_sixteen_buyers_never_get_the_same_seat_through_kills_of_the_range_server(tmp_path):
    bought, purchases, refusals = [], threading.Semaphore(0), []

    def shop(number):
        """Buyers all want the front seats. No call may fail, and no answer may be wrong, so none is tried again."""
        rng, buyer, open_sections = random.Random(number), f"buyer{number}", [*range(SECTIONS)]
        while open_sections:
            section = rng.choice(open_sections)
            if not (free := [seat.seat_id for seat in office.seats(section) if not seat.holder][:5]):
                open_sections.remove(section)
            elif office.hold(buyer, section, wanted := rng.sample(free, min(len(free), rng.randint(1, 3)))):
                assert office.buy(buyer, section, wanted)
                bought.extend((section, seat, buyer) for seat in wanted)
                purchases.release()
            else:
                refusals.append(buyer)

    with RealCluster(tmp_path) as cluster, driver_on(cluster.cql_port) as driver, ThreadPoolExecutor(BUYERS) as pool:
        office, [victim] = BoxOffice(driver.connect()), living(tmp_path, "rangeserver")
        shopping = pool.map(shop, range(BUYERS))
        for _ in range(2):
            assert all(purchases.acquire(timeout=PATIENCE) for _ in range(25))
            os.kill(victim.pid(), signal.SIGKILL)
            assert len(bought) < SECTIONS * SEATS
            while purchases.acquire(blocking=False):
                pass
        list(shopping)
        stored = [(section, seat.seat_id, seat.owner) for section in range(SECTIONS) for seat in office.seats(section)]
        assert (sorted(bought), office.sections()) == (stored, [(SEATS, SEATS)] * SECTIONS)
        assert refusals
