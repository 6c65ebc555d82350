"""Runs the `hypercell` command, and stops it at the end of standard input, that is, when its parent dies."""

from __future__ import annotations

import os
import signal
import threading

from hypercell.cli import main


def _stop_at_end_of_input() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    main()
