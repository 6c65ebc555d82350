"""Asks a running cluster for its processes and its health, for `hypercell status`."""

from __future__ import annotations

import argparse
import asyncio
from typing import NamedTuple

from hypercell.catalog.census import ANSWER_SECONDS
from hypercell.catalog.ensemble import ensemble_faults
from hypercell.cli.members import call_cluster
from hypercell.client.client import Client
from hypercell.client.processes import list_processes
from hypercell.hql.admin import STATUS_TIMEOUT_SECONDS, ask_status
from hypercell.runtime.settings import Settings
from hypercell_idl.processes import ProcessInfo


class Findings(NamedTuple):
    processes: list[ProcessInfo]
    exit_status: int  # that of HQL's STATUS
    faults: list[str]


async def examine(options: argparse.Namespace) -> Findings:
    async def ask(client: Client) -> Findings:
        ensemble = ensemble_faults(client.cluster.catalog.hosts, client.cluster.catalog.credentials, ANSWER_SECONDS)
        processes, verdict, absent = await asyncio.gather(list_processes(client.cluster), ask_status(client), ensemble)
        faults = [verdict.lines[0].partition(" - ")[2]] if verdict.exit_status else []
        return Findings(processes, verdict.exit_status, faults + absent)

    return await call_cluster(options, ask, Settings(request_timeout=STATUS_TIMEOUT_SECONDS))
