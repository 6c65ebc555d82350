// HBase's Thrift 2 API (THBaseService).
#include "dialect.h"
#include "options.h"

enum { PAGE_BYTES = 1 << 20 };  // about what Hypercell returns in one call

static Buffer *call_on_table(Connection *connection, const char *method) {
    begin_call(&connection->call, method);
    put_text(&connection->call, 1, options.table);
    return &connection->call;
}

static Buffer *call_on_scanner(Connection *connection, const char *method) {
    begin_call(&connection->call, method);
    put_i32(&connection->call, 1, connection->scanner);
    return &connection->call;
}

static int page_rows(void) { return 1 + PAGE_BYTES / (options.fields * options.value_bytes); }

// So that the server has accepted the connection, and given it a thread, before the clock starts.
static void greet(Connection *connection) {
    begin_call(&connection->call, "getThriftServerType");
    send_call(connection);
    await_result(connection);
}

static void do_nothing(Connection *connection) { (void)connection; }

static void read_row(Connection *connection, uint64_t row) {
    Buffer *out = call_on_table(connection, "get");
    begin_struct(out, 2);
    write_key(put_blank(out, 1, KEY_BYTES), row);
    end_struct(out);
}

static void put_column(Buffer *out, uint64_t field) {
    put_text(out, 1, FAMILY);
    write_qualifier(put_blank(out, 2, QUALIFIER_BYTES), field);
}

static void write_rows(Connection *connection, const Write *write) {
    Buffer *out = &connection->call;
    if (write->rows > 1) begin_structs(call_on_table(connection, "putMultiple"), 2, write->rows);
    else begin_struct(call_on_table(connection, "put"), 2);
    for (uint64_t i = 0; i < write->rows; i++) {
        uint64_t row = row_written(write, i);
        write_key(put_blank(out, 1, KEY_BYTES), row);
        begin_structs(out, 2, write->fields);
        for (uint64_t field = write->first_field; field < write->first_field + write->fields; field++) {
            put_column(out, field);
            write_value(put_blank(out, 3, options.value_bytes), (Origin){row, field, write->version});
            end_struct(out);
        }
        end_struct(out);
    }
}

static void increment(Connection *connection, uint64_t row) {
    Buffer *out = call_on_table(connection, "increment");
    begin_struct(out, 2);
    write_key(put_blank(out, 1, KEY_BYTES), row);
    begin_structs(out, 2, 1);
    put_column(out, 0);
    put_i64(out, 3, 1);  // amount
    end_struct(out);
    put_bool(out, 7, false);  // returnResults: Hypercell is not asked for the sum either
    end_struct(out);
}

static void short_scan(Connection *connection, uint64_t first_row, int rows) {
    Buffer *out = call_on_table(connection, "getScannerResults");
    begin_struct(out, 2);
    write_key(put_blank(out, 1, KEY_BYTES), first_row);
    put_i32(out, 4, rows);  // caching
    put_i32(out, 15, rows);  // limit, with which the region server closes the scanner in the same call
    end_struct(out);
    put_i32(out, 3, rows);
}

static void open_scanner(Connection *connection, Filter filter) {
    Buffer *out = call_on_table(connection, "openScanner");
    begin_struct(out, 2);
    put_i32(out, 4, page_rows());  // caching
    if (filter == PREFIX_FILTER) put_text(out, 7, "ValueFilter(=, 'binaryprefix:" WANTED_PREFIX "')");
    if (filter == REGEX_FILTER) put_text(out, 7, "ValueFilter(=, 'regexstring:^" WANTED_PREFIX "')");
    end_struct(out);
}

static void next_page(Connection *connection) {
    put_i32(call_on_scanner(connection, "getScannerRows"), 2, page_rows());
}

static void close_scanner(Connection *connection) { call_on_scanner(connection, "closeScanner"); }

static void visit_columns(Bytes *in, Bytes key, Visitor *visit, void *context) {
    for (size_t left = get_struct_count(in); left; left--) {
        Cell cell = {.key = key};
        for (Field field; get_field(in, &field);) {
            if (field.id == 2) cell.qualifier = get_string(in);
            else if (field.id == 3) cell.value = get_string(in);
            else skip(in, field.type);
        }
        visit(context, &cell);
    }
}

static void visit_row(Bytes *in, Visitor *visit, void *context) {
    Bytes key = {0};
    for (Field field; get_field(in, &field);) {
        if (field.id == 1) key = get_string(in);
        else if (field.id == 2) visit_columns(in, key, visit, context);
        else skip(in, field.type);
    }
}

static void visit_rows(Bytes *in, Visitor *visit, void *context) {
    for (size_t left = get_struct_count(in); left; left--) visit_row(in, visit, context);
}

static int64_t counter_value(Bytes value) { return get_number(&value, 8); }

const Dialect HBASE = {
    greet, do_nothing, read_row, write_rows, increment, short_scan, open_scanner, next_page, close_scanner,
    4, visit_row, visit_rows, counter_value,
};
