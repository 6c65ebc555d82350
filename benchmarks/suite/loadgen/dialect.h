// The same operations in each server's Thrift API. Both carry cells as lists of structs.
#pragma once

#include "connection.h"
#include "data.h"

typedef struct { uint64_t first_row, rows, first_field, fields, version; } Write;
typedef enum { NO_FILTER, PREFIX_FILTER, REGEX_FILTER } Filter;
typedef void Visitor(void *context, const Cell *cell);

typedef struct {
    // These wait for their replies.
    void (*greet)(Connection *);
    void (*take_leave)(Connection *);
    // These only begin a call.
    void (*read)(Connection *, uint64_t row);
    void (*write)(Connection *, const Write *);
    void (*increment)(Connection *, uint64_t row);
    void (*short_scan)(Connection *, uint64_t first_row, int rows);
    void (*open_scanner)(Connection *, Filter);
    void (*next_page)(Connection *);
    void (*close_scanner)(Connection *);
    // These read results.
    size_t scanner_bytes;
    void (*visit_row)(Bytes *result, Visitor *, void *context);
    void (*visit_rows)(Bytes *result, Visitor *, void *context);
    int64_t (*counter_value)(Bytes value);
} Dialect;

extern const Dialect HYPERCELL, HBASE;

uint64_t row_written(const Write *write, uint64_t index);
