"""A future for hot paths, whose callback runs at once instead of in the next event loop iteration."""

from asyncio import Future

cdef object base_set_result = Future.set_result, base_set_exception = Future.set_exception, base_cancel = Future.cancel


class EagerFuture(Future):
    """`follower` runs synchronously inside the call that completes the future, so that caller must be re-entrant."""

    follower = None

    def set_result(self, result, /):
        base_set_result(self, result)
        tell_follower(self)

    def set_exception(self, error, /):
        base_set_exception(self, error)
        tell_follower(self)

    def cancel(self, msg=None):
        if cancelled := base_cancel(self, msg):
            tell_follower(self)
        return cancelled


cdef inline int tell_follower(future) except -1:
    if (follower := future.follower) is not None:
        follower(future)
    return 0


def when_done(future, callback):
    """Like `add_done_callback`, but synchronous where possible. The callback must not raise."""
    if type(future) is EagerFuture and future.follower is None and not future.done():
        future.follower = callback
    else:
        future.add_done_callback(callback)
