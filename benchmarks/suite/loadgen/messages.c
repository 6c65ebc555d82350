#include "messages.h"

#include <inttypes.h>
#include <string.h>

#include "data.h"
#include "options.h"
#include "protocol.h"

enum { BUCKET = 7, NUMBER_BYTES = 8 + 4 + 8 + 8 };

Message loaded_message(uint64_t number) { return (Message){number / LOADED_PER_CHANNEL, number % LOADED_PER_CHANNEL}; }

Message posted_message(uint64_t number) {
    return (Message){number % options.channels, LOADED_PER_CHANNEL + number / options.channels};
}

uint64_t messages_in(uint64_t channel) {
    uint64_t channels = options.channels;
    return LOADED_PER_CHANNEL + (channel < channels ? (options.posts + channels - 1 - channel) / channels : 0);
}

static Origin origin_of_text(Message message) { return (Origin){message.channel, 0, message.id}; }

static uint64_t author_of(Message message) { return hash_of(message.channel << 32 | message.id) >> 48; }

uint64_t sum_of_authors(void) {
    uint64_t sum = 0;
    for (int64_t number = 0; number < options.rows; number++) sum += author_of(loaded_message(number));
    for (int64_t number = 0; number < options.posts; number++) sum += author_of(posted_message(number));
    return sum;
}

void put_channel(Buffer *out, uint64_t channel) {
    put_integer(out, channel, 8);
    put_integer(out, BUCKET, 4);
}

void put_message_key(Buffer *out, Message message) {
    put_channel(out, message.channel);
    put_integer(out, message.id, 8);
}

void put_message(Buffer *out, Message message) {
    put_message_key(out, message);
    put_integer(out, author_of(message), 8);
    write_value(put_value(out, options.value_bytes), origin_of_text(message));
    bytes_written += NUMBER_BYTES + options.value_bytes;
}

Message get_message(Bytes *in) {
    static char *expected;
    size_t size = options.value_bytes;
    if (!expected) expected = allocate(size, 1);
    uint64_t channel = get_integer(in, 8), bucket = get_integer(in, 4), id = get_integer(in, 8);
    uint64_t author = get_integer(in, 8);
    Message message = {channel, id};
    Bytes text = get_string(in);
    write_value(expected, origin_of_text(message));
    if (bucket != BUCKET || author != author_of(message) || text.size != size || memcmp(text.data, expected, size))
        fail("wrong answer: message %" PRIu64 " of channel %" PRIu64 " is not as it was written", id, channel);
    return message;
}

void require_message(Message found, Message wanted) {
    if (found.channel != wanted.channel || found.id != wanted.id)
        fail("wrong answer: message %" PRIu64 " of channel %" PRIu64 " came in place of %" PRIu64 " of %" PRIu64,
             found.id, found.channel, wanted.id, wanted.channel);
}
