// The chat history of the CQL workloads. A message's author and text follow from its key, so any answer can be checked.
//
// A load fills channel after channel with messages 0 to 99. Single posts then go round the first `channels` of them.
#pragma once

#include "cql_wire.h"

enum { LOADED_PER_CHANNEL = 100, KEY_VALUES = 3, MESSAGE_VALUES = 5 };

typedef struct { uint64_t channel, id; } Message;

Message loaded_message(uint64_t number);
Message posted_message(uint64_t number);
uint64_t messages_in(uint64_t channel);  // at the start of the run
uint64_t sum_of_authors(void);  // likewise

void put_channel(Buffer *out, uint64_t channel);  // the two values of its partition key
void put_message_key(Buffer *out, Message message);
void put_message(Buffer *out, Message message);
Message get_message(Bytes *in);  // fails unless it has the author and the text that were written
void require_message(Message found, Message wanted);
