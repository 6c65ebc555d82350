// What the main loop needs of Thrift and of CQL. Clients are numbered from 0, and each has one operation at a time.
#pragma once

#include <stdint.h>

typedef struct {
    void (*prepare)(void);  // connects, and calls `watch` for each socket
    void (*start)(int client);
    void (*flush)(void);  // sends the requests that are still held back
    void (*receive)(int connection);  // reads once, and calls `operation_ended` for each that has
    void (*finish)(void);
    uint64_t (*rows_in_table)(void);
} Protocol;

extern const Protocol THRIFT, CQL;

extern uint64_t bytes_written;  // of keys, columns and values

void watch(int socket, int connection);
void operation_ended(int client);
