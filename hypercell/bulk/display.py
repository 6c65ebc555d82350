"""The options for writing cells as lines of text."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Display:
    """How a SELECT asked for its cells to be written as text."""

    timestamps: bool = False
    revisions: bool = False
    keys_only: bool = False
    escape: bool = True
    separator: bytes = b"\t"
    nanoseconds: bool = False  # times are integers, whatever the session prefers
    markers: bool = False  # a delete is written as LOAD DATA reads it

    @property
    def fields(self) -> list[str]:
        times = ["revision"] * self.revisions + ["timestamp"] * self.timestamps
        return [*times, "row"] if self.keys_only else [*times, "row", "column", "value"]
