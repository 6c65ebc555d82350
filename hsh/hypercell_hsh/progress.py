"""The progress bar of LOAD DATA."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressBar:
    """Appears at the first update. Only then is rich imported, which is slow."""

    def __init__(self) -> None:
        self._display: Progress | None = None

    def update(self, done: int, total: int | None) -> None:
        self._display = self._display or _start(total)
        self._display.update(self._display.task_ids[0], completed=done)

    def close(self) -> None:
        if self._display:
            self._display.stop()


def _start(total: int | None) -> Progress:
    from rich import console, progress

    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.DownloadColumn()
    speed = progress.TransferSpeedColumn(), progress.TimeRemainingColumn()
    stderr = console.Console(stderr=True)
    display = progress.Progress(*columns, *speed, console=stderr, redirect_stdout=False, redirect_stderr=False)
    display.add_task("", total=total)
    display.start()
    return display
