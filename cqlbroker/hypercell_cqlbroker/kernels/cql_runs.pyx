"""Lists of requests that can be handled as one."""

from hypercell_cqlbroker.kernels cimport cql_wire as wire
from hypercell_cqlbroker.kernels.cql_request cimport Request


def runs_of(list requests not None, connection):
    """Give the requests their connection, and put those together that are `is_groupable` and differ only in values.

    Any other is a run by itself. Runs are in the order of their first requests.
    """
    cdef Request request, last = None
    cdef list runs = [], run = None
    cdef dict by_kind = {}
    for request in requests:
        request.connection = connection
        request.is_groupable = request.is_plain and request.opcode == wire.EXECUTE and request.claim is None
        if not request.is_groupable:
            runs.append([request])
            continue
        if last is None or not are_alike(last, request):
            kind = request.id, request.consistency, request.page_size, request.skips_metadata
            if (run := by_kind.get(kind)) is None:
                run = by_kind[kind] = []
                runs.append(run)
        run.append(last := request)
    return runs


cdef inline bint are_alike(Request one, Request other):
    return (one.consistency == other.consistency and one.page_size == other.page_size
            and one.skips_metadata == other.skips_metadata and one.id == other.id)
