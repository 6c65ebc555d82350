"""The rows of `system_views`, which are about one gateway."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from ipaddress import ip_address
from typing import Any

from hypercell.cql.native.system_rows import CLUSTER_NAME, PARTITIONER
from hypercell.cql.plans.batches import MAX_BATCH_BYTES, WARNED_BATCH_BYTES
from hypercell.model.limits import KIB, MAX_FRAME_BYTES, MAX_VALUE_BYTES, MIB
from hypercell.rpc.credentials import name_of
from hypercell.runtime.settings import Settings
from hypercell_cqlbroker.conversation import Conversation

_REFUSED = ("drop_compact_storage", "dynamic_data_masking", "sasi_indexes", "user_defined_functions")


def setting_rows(settings: Settings) -> Iterator[dict[str, Any]]:
    """Those of Cassandra's settings that say something true of Hypercell."""
    values = {
        "auto_snapshot": str(bool(settings.snapshot_auto_ttl)).lower(),
        "auto_snapshot_ttl": f"{settings.snapshot_auto_ttl:.0f}s",
        "batch_size_fail_threshold": f"{MAX_BATCH_BYTES // KIB}KiB",
        "batch_size_warn_threshold": f"{WARNED_BATCH_BYTES // KIB}KiB",
        "cluster_name": CLUSTER_NAME,
        "commitlog_sync": "batch",
        "endpoint_snitch": "SimpleSnitch",
        "materialized_views_enabled": "true",
        "max_value_size": f"{MAX_VALUE_BYTES // MIB}MiB",
        "native_transport_max_frame_size": f"{MAX_FRAME_BYTES // MIB}MiB",
        "partitioner": PARTITIONER,
        **{f"{feature}_enabled": "false" for feature in _REFUSED},
    }
    return ({"name": name, "value": value} for name, value in values.items())


def client_rows(transport: asyncio.Transport, conversation: Conversation) -> Iterator[dict[str, Any]]:
    """Yield the row of one connection, unless that is already reset."""
    if peer := transport.get_extra_info("peername"):
        tls, options = transport.get_extra_info("ssl_object"), conversation.options
        yield {
            "address": ip_address(peer[0]),
            "port": peer[1],
            "hostname": peer[0],
            "client_options": options,
            "connection_stage": "ready" if conversation.version else "established",
            "driver_name": options.get("DRIVER_NAME"),
            "driver_version": options.get("DRIVER_VERSION"),
            "keyspace_name": conversation.keyspace,
            "protocol_version": conversation.version or None,
            "ssl_enabled": bool(tls),
            "ssl_cipher_suite": tls and tls.cipher()[0],
            "ssl_protocol": tls and tls.version(),
            "username": name_of(conversation.principal.user or "anonymous"),
        }
