#include "answers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "options.h"

// "Old" rows are those that the table had at the start.
static uint64_t old_rows, fields;
static uint64_t *floors;  // for each cell of the old rows, if there are updates
static uint64_t *hashes;  // of the old rows, in order, if there are short scans
static uint64_t wanted_cells;

static int compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void prepare_answers(void) {
    old_rows = options.rows;
    fields = options.fields;
    if (options.update || options.read_modify_write) floors = allocate(old_rows * fields, sizeof *floors);
    if (options.short_scan) {
        hashes = allocate(old_rows, sizeof *hashes);
        for (uint64_t row = 0; row < old_rows; row++) hashes[row] = hash_of(row);
        qsort(hashes, old_rows, sizeof *hashes, compare);
    }
    if (options.filtered_scan)
        for (uint64_t cell = 0; cell < old_rows * fields; cell++)
            wanted_cells += is_wanted(cell / fields, cell % fields);
}

void note_update(uint64_t row, uint64_t field, uint64_t oldest_version_in_flight) {
    if (row < old_rows && floors[row * fields + field] < oldest_version_in_flight)
        floors[row * fields + field] = oldest_version_in_flight;
}

static void require(bool holds, const Cell *cell, const char *otherwise) {
    if (!holds)
        fail("wrong answer: %.*s %.*s %s", KEY_BYTES, cell->key.data, QUALIFIER_BYTES, cell->qualifier.data, otherwise);
}

static void require_count(const Answer *answer, uint64_t cells, const char *what) {
    if (answer->cells != cells)
        fail("wrong answer: %s gave %" PRIu64 " cells, not %" PRIu64, what, answer->cells, cells);
}

static Origin next_in_order(Answer *answer, const Cell *cell) {
    Origin origin = origin_of(cell), last = answer->last;
    bool follows = origin.row == last.row ? origin.field > last.field : hash_of(origin.row) > hash_of(last.row);
    require(!answer->cells || follows, cell, "is out of order");
    answer->cells++;
    return answer->last = origin;
}

void expect_row(Answer *answer, uint64_t row) {
    *answer = (Answer){.first_row = row};
    if (floors && row < old_rows)
        for (uint64_t field = 0; field < fields; field++) answer->floors[field] = floors[row * fields + field];
}

void visit_row(void *context, const Cell *cell) {
    Answer *answer = context;
    Origin origin = next_in_order(answer, cell);
    require(origin.row == answer->first_row, cell, "is not in the row that was asked for");
    require(origin.version >= answer->floors[origin.field], cell, "is older than an acknowledged write");
}

void finish_row(const Answer *answer) { require_count(answer, fields, "a read"); }

void expect_short_scan(Answer *answer, uint64_t first_row, uint64_t row_limit) {
    uint64_t low = 0, hash = hash_of(first_row);
    for (uint64_t high = old_rows; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (hashes[middle] < hash) low = middle + 1;
        else high = middle;
    }
    *answer = (Answer){.first_row = first_row, .row_limit = row_limit, .next_hash = hashes + low};
}

void visit_short_scan(void *context, const Cell *cell) {
    Answer *answer = context;
    Origin last = answer->last;
    uint64_t field = answer->cells % fields;
    Origin origin = next_in_order(answer, cell);
    require(origin.field == field && (!field || origin.row == last.row), cell, "follows a gap");
    require(answer->cells > 1 || origin.row == answer->first_row, cell, "is not where the scan was to start");
    if (!field && origin.row < old_rows) require(hash_of(origin.row) == *answer->next_hash++, cell, "follows a gap");
}

void finish_short_scan(const Answer *answer) {
    bool ran_out = answer->next_hash == hashes + old_rows && answer->cells < answer->row_limit * fields;
    require_count(answer, (ran_out ? answer->cells / fields : answer->row_limit) * fields, "a short scan");
}

void expect_scan(Answer *answer, bool filtered) { *answer = (Answer){.filtered = filtered}; }

void visit_scan(void *context, const Cell *cell) {
    Answer *answer = context;
    Origin origin = next_in_order(answer, cell);
    require(origin.row < old_rows, cell, "is in a row that was never written");
    require(!answer->filtered || is_wanted(origin.row, origin.field), cell, "does not pass the filter");
}

void finish_scan(const Answer *answer) {
    require_count(answer, answer->filtered ? wanted_cells : old_rows * fields, "a scan");
}
