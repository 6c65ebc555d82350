// limits FILE SECONDS: time a bare loopback round trip between two processes, and a bare append and sync of a file.
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char message[200];

static void require(bool holds, const char *what) {
    if (holds) return;
    perror(what);
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void put(int descriptor) { require(write(descriptor, message, sizeof message) == sizeof message, "write"); }

static bool get(int socket) { return recv(socket, message, sizeof message, MSG_WAITALL) == sizeof message; }

static void round_trip(int socket) {
    put(socket);
    require(get(socket), "recv");
}

static void append_and_sync(int file) {
    put(file);
    require(!fdatasync(file), "fdatasync");
}

static int connect_to_echo(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *named = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    require(!bind(server, named, size) && !listen(server, 1) && !getsockname(server, named, &size), "listen");
    require(!connect(client, named, size), "connect");
    if (fork()) return client;
    close(client);
    for (int peer = accept(server, NULL, NULL); get(peer);) put(peer);
    exit(0);
}

static double mean_microseconds(void (*step)(int), int descriptor, double seconds) {
    double start = now();
    long count = 0;
    do step(descriptor), count++;
    while (now() - start < seconds);
    double mean = 1e6 * (now() - start) / count;
    close(descriptor);
    return mean;
}

int main(int count, char **arguments) {
    if (count != 3) return fputs("usage: limits FILE SECONDS\n", stderr), 2;
    double seconds = atof(arguments[2]), trip = mean_microseconds(round_trip, connect_to_echo(), seconds);
    wait(NULL);
    int file = open(arguments[1], O_WRONLY | O_CREAT | O_EXCL, 0600);
    require(file >= 0 && !unlink(arguments[1]), arguments[1]);
    printf("{\"round_trip_us\": %.2f, \"sync_us\": %.2f}\n", trip, mean_microseconds(append_and_sync, file, seconds));
}
