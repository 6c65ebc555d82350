"""The clocks that one process sees. They are in a file, which it maps (launcher.py)."""

import contextlib
import os

from hypercell.model.units import SECOND
from tests.chaos.launcher import CLOCK_FILE


class ProcessClocks:
    def __init__(self, path, booted):
        self.path = path
        self._errors = [0]  # the last one counts
        path.touch()
        self.boot(booted)

    def boot(self, booted):
        """Start the boot clock anew, for the next start of the process. Processes with equal values share a host."""
        self._booted = booted
        self._write()

    @contextlib.contextmanager
    def wrong_by(self, seconds):
        """Errors may overlap. They do not add up: the latest counts."""
        self._errors.append(error := round(seconds * SECOND))
        self._write()
        try:
            yield
        finally:
            self._errors.remove(error)
            self._write()

    def _write(self):
        with self.path.open("r+b") as file:
            os.write(file.fileno(), CLOCK_FILE.pack(self._errors[-1], self._booted))
