// What a client does: each operation is a chain of calls, whose results are checked as they come.
#pragma once

#include "answers.h"
#include "dialect.h"

typedef struct Client Client;
typedef void Step(Client *, Bytes *result);

struct Client {
    Connection connection;
    Step *next;  // takes the result of the call in flight; null when the client is free
    double due;  // when its operation was meant to start
    Answer answer;
    Write write;  // with no rows unless it is in flight
    uint64_t oldest_rival;  // the least version of the same cell that was in flight when that was sent
};

extern uint64_t bytes_written;  // of keys, columns and values

void prepare_operations(Client *clients);
void start_operation(Client *client);
void continue_operation(Client *client);  // once its reply is whole
void finish_operations(void);
uint64_t rows_in_table(void);
