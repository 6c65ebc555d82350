// Hypertable's Thrift API (idl/Client.thrift).
#include "dialect.h"
#include "options.h"

enum { NO_LOG_SYNC = 1, PREFIX_MATCH = 2, QUALIFIER_PREFIX_MATCH = 512 };

static Buffer *call_on_table(Connection *connection, const char *method) {
    begin_call(&connection->call, method);
    put_i64(&connection->call, 1, connection->namespace);
    put_text(&connection->call, 2, options.table);
    return &connection->call;
}

static Buffer *call_on_handle(Connection *connection, const char *method, int64_t handle) {
    begin_call(&connection->call, method);
    put_i64(&connection->call, 1, handle);
    return &connection->call;
}

static int64_t fetch_handle(Connection *connection) {
    send_call(connection);
    Bytes result = await_result(connection);
    return get_number(&result, 8);
}

static void greet(Connection *connection) {
    begin_call(&connection->call, "namespace_open");
    put_text(&connection->call, 1, "/");
    connection->namespace = fetch_handle(connection);
    if (!options.no_log_sync) return;
    put_i32(call_on_table(connection, "mutator_open"), 3, NO_LOG_SYNC);
    connection->mutator = fetch_handle(connection);
}

static void take_leave(Connection *connection) {
    if (!options.no_log_sync) return;
    call_on_handle(connection, "mutator_close", connection->mutator);
    send_call(connection);
    await_result(connection);
}

static void read_row(Connection *connection, uint64_t row) {
    write_key(put_blank(call_on_table(connection, "get_row"), 3, KEY_BYTES), row);
}

static void put_key(Buffer *out, uint64_t row, uint64_t field) {
    begin_struct(out, 1);
    write_key(put_blank(out, 1, KEY_BYTES), row);
    put_text(out, 2, FAMILY);
    write_qualifier(put_blank(out, 3, QUALIFIER_BYTES), field);
    end_struct(out);
}

static void write_rows(Connection *connection, const Write *write) {
    Buffer *out = &connection->call;
    size_t cells = write->rows * write->fields;
    int64_t mutator = connection->mutator;
    if (options.no_log_sync) begin_structs(call_on_handle(connection, "mutator_set_cells", mutator), 2, cells);
    else if (cells > 1) begin_structs(call_on_table(connection, "set_cells"), 3, cells);
    else begin_struct(call_on_table(connection, "set_cell"), 3);
    for (uint64_t i = 0; i < write->rows; i++) {
        uint64_t row = row_written(write, i);
        for (uint64_t field = write->first_field; field < write->first_field + write->fields; field++) {
            put_key(out, row, field);
            write_value(put_blank(out, 2, options.value_bytes), (Origin){row, field, write->version});
            end_struct(out);
        }
    }
}

static void increment(Connection *connection, uint64_t row) {
    Buffer *out = call_on_table(connection, "set_cell");
    begin_struct(out, 3);
    put_key(out, row, 0);
    put_text(out, 2, "+1");
    end_struct(out);
}

static void short_scan(Connection *connection, uint64_t first_row, int rows) {
    Buffer *out = call_on_table(connection, "get_cells");
    begin_struct(out, 3);
    begin_structs(out, 1, 1);  // row_intervals
    write_key(put_blank(out, 1, KEY_BYTES), first_row);
    end_struct(out);
    put_i32(out, 5, rows);  // row_limit
    end_struct(out);
}

static void open_scanner(Connection *connection, Filter filter) {
    Buffer *out = call_on_table(connection, "scanner_open");
    begin_struct(out, 3);
    if (filter == REGEX_FILTER) put_text(out, 12, "^" WANTED_PREFIX);  // value_regexp
    if (filter == PREFIX_FILTER) {
        begin_structs(out, 17, 1);  // column_predicates
        put_text(out, 1, FAMILY);
        put_text(out, 2, "field");
        put_i32(out, 3, PREFIX_MATCH | QUALIFIER_PREFIX_MATCH);
        put_text(out, 4, WANTED_PREFIX);
        end_struct(out);
    }
    end_struct(out);
}

static void next_page(Connection *connection) { call_on_handle(connection, "scanner_get_cells", connection->scanner); }

static void close_scanner(Connection *connection) { call_on_handle(connection, "scanner_close", connection->scanner); }

static void get_key(Bytes *in, Cell *cell) {
    for (Field field; get_field(in, &field);) {
        if (field.id == 1) cell->key = get_string(in);
        else if (field.id == 3) cell->qualifier = get_string(in);
        else skip(in, field.type);
    }
}

static void visit_cells(Bytes *in, Visitor *visit, void *context) {
    for (size_t left = get_struct_count(in); left; left--) {
        Cell cell = {0};
        for (Field field; get_field(in, &field);) {
            if (field.id == 1) get_key(in, &cell);
            else if (field.id == 2) cell.value = get_string(in);
            else skip(in, field.type);
        }
        visit(context, &cell);
    }
}

static int64_t counter_value(Bytes digits) {
    int64_t value = 0;
    for (size_t i = 0; i < digits.size; i++) value = 10 * value + digits.data[i] - '0';
    return value;
}

const Dialect HYPERCELL = {
    greet, take_leave, read_row, write_rows, increment, short_scan, open_scanner, next_page, close_scanner,
    8, visit_cells, visit_cells, counter_value,
};
