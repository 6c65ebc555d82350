// The command line: NAME=VALUE for any of these.
#pragma once

#include <stdint.h>

typedef struct {
    const char *dialect;       // hypercell or hbase
    int64_t port;              // on loopback
    const char *table;
    int64_t rows;              // that the table has now, numbered from 0
    int64_t fields;            // in a row
    int64_t value_bytes;
    int64_t clients;           // connections, each with at most one call in flight
    double seconds;            // start no operation after this
    int64_t operations;        // nor more than this many, unless 0
    double rate;               // operations offered a second; 0 sends each as soon as a client is free
    double window;             // seconds in each window of the report, unless 0
    const char *distribution;  // of the rows chosen: uniform, zipfian or latest
    const char *filter;        // how a filtered scan tests the start of each value: prefix or regex
    int64_t batch;             // rows in one insert
    int64_t wrap;              // inserts go round this many rows, unless 0
    int64_t no_log_sync;       // Hypercell: insert through a mutator with this flag, closed before the clock stops
    int64_t seed;
    // The shares of the operations.
    double read, update, insert, short_scan, read_modify_write, increment, scan, filtered_scan;
} Options;

extern Options options;

void parse_options(int count, char **arguments);
