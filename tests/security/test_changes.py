"""A change feed needs the right to read its table."""

import pytest
from msgspec.structs import replace

from hypercell.catalog.contents import named_snapshots
from hypercell.model.errors import Code
from hypercell_idl.access import Right
from hypercell_idl.changes import HoldRows, ReadChanges, ReadHeldRows
from tests.feed.mirrors import FeedOf
from tests.support.local import put, schema_of
from tests.support.secure import denied
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.long


async def test_a_feed_is_for_those_who_may_read_its_table_and_only_while_they_may(secure):
    async with secure.native() as service, secure.native("other") as user:
        await service.create_namespace("/fed")
        await service.create_table("/fed/t", replace(schema_of(c={}), keep_changes=3600))
        await put(table := await service.table("/fed/t"), (b"r", b"c", b"", b"1"))
        await service.create_snapshot("/fed/s", "/fed/t")
        await service.set_right("other", "/fed", Right.READ)
        changes = await FeedOf(user, "/fed/t").changes(start="rows", follow=True)
        assert (await anext(changes)).value == b"1"

        locator = changes._feed._locator
        [place], generation = locator.view.locations, locator.view.schema.generation
        snapshot, _ = (await named_snapshots(service.cluster.catalog))["/fed/s"]
        with fails_with(Code.CURSOR_EXPIRED):  # a snapshot with a name is for admins
            await locator.call(place, ReadHeldRows(place.range, generation, snapshot, place.range, b"", 0), PATIENCE)

        await service.set_right("other", "/fed", None)
        await put(table, (b"r", b"c", b"", b"2"))
        for attempt in [
            anext(changes),
            locator.call(place, ReadChanges(place.range, generation, place.start, place.end, 0, 0), PATIENCE),
            user.cluster.call_master(HoldRows("0" * 16, "/fed/t")),
        ]:
            with denied("no read right"):
                await attempt
        await service.drop_snapshot("/fed/s")
        await service.drop_table("/fed/t")
        await service.drop_namespace("/fed")
