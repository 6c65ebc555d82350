#include "wire.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint32_t CALL = 0x80010001, REPLY = 0x80010002;

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    exit(1);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) fail("out of memory");
    return memory;
}

char *make_room(Buffer *buffer, size_t size) {
    if (buffer->size + size > buffer->capacity) {
        buffer->capacity = 2 * (buffer->size + size);
        if (!(buffer->data = realloc(buffer->data, buffer->capacity))) fail("out of memory");
    }
    return buffer->data + buffer->size;
}

char *extend(Buffer *buffer, size_t size) {
    char *room = make_room(buffer, size);
    buffer->size += size;
    return room;
}

void store_number(char *at, uint64_t value, size_t size) {
    uint64_t word = htobe64(value << 8 * (8 - size));
    memcpy(at, &word, size);
}

void put_number(Buffer *out, uint64_t value, size_t size) { store_number(extend(out, size), value, size); }

static void put_field(Buffer *out, int type, int id) { put_number(out, type << 16 | id, 3); }

void begin_call(Buffer *out, const char *method) {
    size_t size = strlen(method);
    out->size = 0;
    extend(out, FRAME_HEADER);
    put_number(out, CALL, 4);
    put_number(out, size, 4);
    memcpy(extend(out, size), method, size);
    put_number(out, 0, 4);  // one call is in flight at a time, so it needs no sequence number
}

void end_call(Buffer *out) {
    end_struct(out);
    store_number(out->data, out->size - FRAME_HEADER, FRAME_HEADER);
}

void put_bool(Buffer *out, int id, bool value) {
    put_field(out, BOOL, id);
    put_number(out, value, 1);
}

void put_i32(Buffer *out, int id, int32_t value) {
    put_field(out, I32, id);
    put_number(out, value, 4);
}

void put_i64(Buffer *out, int id, int64_t value) {
    put_field(out, I64, id);
    put_number(out, value, 8);
}

char *put_blank(Buffer *out, int id, size_t size) {
    put_field(out, STRING, id);
    put_number(out, size, 4);
    return extend(out, size);
}

void put_text(Buffer *out, int id, const char *text) { memcpy(put_blank(out, id, strlen(text)), text, strlen(text)); }

void begin_struct(Buffer *out, int id) { put_field(out, STRUCT, id); }

void begin_structs(Buffer *out, int id, size_t count) {
    put_field(out, LIST, id);
    put_number(out, STRUCT, 1);
    put_number(out, count, 4);
}

void end_struct(Buffer *out) { put_number(out, STOP, 1); }

Bytes take(Bytes *in, size_t size) {
    if (size > in->size) fail("a reply is cut short");
    in->data += size;
    in->size -= size;
    return (Bytes){in->data - size, size};
}

uint64_t get_number(Bytes *in, size_t size) {
    uint64_t word = 0;
    memcpy(&word, take(in, size).data, size);
    return be64toh(word) >> 8 * (8 - size);
}

Bytes get_string(Bytes *in) { return take(in, get_number(in, 4)); }

size_t get_struct_count(Bytes *in) {
    if (get_number(in, 1) != STRUCT) fail("a reply has a list of something other than structs");
    return get_number(in, 4);
}

bool get_field(Bytes *in, Field *field) {
    if ((field->type = get_number(in, 1)) == STOP) return false;
    field->id = get_number(in, 2);
    return true;
}

void skip(Bytes *in, int type) {
    switch (type) {
    case BOOL: case BYTE: take(in, 1); break;
    case I16: take(in, 2); break;
    case I32: take(in, 4); break;
    case I64: take(in, 8); break;
    case STRING: get_string(in); break;
    case STRUCT: for (Field field; get_field(in, &field);) skip(in, field.type); break;
    default: fail("a reply has a field of the unexpected type %d", type);
    }
}

// Every exception of either server, and Thrift's own, has its message as its first string.
static _Noreturn void fail_with_exception(Bytes method, Bytes *in) {
    Bytes message = {"", 0};
    for (Field field; !message.size && get_field(in, &field);) {
        if (field.type == STRING) message = get_string(in);
        else skip(in, field.type);
    }
    fail("%.*s failed: %.*s", (int)method.size, method.data, (int)message.size, message.data);
}

Bytes result_of(const Buffer *frame) {
    Bytes in = {frame->data + FRAME_HEADER, frame->size - FRAME_HEADER};
    uint32_t kind = get_number(&in, 4);
    Bytes method = get_string(&in);
    skip(&in, I32);
    Field field;
    if (kind != REPLY || (get_field(&in, &field) && field.id != 0)) fail_with_exception(method, &in);
    return in;
}
