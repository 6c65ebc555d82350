"""`hypercell clock`: compares the machines' clocks with the cluster's time, and lets an operator set that time."""

from __future__ import annotations

import argparse
import asyncio
from datetime import UTC, datetime

from hypercell.cli.members import call_cluster
from hypercell.client.client import Client
from hypercell.model.units import SECOND
from hypercell.runtime.clock import TOLERANCE, describe_lead
from hypercell_idl.master import AcceptClock, ClockReport, ReadClocks


def clock(options: argparse.Namespace) -> None:
    async def ask(client: Client) -> ClockReport:
        report = await client.cluster.call_master(ReadClocks())
        seen = report.time + next(iter(report.leads.values()))
        return await client.cluster.call_master(AcceptClock(seen)) if options.accept else report

    report = asyncio.run(call_cluster(options, ask))
    if options.accept:
        master, lead = next(iter(report.leads.items()))
        before = f"; it was {_date(report.time)}" if abs(lead) > TOLERANCE else ""
        print(f"the cluster's time is now {_date(report.time + lead)}, by the clock of {master}{before}")
        return
    print(f"the cluster's time is {_date(report.time)}")
    for process, lead in report.leads.items():
        print(f"the clock of {process} {f'is {describe_lead(lead)}' if abs(lead) > TOLERANCE else 'agrees with'} it")


def _date(time: int) -> str:
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%d %H:%M:%S} UTC"
