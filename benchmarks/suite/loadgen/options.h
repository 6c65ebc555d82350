// The command line: NAME=VALUE for any of these.
#pragma once

#include <stdint.h>

typedef struct {
    const char *dialect;       // hypercell or hbase, which are Thrift's, or cql
    int64_t port;              // on loopback
    const char *table;
    int64_t rows;              // that the table has now, numbered from 0
    int64_t fields;            // in a row
    int64_t value_bytes;
    int64_t clients;           // each has at most one call in flight, and in Thrift its own connection
    double seconds;            // start no operation after this
    int64_t operations;        // nor more than this many, unless 0
    double rate;               // operations offered a second; 0 sends each as soon as a client is free
    double window;             // seconds in each window of the report, unless 0
    const char *distribution;  // of the rows chosen: uniform, zipfian or latest
    const char *filter;        // how a filtered scan tests the start of each value: prefix or regex
    int64_t batch;             // rows in one insert
    int64_t wrap;              // inserts go round this many rows, unless 0
    int64_t no_log_sync;       // Hypercell: insert through a mutator with this flag, closed before the clock stops
    int64_t posts;             // CQL: single messages that the table has now, beside its `rows`
    int64_t channels;          // CQL: posts go round this many
    const char *statement;     // CQL: the text of a query
    int64_t seed;
    // The shares of the operations.
    double read, update, insert, short_scan, read_modify_write, increment, scan, filtered_scan;
    double query, post, claim, newest, aggregate;  // only in CQL, which also has read, insert, increment and scan
} Options;

extern Options options;

void parse_options(int count, char **arguments);
