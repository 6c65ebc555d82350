// What a Thrift client does: each operation is a chain of calls, whose results are checked as they come.
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "answers.h"
#include "choice.h"
#include "dialect.h"
#include "options.h"
#include "protocol.h"

enum { LONGEST_SHORT_SCAN = 100 };

typedef struct Client Client;
typedef void Step(Client *, Bytes *result);

struct Client {
    Connection connection;
    Step *next;  // takes the result of the call in flight; null when the client is free
    Answer answer;
    Write write;  // with no rows unless it is in flight
    uint64_t oldest_rival;  // the least version of the same cell that was in flight when that was sent
};

static const Dialect *dialect;
static Client *clients;
static uint64_t next_row, next_version;
static int64_t expected_total;  // of the counters

static void send_then(Client *client, Step *next) {
    send_call(&client->connection);
    client->next = next;
}

static void done(Client *client, Bytes *result) { (void)client, (void)result; }

uint64_t row_written(const Write *write, uint64_t index) {
    return options.wrap ? (write->first_row + index) % options.wrap : write->first_row + index;
}

static uint64_t rows_in_table(void) {
    uint64_t wrap = options.wrap;
    return wrap && next_row > wrap ? wrap : next_row;
}

// Writes

static void inserted(Client *client, Bytes *result) {
    (void)result;
    client->write.rows = 0;
}

static void updated(Client *client, Bytes *result) {
    note_update(client->write.first_row, client->write.first_field, client->oldest_rival);
    inserted(client, result);
}

static void send_write(Client *client, Write write, Step *next) {
    client->write = write;
    bytes_written += write.rows * (KEY_BYTES + write.fields * (strlen(FAMILY) + QUALIFIER_BYTES + options.value_bytes));
    dialect->write(&client->connection, &write);
    send_then(client, next);
}

static void insert(Client *client) {
    send_write(client, (Write){next_row, options.batch, 0, options.fields, next_version++}, inserted);
    next_row += options.batch;
}

static uint64_t choose_acknowledged_row(void) {
    uint64_t rows = rows_in_table();
    if (options.insert)
        for (Client *other = clients; other < clients + options.clients; other++)
            if (other->next == inserted && other->write.first_row < rows) rows = other->write.first_row;
    return choose_row(rows);
}

static void update_row(Client *client, uint64_t row) {
    Write write = {row, 1, choose_below(options.fields), 1, next_version++};
    client->oldest_rival = write.version;
    for (Client *other = clients; other < clients + options.clients; other++) {
        const Write *rival = &other->write;
        if (rival->rows && rival->first_row == row && rival->first_field == write.first_field &&
            rival->version < client->oldest_rival)
            client->oldest_rival = rival->version;
    }
    send_write(client, write, updated);
}

static void update(Client *client) { update_row(client, choose_acknowledged_row()); }

static void increment(Client *client) {
    expected_total++;
    dialect->increment(&client->connection, choose_acknowledged_row());
    send_then(client, done);
}

// Reads

static void check_row(Client *client, Bytes *result) {
    dialect->visit_row(result, visit_row, &client->answer);
    finish_row(&client->answer);
}

static void check_row_and_update(Client *client, Bytes *result) {
    check_row(client, result);
    update_row(client, client->answer.first_row);
}

static void read_then(Client *client, Step *next) {
    uint64_t row = choose_acknowledged_row();
    expect_row(&client->answer, row);
    dialect->read(&client->connection, row);
    send_then(client, next);
}

static void read_row(Client *client) { read_then(client, check_row); }

static void read_modify_write(Client *client) { read_then(client, check_row_and_update); }

static void check_short_scan(Client *client, Bytes *result) {
    dialect->visit_rows(result, visit_short_scan, &client->answer);
    finish_short_scan(&client->answer);
}

static void short_scan(Client *client) {
    uint64_t row = choose_acknowledged_row(), rows = 1 + choose_below(LONGEST_SHORT_SCAN);
    expect_short_scan(&client->answer, row, rows);
    dialect->short_scan(&client->connection, row, rows);
    send_then(client, check_short_scan);
}

// The next page is asked for before this one is checked, so that the server does not wait for the checks.
// Sending leaves the bytes of the reply where they are.
static void check_page(Client *client, Bytes *result) {
    Bytes page = *result;
    if (get_struct_count(&page)) {
        dialect->next_page(&client->connection);
        send_then(client, check_page);
        dialect->visit_rows(result, visit_scan, &client->answer);
    } else {
        finish_scan(&client->answer);
        dialect->close_scanner(&client->connection);
        send_then(client, done);
    }
}

static void fetch_first_page(Client *client, Bytes *result) {
    client->connection.scanner = get_number(result, dialect->scanner_bytes);
    dialect->next_page(&client->connection);
    send_then(client, check_page);
}

static void scan_table(Client *client, Filter filter) {
    expect_scan(&client->answer, filter != NO_FILTER);
    dialect->open_scanner(&client->connection, filter);
    send_then(client, fetch_first_page);
}

static void scan(Client *client) { scan_table(client, NO_FILTER); }

static void filtered_scan(Client *client) {
    scan_table(client, strcmp(options.filter, "regex") ? PREFIX_FILTER : REGEX_FILTER);
}

static void add_counter(void *total, const Cell *cell) { *(int64_t *)total += dialect->counter_value(cell->value); }

static int64_t read_total(void) {
    Connection *connection = &clients->connection;
    int64_t total = 0;
    for (int64_t row = 0; row < options.rows; row++) {
        dialect->read(connection, row);
        send_call(connection);
        Bytes result = await_result(connection);
        dialect->visit_row(&result, add_counter, &total);
    }
    return total;
}

// The mix

static const struct { const double *share; void (*start)(Client *); } MIX[] = {
    {&options.read, read_row}, {&options.update, update}, {&options.insert, insert},
    {&options.short_scan, short_scan}, {&options.read_modify_write, read_modify_write},
    {&options.increment, increment}, {&options.scan, scan}, {&options.filtered_scan, filtered_scan},
};
static const size_t KINDS = sizeof MIX / sizeof *MIX;
static double all_shares;

static void prepare(void) {
    if (!strcmp(options.dialect, "hypercell")) dialect = &HYPERCELL;
    else if (!strcmp(options.dialect, "hbase")) dialect = &HBASE;
    else fail("dialect must be hypercell, hbase or cql, not '%s'", options.dialect);
    for (size_t kind = 0; kind < KINDS; kind++) all_shares += *MIX[kind].share;
    if (!all_shares) fail("no operation has a share; see options.h");
    prepare_choices();
    prepare_answers();
    clients = allocate(options.clients, sizeof *clients);
    next_row = options.rows;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    next_version = now.tv_sec * 1000000 + now.tv_nsec / 1000;  // past those of earlier runs
    for (Client *client = clients; client < clients + options.clients; client++) {
        client->connection.socket = connect_to_server();
        watch(client->connection.socket, client - clients);
        dialect->greet(&client->connection);
    }
    if (options.increment) expected_total = read_total();
}

static void start(int number) {
    double left = choose_fraction() * all_shares;
    size_t chosen = 0;
    for (size_t kind = 0; kind < KINDS && left >= 0; left -= *MIX[kind++].share)
        if (*MIX[kind].share) chosen = kind;
    MIX[chosen].start(&clients[number]);
}

static void flush(void) {}  // each call has a socket to itself, and is sent at once

static void receive(int number) {
    Client *client = &clients[number];
    if (!receive_some(&client->connection)) return;
    Bytes result = result_of(&client->connection.reply);
    Step *step = client->next;
    client->next = NULL;
    step(client, &result);
    if (!client->next) operation_ended(number);
}

static void finish(void) {
    for (Client *client = clients; client < clients + options.clients; client++)
        dialect->take_leave(&client->connection);
    int64_t total = options.increment ? read_total() : 0;
    if (total != expected_total)
        fail("wrong answer: the counters add up to %" PRId64 ", not %" PRId64, total, expected_total);
}

const Protocol THRIFT = {prepare, start, flush, receive, finish, rows_in_table};
