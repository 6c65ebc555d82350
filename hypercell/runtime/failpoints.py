"""Named points between the durable steps of an operation, at which a test can make it fail."""

from __future__ import annotations


class Failpoints:
    """Does nothing. A test passes in a subclass."""

    def reach(self, point: str) -> None:
        pass
