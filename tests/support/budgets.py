"""For tests of the bounds on bytes in flight."""

import socket

from hypercell.rpc.address import split_address
from hypercell.runtime import budget


def peak_of(monkeypatch, watched):
    """Return a function that gives the most that a budget has held."""
    peak, charge = 0, budget.Claim.charge

    def measured(claim, size):
        nonlocal peak
        charge(claim, size)
        peak = max(peak, watched.held)

    monkeypatch.setattr(budget.Claim, "charge", measured)
    return lambda: peak


def lose_patience(monkeypatch):
    """From now on, a peer that stalls while others wait loses its connection almost at once."""
    monkeypatch.setattr(budget, "STALL_TICKS", 10)


def be_patient(monkeypatch):
    monkeypatch.setattr(budget, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(budget, "STALL_TICKS", 10**9)


def narrow_socket(address):
    """A connection whose kernel buffer takes little of a reply."""
    peer = socket.socket()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.settimeout(60)
    peer.connect(split_address(address))
    return peer
