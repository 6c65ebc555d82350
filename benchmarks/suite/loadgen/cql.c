// The CQL operations, as prepared statements. A run has one kind. Its clients are streams that share a few sockets,
// and the requests that are ready together are sent together, as a driver's are.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "choice.h"
#include "messages.h"
#include "options.h"
#include "protocol.h"

enum { LINKS = 4, NEWEST = 50, SECTIONS = 1000, MAX_STREAMS = 1 << 15 };

typedef struct {
    Link *link;
    int stream;
    Message next;  // that the answer must have
    uint64_t left;  // of a scan: messages in this channel
    uint64_t channels;  // of a scan: those that it has met,
    bool *seen;  // and which
} Client;

typedef struct {
    const double *share;
    const char *statement;  // with %s for the table
    void (*send)(Client *);
    bool (*check)(Client *, Bytes body);  // whether the operation has ended
} Operation;

static const Bytes FIRST_PAGE;
static const Operation *operation;
static Bytes statement;
static Link links[LINKS];
static Client *clients;
static uint64_t next_row, next_post, loaded_channels, expected_sum;

static void require_number(uint64_t found, uint64_t wanted, const char *what) {
    if (found != wanted) fail("wrong answer: %s is %" PRIu64 ", not %" PRIu64, what, found, wanted);
}

static Bytes prepared(const char *format) {
    char text[512];
    snprintf(text, sizeof text, format, options.table);
    return prepare_statement(links, text);
}

static Buffer *execute(Client *client, int values) {
    Buffer *out = begin_request(client->link, client->stream, EXECUTE);
    begin_execute(out, statement, values, false);
    return out;
}

static Bytes only_row(Bytes body) {
    Rows rows = rows_of(body);
    require_number(rows.count, 1, "the number of rows");
    return rows.values;
}

// Writes

static bool acknowledged(Client *client, Bytes body) {
    (void)client, (void)body;
    return true;
}

static void send_query(Client *client) {
    put_query(begin_request(client->link, client->stream, QUERY), options.statement);
}

static void send_channel(Client *client) {
    Buffer *out = begin_request(client->link, client->stream, BATCH);
    begin_batch(out, LOADED_PER_CHANNEL);
    for (int i = 0; i < LOADED_PER_CHANNEL; i++) {
        begin_batched(out, statement, MESSAGE_VALUES);
        put_message(out, loaded_message(next_row++));
    }
    end_batch(out);
}

static void send_post(Client *client) {
    Buffer *out = execute(client, MESSAGE_VALUES);
    put_message(out, posted_message(next_post++));
    end_execute(out, FIRST_PAGE);
}

static void claim_seat(Client *client, uint64_t number) {
    Buffer *out = execute(client, 2);
    put_integer(out, number % SECTIONS, 8);
    put_integer(out, number / SECTIONS, 8);
    end_execute(out, FIRST_PAGE);
}

static void send_claim(Client *client) { claim_seat(client, next_row++); }

static bool was_applied(Bytes body) {
    Bytes row = only_row(body);
    return get_integer(&row, 1);
}

static bool check_claim(Client *client, Bytes body) {
    (void)client;
    if (!was_applied(body)) fail("wrong answer: a free seat was refused");
    return true;
}

static void send_increment(Client *client) {
    Buffer *out = execute(client, 1);
    put_integer(out, expected_sum++ % options.rows, 8);
    end_execute(out, FIRST_PAGE);
}

static uint64_t read_counters(void) {
    Bytes id = prepared("SELECT sum(total) FROM %s");
    Buffer *out = begin_request(links, 0, EXECUTE);
    begin_execute(out, id, 0, false);
    end_execute(out, FIRST_PAGE);
    Bytes row = only_row(await_reply(links));
    return get_integer(&row, 8);
}

// Reads

static void send_read(Client *client) {
    Buffer *out = execute(client, KEY_VALUES);
    put_message_key(out, client->next = loaded_message(choose_row(options.rows)));
    end_execute(out, FIRST_PAGE);
}

static bool check_read(Client *client, Bytes body) {
    Bytes row = only_row(body);
    require_message(get_message(&row), client->next);
    return true;
}

static void send_newest(Client *client) {
    uint64_t channel = loaded_message(choose_row(options.rows)).channel;
    client->next = (Message){channel, messages_in(channel) - 1};
    Buffer *out = execute(client, 2);
    put_channel(out, channel);
    end_execute(out, FIRST_PAGE);
}

static bool check_newest(Client *client, Bytes body) {
    Rows rows = rows_of(body);
    require_number(rows.count, NEWEST, "the number of rows");
    for (; rows.count; rows.count--, client->next.id--) require_message(get_message(&rows.values), client->next);
    return true;
}

static void send_without_values(Client *client) { end_execute(execute(client, 0), FIRST_PAGE); }

static bool check_aggregate(Client *client, Bytes body) {
    (void)client;
    Bytes row = only_row(body);
    require_number(get_integer(&row, 8), options.rows + options.posts, "the count");
    require_number(get_integer(&row, 8), expected_sum, "the sum");
    return true;
}

static void send_scan(Client *client) {
    free(client->seen);
    client->seen = allocate(loaded_channels, sizeof(bool));
    client->channels = 0;
    send_without_values(client);
}

// Channels may come in any order, but each once, whole, and newest first.
static void check_scanned(Client *client, Message message) {
    if (!client->left) {
        if (message.channel >= loaded_channels || client->seen[message.channel])
            fail("wrong answer: channel %" PRIu64 " came twice, or was never written", message.channel);
        client->seen[message.channel] = true;
        client->channels++;
        client->next.channel = message.channel;
        client->left = messages_in(message.channel);
    }
    client->next.id = --client->left;
    require_message(message, client->next);
}

// The next page is asked for before this one is checked, so that the server does not wait for the checks.
static bool check_page(Client *client, Bytes body) {
    Rows rows = rows_of(body);
    if (rows.paging_state.data) {
        Buffer *out = begin_request(client->link, client->stream, EXECUTE);
        begin_execute(out, statement, 0, true);
        end_execute(out, rows.paging_state);
        end_request(client->link);
        flush_link(client->link);
    }
    for (; rows.count; rows.count--) check_scanned(client, get_message(&rows.values));
    if (rows.paging_state.data) return false;
    require_number(client->channels - (client->left > 0), loaded_channels, "the number of whole channels");
    return true;
}

#define COLUMNS "channel, bucket, id, author, content"
#define INSERT "INSERT INTO %s (" COLUMNS ") VALUES (?, ?, ?, ?, ?)"
#define IN_CHANNEL "SELECT " COLUMNS " FROM %s WHERE channel = ? AND bucket = ?"

static const Operation OPERATIONS[] = {
    {&options.query, NULL, send_query, acknowledged},
    {&options.insert, INSERT, send_channel, acknowledged},
    {&options.post, INSERT, send_post, acknowledged},
    {&options.claim, "INSERT INTO %s (section, seat) VALUES (?, ?) IF NOT EXISTS", send_claim, check_claim},
    {&options.increment, "UPDATE %s SET total = total + 1 WHERE page = ?", send_increment, acknowledged},
    {&options.read, IN_CHANNEL " AND id = ?", send_read, check_read},
    {&options.newest, IN_CHANNEL " LIMIT 50", send_newest, check_newest},
    {&options.aggregate, "SELECT count(*), sum(author) FROM %s", send_without_values, check_aggregate},
    {&options.scan, "SELECT " COLUMNS " FROM %s", send_scan, check_page},
};

static void choose_operation(void) {
    for (size_t kind = 0; kind < sizeof OPERATIONS / sizeof *OPERATIONS; kind++) {
        if (!*OPERATIONS[kind].share) continue;
        if (operation) fail("a run of CQL has only one kind of operation");
        operation = &OPERATIONS[kind];
    }
    if (!operation) fail("no operation has a share; see options.h");
    if ((options.post || options.posts) && !options.channels) fail("posts need channels");
    if (options.increment && !options.rows) fail("increments need rows");
    if (options.clients > MAX_STREAMS) fail("clients must be at most %d", MAX_STREAMS);
}

static void prepare(void) {
    choose_operation();
    prepare_choices();
    clients = allocate(options.clients, sizeof *clients);
    for (int number = 0; number < options.clients; number++) {
        clients[number] = (Client){.link = &links[number % LINKS], .stream = number};
        if (number >= LINKS) continue;
        open_link(&links[number]);
        watch(links[number].socket, number);
    }
    if (operation->statement) statement = prepared(operation->statement);
    next_row = options.rows;
    next_post = options.posts;
    loaded_channels = options.rows / LOADED_PER_CHANNEL;
    expected_sum = options.increment ? read_counters() : options.aggregate ? sum_of_authors() : 0;
}

static void start(int number) {
    operation->send(&clients[number]);
    end_request(clients[number].link);
}

static void flush(void) {
    for (Link *link = links; link < links + LINKS; link++) flush_link(link);
}

static void receive(int number) {
    fill_link(&links[number]);
    for (Reply reply; next_reply(&links[number], &reply);) {
        if (reply.stream >= options.clients) fail("a reply has the unused stream %d", reply.stream);
        if (operation->check(&clients[reply.stream], reply.body)) operation_ended(reply.stream);
    }
}

static void finish(void) {
    if (options.increment) require_number(read_counters(), expected_sum, "the sum of the counters");
    if (!options.claim) return;
    claim_seat(clients, next_row - 1);
    if (was_applied(await_reply(links))) fail("wrong answer: a seat was given out twice");
}

static uint64_t rows_in_table(void) { return next_row; }

const Protocol CQL = {prepare, start, flush, receive, finish, rows_in_table};
