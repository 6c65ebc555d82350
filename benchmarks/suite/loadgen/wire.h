// Big-endian numbers, Thrift's framed binary protocol, and the way out when something is wrong.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STOP = 0, BOOL = 2, BYTE = 3, I16 = 6, I32 = 8, I64 = 10, STRING = 11, STRUCT = 12, LIST = 15 };
enum { FRAME_HEADER = 4 };

typedef struct { const char *data; size_t size; } Bytes;
typedef struct { char *data; size_t size, capacity; } Buffer;
typedef struct { int type, id; } Field;

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *allocate(size_t count, size_t size);  // zeroed
char *make_room(Buffer *buffer, size_t size);  // after its end, which does not move
char *extend(Buffer *buffer, size_t size);
void store_number(char *at, uint64_t value, size_t size);
void put_number(Buffer *out, uint64_t value, size_t size);

void begin_call(Buffer *out, const char *method);
void end_call(Buffer *out);
void put_bool(Buffer *out, int id, bool value);
void put_i32(Buffer *out, int id, int32_t value);
void put_i64(Buffer *out, int id, int64_t value);
char *put_blank(Buffer *out, int id, size_t size);  // a string, for the caller to fill
void put_text(Buffer *out, int id, const char *text);
void begin_struct(Buffer *out, int id);
void begin_structs(Buffer *out, int id, size_t count);  // a list; each element is its fields and an `end_struct`
void end_struct(Buffer *out);

// Each reader takes from the front of `in`.
Bytes take(Bytes *in, size_t size);
uint64_t get_number(Bytes *in, size_t size);
Bytes get_string(Bytes *in);
size_t get_struct_count(Bytes *in);
bool get_field(Bytes *in, Field *field);  // false at the end of the struct
void skip(Bytes *in, int type);
Bytes result_of(const Buffer *frame);  // fails if the reply is an exception
