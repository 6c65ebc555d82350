"""What an event loop does with the bytes that it receives."""


def deliver(protocol, data, is_closed=lambda: False):
    while data and not is_closed():
        room = protocol.get_buffer(-1)
        size = min(len(room), len(data))
        room[:size], data = data[:size], data[size:]
        protocol.buffer_updated(size)
