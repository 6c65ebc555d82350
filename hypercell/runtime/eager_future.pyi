import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

class EagerFuture(asyncio.Future[_T]): ...

def when_done(future: asyncio.Future[Any], callback: Callable[[asyncio.Future[Any]], None]) -> None: ...
