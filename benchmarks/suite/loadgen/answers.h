// Checks the cells that a read or a scan returns: none wrong, missing, repeated, out of order or stale.
//
// Versions rise in the order in which writes are sent. An acknowledged update has replaced every version that was
// acknowledged before it was sent; those that were in flight with it may have come in either order.
#pragma once

#include "data.h"

typedef struct {
    Origin last;
    uint64_t cells;  // so far
    uint64_t first_row, row_limit;  // of a read or a short scan
    uint64_t floors[MAX_FIELDS];  // a read may return no older versions than these
    const uint64_t *next_hash;  // of the old row that a short scan must return next
    bool filtered;
} Answer;

void prepare_answers(void);
void note_update(uint64_t row, uint64_t field, uint64_t oldest_version_in_flight);

void expect_row(Answer *answer, uint64_t row);
void visit_row(void *answer, const Cell *cell);
void finish_row(const Answer *answer);

void expect_short_scan(Answer *answer, uint64_t first_row, uint64_t row_limit);
void visit_short_scan(void *answer, const Cell *cell);
void finish_short_scan(const Answer *answer);

// A whole table, to which no rows are being added.
void expect_scan(Answer *answer, bool filtered);
void visit_scan(void *answer, const Cell *cell);
void finish_scan(const Answer *answer);
