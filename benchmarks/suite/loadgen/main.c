// A load generator for Hypercell's and HBase's Thrift servers, and for CQL. It prints its figures as JSON, or fails at
// the first wrong answer. One thread serves every connection.
//
// With a fixed rate, an operation's latency counts from when it was due, however long it waited for a free client.
// A stall therefore shows in every operation that it held up.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>

#include "options.h"
#include "protocol.h"
#include "wire.h"

enum { PATIENCE_SECONDS = 120, MAX_EVENTS = 256, TIMER = -1 };

uint64_t bytes_written;
static const Protocol *protocol;
static int *free_clients;
static double *due_times;  // when each client's operation was meant to start
static int64_t free_count, started;
static int poller, timer;
static double start;
static Buffer latencies, windows;  // of doubles; of the int64_t counts of operations that ended in each

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

void watch(int descriptor, int connection) {
    struct epoll_event event = {connection == TIMER ? EPOLLIN | EPOLLET : EPOLLIN, {.fd = connection}};
    if (epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event)) fail("cannot poll");
}

static void wake_at(double moment) {
    struct itimerspec setting = {.it_value = {moment, fmod(moment, 1) * 1e9}};
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

// Returns whether any operation is still to come.
static bool start_what_is_due(void) {
    bool more = true;
    for (; free_count; started++) {
        double now = read_clock(CLOCK_MONOTONIC), due = options.rate ? start + started / options.rate : now;
        more = !started || (due - start < options.seconds && started != options.operations);
        if (more && due > now) wake_at(due);
        if (!more || due > now) break;
        int client = free_clients[--free_count];
        due_times[client] = due;
        protocol->start(client);
    }
    protocol->flush();
    return more;
}

void operation_ended(int client) {
    double now = read_clock(CLOCK_MONOTONIC);
    free_clients[free_count++] = client;
    *(double *)extend(&latencies, sizeof(double)) = now - due_times[client];
    size_t window = options.window ? (now - start) / options.window : SIZE_MAX;
    if (window < windows.size / sizeof(int64_t)) ((int64_t *)windows.data)[window]++;
}

static void run(void) {
    while (start_what_is_due() || free_count < options.clients) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(poller, events, MAX_EVENTS, 1000 * PATIENCE_SECONDS);
        if (!count) fail("no reply came in %d seconds", PATIENCE_SECONDS);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd != TIMER) protocol->receive(events[i].data.fd);
            if (i + 1 < count) start_what_is_due();
        }
    }
}

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void report(double seconds, double cpu_seconds) {
    double *sorted = (double *)latencies.data;
    qsort(sorted, started, sizeof *sorted, compare);
    printf("{\"operations\": %" PRId64 ", \"seconds\": %.6f, \"cpu_seconds\": %.6f, ", started, seconds, cpu_seconds);
    printf("\"median\": %.7f, \"p99\": %.7f, \"longest\": %.7f, ", sorted[started / 2], sorted[started * 99 / 100],
           sorted[started - 1]);
    printf("\"rows\": %" PRIu64 ", \"bytes_written\": %" PRIu64 ", \"windows\": [", protocol->rows_in_table(),
           bytes_written);
    for (size_t i = 0; i < windows.size / sizeof(int64_t); i++)
        printf("%s%" PRId64, i ? ", " : "", ((int64_t *)windows.data)[i]);
    puts("]}");
}

int main(int count, char **arguments) {
    parse_options(count, arguments);
    poller = epoll_create1(0);
    timer = timerfd_create(CLOCK_MONOTONIC, 0);
    watch(timer, TIMER);
    protocol = strcmp(options.dialect, "cql") ? &THRIFT : &CQL;
    protocol->prepare();
    due_times = allocate(options.clients, sizeof *due_times);
    free_clients = allocate(options.clients, sizeof *free_clients);
    for (; free_count < options.clients; free_count++) free_clients[free_count] = free_count;
    if (options.window) {
        size_t whole_windows = options.seconds / options.window + 1e-9;
        windows = (Buffer){.data = allocate(whole_windows, sizeof(int64_t)), .size = whole_windows * sizeof(int64_t)};
    }
    double cpu_start = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    start = read_clock(CLOCK_MONOTONIC);
    run();
    if (options.no_log_sync) protocol->finish();  // its writes are durable only then
    double seconds = read_clock(CLOCK_MONOTONIC) - start, cpu_seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
    if (!options.no_log_sync) protocol->finish();
    report(seconds, cpu_seconds);
}
