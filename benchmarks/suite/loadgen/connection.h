// One client's socket to the server.
#pragma once

#include "wire.h"

typedef struct {
    int socket;
    Buffer call, reply;
    int64_t namespace, mutator, scanner;  // the server's handles
} Connection;

void open_connection(Connection *connection);
void send_call(Connection *connection);  // ends the call that was begun in `call`
bool receive_some(Connection *connection);  // whether `reply` is now whole
Bytes await_result(Connection *connection);
