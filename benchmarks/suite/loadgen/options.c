#include "options.h"

#include <stdlib.h>
#include <string.h>

#include "data.h"
#include "wire.h"

Options options = {
    .dialect = "hypercell", .table = "t", .fields = 10, .value_bytes = 100, .clients = 1, .seconds = 1e9,
    .distribution = "uniform", .filter = "prefix", .batch = 1, .statement = "",
};

#define TEXT(name) {#name, .text = &options.name}
#define WHOLE(name) {#name, .whole = &options.name}
#define REAL(name) {#name, .real = &options.name}

static const struct { const char *name; const char **text; int64_t *whole; double *real; } KNOWN[] = {
    TEXT(dialect), WHOLE(port), TEXT(table), WHOLE(rows), WHOLE(fields), WHOLE(value_bytes), WHOLE(clients),
    REAL(seconds), WHOLE(operations), REAL(rate), REAL(window), TEXT(distribution), WHOLE(batch), WHOLE(wrap),
    WHOLE(no_log_sync), WHOLE(seed), REAL(read), REAL(update), REAL(insert), REAL(short_scan),
    REAL(read_modify_write), REAL(increment), REAL(scan), REAL(filtered_scan), TEXT(filter), WHOLE(posts),
    WHOLE(channels), TEXT(statement), REAL(query), REAL(post), REAL(claim), REAL(newest), REAL(aggregate),
};

static void parse_option(const char *name, const char *value) {
    for (size_t i = 0; i < sizeof KNOWN / sizeof *KNOWN; i++) {
        if (strcmp(name, KNOWN[i].name)) continue;
        if (KNOWN[i].text) {
            *KNOWN[i].text = value;
            return;
        }
        char *end;
        double number = strtod(value, &end);
        if (end == value || *end || !(number >= 0)) fail("%s must be a number of at least 0, not '%s'", name, value);
        if (KNOWN[i].whole) *KNOWN[i].whole = number;
        else *KNOWN[i].real = number;
        return;
    }
    fail("unknown option '%s'; see options.h", name);
}

void parse_options(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        char *equals = strchr(arguments[i], '=');
        if (!equals) fail("expected NAME=VALUE, not '%s'", arguments[i]);
        *equals = '\0';
        parse_option(arguments[i], equals + 1);
    }
    if (options.fields < 1 || options.fields > MAX_FIELDS) fail("fields must be from 1 to %d", MAX_FIELDS);
    if (options.value_bytes < VALUE_HEADER) fail("value_bytes must be at least %d", VALUE_HEADER);
    if (strcmp(options.filter, "prefix") && strcmp(options.filter, "regex")) fail("filter must be prefix or regex");
    if (options.clients < 1 || options.batch < 1) fail("clients and batch must be at least 1");
}
