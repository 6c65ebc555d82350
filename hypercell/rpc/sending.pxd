# For compiled subclasses of `PacedProtocol` (paced.py).

cdef inline int send_small(object connection, object pieces) except -1:
    """The same as `connection.outbox.send(pieces)`, which it calls only if something is in the way."""
    outbox, transport = connection.outbox, connection.transport
    if outbox.is_busy or transport.is_closing():
        outbox.send(pieces)
    else:
        transport.writelines(pieces)
    return 0
