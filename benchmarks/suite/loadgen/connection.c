#include "connection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "options.h"

enum { READ_BYTES = 1 << 16 };

int connect_to_server(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(options.port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(descriptor, (struct sockaddr *)&address, sizeof address))
        fail("cannot connect to port %d: %s", (int)options.port, strerror(errno));
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return descriptor;
}

void send_all(int socket, const Buffer *out) {
    for (size_t at = 0; at < out->size;) {
        ssize_t sent = send(socket, out->data + at, out->size - at, MSG_NOSIGNAL);
        if (sent < 0) fail("cannot send: %s", strerror(errno));
        at += sent;
    }
}

void send_call(Connection *connection) {
    end_call(&connection->call);
    connection->reply.size = 0;
    send_all(connection->socket, &connection->call);
}

static size_t missing_bytes(const Buffer *reply) {
    if (reply->size < FRAME_HEADER) return READ_BYTES;
    return FRAME_HEADER + get_number(&(Bytes){reply->data, reply->size}, FRAME_HEADER) - reply->size;
}

bool receive_some(Connection *connection) {
    Buffer *reply = &connection->reply;
    size_t wanted = missing_bytes(reply);
    ssize_t received = recv(connection->socket, make_room(reply, wanted), wanted, 0);
    if (received <= 0) fail("the server closed a connection");
    reply->size += received;
    return missing_bytes(reply) == 0;
}

Bytes await_result(Connection *connection) {
    while (!receive_some(connection)) continue;
    return result_of(&connection->reply);
}
