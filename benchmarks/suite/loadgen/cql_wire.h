// Version 4 of Cassandra's native protocol. A link is a socket that carries many streams at once.
#pragma once

#include "wire.h"

enum { STARTUP = 1, QUERY = 7, PREPARE = 9, EXECUTE = 10, BATCH = 13 };

typedef struct {
    int socket;
    Buffer out, in;
    size_t frame_start;  // in `out`, of the request that is being written
    size_t taken;  // bytes of `in` that `next_reply` has given out
} Link;

typedef struct { int stream; Bytes body; } Reply;
typedef struct { uint64_t count; Bytes paging_state, values; } Rows;

void open_link(Link *link);
Buffer *begin_request(Link *link, int stream, int opcode);
void end_request(Link *link);
void flush_link(Link *link);
void fill_link(Link *link);  // reads once; earlier replies are then no longer valid
bool next_reply(Link *link, Reply *reply);  // fails if the reply is an error
Bytes await_reply(Link *link);  // ends and sends the request that was begun, which must be the only one
Bytes prepare_statement(Link *link, const char *text);  // gives its id

char *put_value(Buffer *out, size_t size);  // for the caller to fill
void put_integer(Buffer *out, uint64_t number, size_t size);
void put_query(Buffer *out, const char *text);
void begin_execute(Buffer *out, Bytes id, int values, bool continues);
void end_execute(Buffer *out, Bytes paging_state);  // which has data only if the request continues a scan
void begin_batch(Buffer *out, int statements);
void begin_batched(Buffer *out, Bytes id, int values);
void end_batch(Buffer *out);

Rows rows_of(Bytes body);
uint64_t get_integer(Bytes *in, size_t size);
