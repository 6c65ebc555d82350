// Sockets to the server, and a Thrift client's use of one.
#pragma once

#include "wire.h"

typedef struct {
    int socket;
    Buffer call, reply;
    int64_t namespace, mutator, scanner;  // the server's handles
} Connection;

int connect_to_server(void);
void send_all(int socket, const Buffer *out);

void send_call(Connection *connection);  // ends the call that was begun in `call`
bool receive_some(Connection *connection);  // whether `reply` is now whole
Bytes await_result(Connection *connection);
