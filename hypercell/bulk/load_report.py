"""The errors and warnings of a load."""

from __future__ import annotations

from bisect import insort

from hypercell.model.errors import Code, HypercellError

MAX_NAMED_LINES = 10  # bad lines reported individually; the rest are only counted
MAX_REMARKS = 10


def bad_input(cause: str) -> HypercellError:
    return HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)


def loaded_before(count: int, noun: str) -> str:
    """Say how much a load had stored when it stopped."""
    if count < 2:
        return f"only the first {noun} was loaded" if count else "nothing was loaded"
    return f"only the first {count} {noun}s were loaded"


class Stop(HypercellError):
    """The input cannot be loaded from the line or record `number` on."""

    def __init__(self, code: Code, cause: str, number: int = 0) -> None:
        super().__init__(code, cause)
        self.number = number


class Findings:
    def __init__(self) -> None:
        self.unit = "line"
        self.bad_lines = 0
        self.ended_by: HypercellError | None = None
        self.family_hints: list[str] = []  # what to do if the load stops at an unknown family
        self._remarks: list[str] = []
        self._file = 0, ""  # the current file's number, and the " of NAME" suffix for messages
        self._named: list[tuple[int, int, str, Code]] = []

    @property
    def failed(self) -> bool:
        return bool(self.bad_lines or self.ended_by)

    @property
    def has_several_files(self) -> bool:
        return bool(self._file[1])

    @property
    def warning(self) -> str:
        return "\n  ".join(self._remarks)

    def start_file(self, name: str) -> None:
        """Attribute later messages to this file, in a load of several."""
        self._file = self._file[0] + 1, f" of {name!r}"

    def place(self, number: int) -> str:
        return f"{self.unit} {number}{self._file[1]}"

    def remark(self, text: str) -> None:
        """Record a warning about something in the load that the user may not expect."""
        if text not in self._remarks and len(self._remarks) < MAX_REMARKS:
            self._remarks.append(text)

    def bad_line(self, number: int, error: HypercellError) -> None:
        self.bad_lines += 1
        insort(self._named, (self._file[0], number, f"{self.place(number)}: {error.cause}", error.code))
        del self._named[MAX_NAMED_LINES:]

    def stopped(self, error: HypercellError) -> None:
        where = f"{self.unit} number {error.number}" if isinstance(error, Stop) else "the start"
        where = f" at {where}{self._file[1]}" if isinstance(error, Stop) or self._file[1] else ""
        self.ended_by = HypercellError(error.code, f"stopped{where}: {error.cause}")

    def failure(self, outcome: str) -> HypercellError:
        summary = [self.ended_by.cause] if self.ended_by else []
        summary += [f"bad {self.unit}s skipped: {self.bad_lines}"] if self.bad_lines else []
        details = [text for _, _, text, _ in self._named]
        details += [f"and {self.bad_lines - len(details)} more"] if self.bad_lines > len(details) else []
        code = self.ended_by.code if self.ended_by else self._named[0][3]
        hints = self.family_hints if self.ended_by and self.ended_by.code is Code.BAD_KEY else []
        lines = ["; ".join([*summary, outcome]), *details, *hints, *self._remarks]
        return HypercellError(code, "\n  ".join(lines))
