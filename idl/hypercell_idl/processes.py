"""Calls about the running processes, which masters and range servers take alike."""

from __future__ import annotations

from msgspec import Struct, field

from hypercell_idl.access import ANY_USER
from hypercell_idl.call import AdminCall, Call, ServiceCall


class ProcessInfo(Struct, frozen=True):
    role: str
    name: str
    address: str
    host: str = ""  # its machine's name, which tells apart those that listen on loopback
    release: str | None = None
    pid: int | None = None  # None if it does not answer
    settings: dict[str, int | float | str] = field(default_factory=dict)  # those that its role uses, by key
    active: bool = True  # false for a standby master

    @property
    def is_retiring(self) -> bool:
        """Whether it is a broker that serves its last connections beside its successor."""
        return self.name.endswith(f"-retiring-{self.pid}")


class DescribeProcess(ServiceCall[list[ProcessInfo]]):
    """The process itself, and then the DFS broker that it uses."""


class ListProcesses(Call[list[ProcessInfo]]):
    """Every process of the cluster, without its settings."""

    needs = ANY_USER


class ListSettings(AdminCall[list[ProcessInfo]]):
    """Every process of the cluster, with its settings."""
