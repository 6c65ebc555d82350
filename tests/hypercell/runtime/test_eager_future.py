import asyncio

import pytest

from hypercell.runtime.eager_future import EagerFuture, when_done


@pytest.mark.parametrize(
    "end", [lambda future: future.set_result(1), lambda future: future.set_exception(KeyError()), EagerFuture.cancel]
)
async def test_the_first_follower_hears_at_once_and_all_others_as_usual(end):
    prompt, heard = EagerFuture(), []
    when_done(prompt, lambda _: heard.append("first"))
    when_done(prompt, lambda _: heard.append("second"))
    end(prompt)
    assert heard == ["first"]
    when_done(prompt, lambda _: heard.append("late"))
    await asyncio.gather(prompt, return_exceptions=True)
    await asyncio.sleep(0)
    assert heard == ["first", "second", "late"]
