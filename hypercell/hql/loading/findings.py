"""What a load has to say about its file."""

from __future__ import annotations

from hypercell.errors import Code, HypercellError

MAX_NAMED_LINES = 10  # the first bad ones; the rest are only counted

_REMARKS = {
    "cut value": "what follows the value is not a delete marker and was not stored",
    "final CR": "a CR before the newline was kept in the last field; STRIP_CR drops it",
    "time suffix": "text after the seconds of the timestamp, such as a zone, was ignored, as Hypertable does",
    "small time": "the timestamp is a number, so it was read as nanoseconds, and lies in 1970",
}


class Findings:
    def __init__(self) -> None:
        self.unit = "line"
        self.expects_cr = False
        self.has_deletes = False
        self.bad_lines = 0
        self.ended_by: HypercellError | None = None
        self.remarks: list[str] = []  # about what was loaded, though perhaps not as it was meant
        self._named: list[tuple[int, HypercellError]] = []

    @property
    def failed(self) -> bool:
        return bool(self.bad_lines or self.ended_by)

    @property
    def warning(self) -> str:
        return "\n  ".join(self.remarks)

    def bad_line(self, number: int, error: HypercellError) -> None:
        self.bad_lines += 1
        if len(self._named) < MAX_NAMED_LINES or number < self._named[-1][0]:
            named = [*self._named, (number, HypercellError(error.code, error.cause))]
            self._named = sorted(named, key=lambda entry: entry[0])[:MAX_NAMED_LINES]

    def malformed(self, number: int, cause: str) -> None:
        self.bad_line(number, HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause))

    def stopped(self, number: int, error: HypercellError) -> None:
        self.ended_by = HypercellError(error.code, f"stopped at {self.unit} number {number}: {error.cause}")

    def add_remarks(self, remarks: dict[str, tuple[int, int]]) -> None:
        """Take those of a reader."""
        self.has_deletes = "delete" in remarks
        for kind, (count, first) in remarks.items():
            if kind in _REMARKS and not (kind == "final CR" and self.expects_cr):
                self.remarks.append(f"on {count} {self.unit}(s), the first being {self.unit} {first}, {_REMARKS[kind]}")

    def failure(self, outcome: str) -> HypercellError:
        summary = [self.ended_by.cause] if self.ended_by else []
        summary += [f"bad {self.unit}s skipped: {self.bad_lines}"] if self.bad_lines else []
        details = [f"{self.unit} {number}: {error.cause}" for number, error in self._named]
        details += [f"and {self.bad_lines - len(details)} more"] if self.bad_lines > len(details) else []
        code = (self.ended_by or self._named[0][1]).code
        return HypercellError(code, "\n  ".join(["; ".join([*summary, outcome]), *details, *self.remarks]))
