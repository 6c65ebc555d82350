"""Where a process logs: standard error, or a file that rotates."""

from __future__ import annotations

import faulthandler
import io
import logging
import os
from logging.handlers import RotatingFileHandler
from pathlib import Path

LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
MAX_LOG_BYTES = 10 * 1024 * 1024
OLD_LOGS = 4  # NAME.log.1 is the newest; an older one than NAME.log.4 is deleted
STDERR = 2


class RotatingLog(RotatingFileHandler):
    """With `takes_stderr`, stderr is redirected to the current file, so that a crash report follows the last line."""

    def __init__(self, path: Path, *, takes_stderr: bool, max_bytes: int = MAX_LOG_BYTES) -> None:
        self._takes_stderr = takes_stderr
        super().__init__(path, maxBytes=max_bytes, backupCount=OLD_LOGS, encoding="utf-8", errors="backslashreplace")

    def shouldRollover(self, record: logging.LogRecord) -> int:
        """A Thrift broker shares its file with its predecessor, and either may have rotated it."""
        if self.stream and not _is_at(self.baseFilename, self.stream.fileno()):
            self.stream.close()
            self.stream = self._open()
        return super().shouldRollover(record)

    def _open(self) -> io.TextIOWrapper:
        stream = super()._open()
        if self._takes_stderr:
            os.dup2(stream.fileno(), STDERR)
        return stream


def start_logging(*handlers: logging.Handler) -> None:
    logging.basicConfig(level=logging.INFO, format=LOG_FORMAT, handlers=handlers, force=True)
    logging.getLogger("asyncio").addFilter(_is_worth_logging)
    faulthandler.enable(STDERR)  # a crash in a kernel leaves a traceback too


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """uvloop logs a "fatal error" if TLS has something to send on a connection that was just reset. It only closes."""
    error = record.exc_info[1] if record.exc_info else None
    return not (str(record.msg).startswith("Fatal error on SSL protocol") and "the handler is closed" in str(error))


def _is_at(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except FileNotFoundError:
        return False
