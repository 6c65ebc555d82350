"""The dashboard shows a typed table in CQL's terms."""

import re

from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.metrics import requests
from tests.cqlbroker.rig import local_gateway
from tests.support.monitor import monitor_of
from tests.support.waiting import until

PARTITION = r"\('<b>\d+', 7\), token -?\d+"


async def test_its_schema_its_ranges_and_its_hot_partitions(monkeypatch):
    monkeypatch.setattr(requests, "SLOW_WRITE_NANOSECONDS", 0)
    async with local_gateway(range_split_size=20_000) as (cluster, address, client):
        expect = [f"cqlbroker/gateway1@{address}"]
        async with monitor_of(cluster.hyperspace, expect=expect) as monitor:
            await client.run("CREATE TABLE k.u (a text, b int, v text, PRIMARY KEY ((a, b)))")
            insert = await client.prepared("INSERT INTO k.u (a, b, v) VALUES (?, 7, ?)")
            await client.call([client.execute(insert, [f"<b>{n}", "v" * 500]) for n in range(60)])
            await (await cluster.client.any_table("/k/u")).compact(Compaction.MAJOR)

            async def split_page():
                page = await monitor.page("/table", name="/k/u")
                return len(page.rows("ranges")) > 1 and page

            async def hottest_row():
                await client.call([client.execute(insert, ["<b>1", "v"])] * 100)
                page = await monitor.page("/heat", table="/k/u")
                return "rows" in page.tables and page.tables["rows"][1][0]

            async def split_event():
                return re.search(f"split a range after {PARTITION}", (await monitor.page("/events")).text)

            page = await until(split_page)
            assert "CREATE TABLE k.u (\n    a text," in page.text
            assert re.fullmatch(PARTITION, page.rows("ranges")[0]["Up to partition"])
            assert "Stored rows" in page.tiles
            assert not re.search("cell|qualifier|famil|access group", page.text.replace("Hypercell", ""), re.IGNORECASE)
            writes = re.findall("write .* bytes to (.*)", (await monitor.page("/queries", load="writes")).text)
            assert any(re.match(r"the partition with token -?\d+|\d+ partitions with tokens", each) for each in writes)
            assert (await until(hottest_row)).startswith("('<b>1', 7), token ")
            await until(split_event)

            async def finds_it_down():
                return "gateway1 is down" in str(await monitor.status())

            assert not await finds_it_down()
            await cluster.stop_gateway(address)
            await until(finds_it_down)
