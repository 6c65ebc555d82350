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
    nanoseconds: bool = False  # write times as integers, whatever the session's setting
    markers: bool = False  # write deletes in the form that LOAD DATA reads

    @property
    def fields(self) -> list[str]:
        times = ["revision"] * self.revisions + ["timestamp"] * self.timestamps
        return [*times, "row"] if self.keys_only else [*times, "row", "column", "value"]
