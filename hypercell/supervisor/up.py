"""`hypercell up`: take a directory, and supervise a cluster in it, in the foreground or as a daemon."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import logging
import os
import sys
from pathlib import Path

from hypercell.catalog.hosts import ensemble_warning
from hypercell.cluster_dir.pidfile import PidFile, living, sign
from hypercell.cluster_dir.process_tag import open_tag
from hypercell.cluster_dir.releases import note_release
from hypercell.cluster_dir.state import SUPERVISOR, read_state, write_state
from hypercell.model.errors import Code, HypercellError
from hypercell.model.release import RELEASE
from hypercell.runtime.directories import lock_directory, refuse_mistyped_url
from hypercell.runtime.logs import RotatingLog, start_logging
from hypercell.supervisor.config import chosen_settings
from hypercell.supervisor.daemon import detach
from hypercell.supervisor.plan import Plan, make_plan
from hypercell.supervisor.supervisor import StartupReporter, Supervisor


def up(options: argparse.Namespace) -> None:
    if options.dir.exists() and not options.dir.is_dir():
        raise HypercellError(Code.BAD_CONFIGURATION, f"{options.dir} is not a directory")
    refuse_mistyped_url(options.dfs or "")
    settings = chosen_settings(options.dir, options.set)
    if options.zookeeper and (warning := ensemble_warning(options.zookeeper)):
        print(f"warning: {warning}", file=sys.stderr)
    with contextlib.ExitStack() as held:
        _take(options.dir, held)
        plan = make_plan(options, settings, held)
        _reset(plan)
        if options.detach:
            detach(lambda reporter: _supervise(plan, reporter, held), plan.log_of(SUPERVISOR))
        else:
            _supervise(plan, _print_progress, held, logging.StreamHandler())


def _take(directory: Path, held: contextlib.ExitStack) -> None:
    """Lock the directory against other supervisors. Raise if any of its processes is still running."""
    if (lock := lock_directory(directory)) is None:
        raise _in_use(directory, "a running cluster")
    held.callback(os.close, lock)
    if orphans := living(directory):
        names = [each.name for each in orphans]
        how = "that was started before it was moved or removed" if SUPERVISOR in names else "whose supervisor died"
        raise _in_use(directory, f"a cluster {how} ({', '.join(names)})")


def _in_use(directory: Path, user: str) -> HypercellError:
    advice = f"stop it with `hypercell down --dir {directory}`"
    return HypercellError(Code.BAD_CONFIGURATION, f"{directory} is in use by {user}; {advice}")


def _reset(plan: Plan) -> None:
    """Replace what the last run left, unless a newer release left it."""
    try:
        read_state(plan.directory)
    except HypercellError as error:
        if error.code is Code.SERIALIZATION_VERSION_MISMATCH:
            raise
    for folder in ("run", "logs"):
        (plan.directory / folder).mkdir(exist_ok=True)
    for stale in (plan.directory / "run").glob("*.pid"):
        stale.unlink()
    write_state(plan.directory, plan.state)
    note_release(plan.directory, SUPERVISOR, RELEASE)


def _supervise(plan: Plan, reporter: StartupReporter, held: contextlib.ExitStack, *echoes: logging.Handler) -> None:
    for echo in echoes:
        echo.setLevel(logging.WARNING)
    start_logging(RotatingLog(plan.log_of(SUPERVISOR), takes_stderr=not echoes), *echoes)
    # Never closed: `down` waits for this lock, so it must be released after the ports and the directory lock.
    sign(PidFile.of(plan.directory, SUPERVISOR, SUPERVISOR).claim())
    open_tag(plan.directory, SUPERVISOR, SUPERVISOR)
    with held:
        asyncio.run(Supervisor(plan, reporter).run())


def _print_progress(kind: str, text: str) -> None:
    print(text, file=sys.stdout if kind == "ready" else sys.stderr, flush=True)
