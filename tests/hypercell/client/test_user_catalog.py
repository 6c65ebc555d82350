import asyncio
from types import SimpleNamespace

from hypercell.client.user_catalog import UserCatalog


async def test_a_frozen_member_is_passed_over_and_not_asked_again(monkeypatch):
    monkeypatch.setattr("hypercell.client.user_catalog.HEDGE_SECONDS", 0.01)
    asked = []

    def member(name):
        def call(call, timeout):
            asked.append(name)
            reply = asyncio.get_running_loop().create_future()
            if name == "sound":
                reply.set_result(["child"])
            return reply

        return SimpleNamespace(channel=SimpleNamespace(call=call))

    members = SimpleNamespace(live={name: member(name) for name in ("frozen", "also frozen", "sound")})
    catalog = UserCatalog(SimpleNamespace(), [members], None)
    catalog._choice = 0
    async with asyncio.timeout(60):
        assert [await catalog.children("/names") for _ in range(2)] == [["child"]] * 2
    assert asked == ["frozen", "also frozen", "sound", "sound"]
