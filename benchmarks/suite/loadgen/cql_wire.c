#include "cql_wire.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "connection.h"

enum { VERSION = 4, HEADER_BYTES = 9, READ_BYTES = 1 << 18, PAGE_ROWS = 5000 };
enum { ERROR = 0, WARNINGS = 8, ROWS = 2, QUORUM = 4, UNLOGGED = 1, BY_ID = 1 };
enum { WITH_VALUES = 1, SKIP_METADATA = 2, WITH_PAGE_SIZE = 4, WITH_PAGING_STATE = 8 };  // a request's flags
enum { ONE_TABLE = 1, MORE_PAGES = 2, NO_METADATA = 4 };  // those of a result

static void put_short_bytes(Buffer *out, Bytes bytes) {
    put_number(out, bytes.size, 2);
    memcpy(extend(out, bytes.size), bytes.data, bytes.size);
}

static void put_long_text(Buffer *out, const char *text) { memcpy(put_value(out, strlen(text)), text, strlen(text)); }

static Bytes get_short_bytes(Bytes *in) { return take(in, get_number(in, 2)); }

void open_link(Link *link) {
    link->socket = connect_to_server();
    Buffer *out = begin_request(link, 0, STARTUP);
    put_number(out, 1, 2);
    put_short_bytes(out, (Bytes){"CQL_VERSION", strlen("CQL_VERSION")});
    put_short_bytes(out, (Bytes){"3.0.0", strlen("3.0.0")});
    await_reply(link);
}

Buffer *begin_request(Link *link, int stream, int opcode) {
    link->frame_start = link->out.size;
    put_number(&link->out, VERSION << 8, 2);  // and no flags
    put_number(&link->out, stream, 2);
    put_number(&link->out, opcode, 1);
    extend(&link->out, 4);
    return &link->out;
}

void end_request(Link *link) {
    size_t body = link->frame_start + HEADER_BYTES;
    store_number(link->out.data + body - 4, link->out.size - body, 4);
}

void flush_link(Link *link) {
    send_all(link->socket, &link->out);
    link->out.size = 0;
}

void fill_link(Link *link) {
    Buffer *in = &link->in;
    if (link->taken) memmove(in->data, in->data + link->taken, in->size -= link->taken);
    link->taken = 0;
    ssize_t received = recv(link->socket, make_room(in, READ_BYTES), READ_BYTES, 0);
    if (received <= 0) fail("the server closed a connection");
    in->size += received;
}

bool next_reply(Link *link, Reply *reply) {
    Bytes in = {link->in.data + link->taken, link->in.size - link->taken};
    if (in.size < HEADER_BYTES) return false;
    int flags = get_number(&in, 2) & 0xff, stream = get_number(&in, 2), opcode = get_number(&in, 1);
    size_t size = get_number(&in, 4);
    if (in.size < size) return false;
    link->taken += HEADER_BYTES + size;
    Bytes body = take(&in, size);
    for (int left = flags & WARNINGS ? get_number(&body, 2) : 0; left; left--) get_short_bytes(&body);
    if (opcode == ERROR) {
        int code = get_number(&body, 4);
        Bytes message = get_short_bytes(&body);
        fail("a statement failed with the code 0x%04x: %.*s", code, (int)message.size, message.data);
    }
    *reply = (Reply){stream, body};
    return true;
}

Bytes await_reply(Link *link) {
    end_request(link);
    flush_link(link);
    Reply reply;
    while (!next_reply(link, &reply)) fill_link(link);
    return reply.body;
}

Bytes prepare_statement(Link *link, const char *text) {
    put_long_text(begin_request(link, 0, PREPARE), text);
    Bytes body = await_reply(link);
    take(&body, 4);  // the kind of result
    Bytes id = get_short_bytes(&body);
    return (Bytes){memcpy(allocate(id.size, 1), id.data, id.size), id.size};
}

char *put_value(Buffer *out, size_t size) {
    put_number(out, size, 4);
    return extend(out, size);
}

void put_integer(Buffer *out, uint64_t number, size_t size) { store_number(put_value(out, size), number, size); }

void put_query(Buffer *out, const char *text) {
    put_long_text(out, text);
    put_number(out, QUORUM << 8, 3);  // and no flags
}

void begin_execute(Buffer *out, Bytes id, int values, bool continues) {
    put_short_bytes(out, id);
    put_number(out, QUORUM, 2);
    put_number(out, WITH_VALUES | SKIP_METADATA | WITH_PAGE_SIZE | (continues ? WITH_PAGING_STATE : 0), 1);
    put_number(out, values, 2);
}

void end_execute(Buffer *out, Bytes paging_state) {
    put_number(out, PAGE_ROWS, 4);
    if (paging_state.data) memcpy(put_value(out, paging_state.size), paging_state.data, paging_state.size);
}

void begin_batch(Buffer *out, int statements) {
    put_number(out, UNLOGGED, 1);
    put_number(out, statements, 2);
}

void begin_batched(Buffer *out, Bytes id, int values) {
    put_number(out, BY_ID, 1);
    put_short_bytes(out, id);
    put_number(out, values, 2);
}

void end_batch(Buffer *out) { put_number(out, QUORUM << 8, 3); }

// Every column here has a native type, which takes two bytes.
static void skip_columns(Bytes *in, int flags, int columns) {
    for (int column = 0; column < columns; column++) {
        for (int names = column && flags & ONE_TABLE ? 1 : 3; names; names--) get_short_bytes(in);
        take(in, 2);
    }
}

Rows rows_of(Bytes body) {
    if (get_number(&body, 4) != ROWS) fail("wrong answer: a result has no rows");
    int flags = get_number(&body, 4), columns = get_number(&body, 4);
    Rows rows = {0};
    if (flags & MORE_PAGES) rows.paging_state = get_string(&body);
    if (!(flags & NO_METADATA)) skip_columns(&body, flags, columns);
    rows.count = get_number(&body, 4);
    rows.values = body;
    return rows;
}

uint64_t get_integer(Bytes *in, size_t size) {
    if (get_number(in, 4) != size) fail("wrong answer: a number is null, or has the wrong size");
    return get_number(in, size);
}
