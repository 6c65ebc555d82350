#include "data.h"

#include <endian.h>
#include <string.h>

#include "options.h"

// Text is made and compared a word at a time, or the generator would take as much CPU in a scan as the server.
static const uint64_t EACH_BYTE = 0x0101010101010101;
static const uint64_t ODD = 0x9e3779b97f4a7c15, ODD_INVERSE = 0xf1de83e19937733d;

static uint64_t fold(uint64_t number) { return number ^ number >> 32; }  // its own inverse

uint64_t hash_of(uint64_t row) { return fold(fold((row + 1) * ODD) * ODD); }

static uint64_t row_of(uint64_t hash) { return fold(fold(hash) * ODD_INVERSE) * ODD_INVERSE - 1; }

static uint64_t load_word(const char *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static void store_word(char *at, uint64_t word) { memcpy(at, &word, sizeof word); }

static uint64_t spread(uint32_t number) {
    uint64_t word = number;
    word = (word | word << 16) & 0x0000ffff0000ffff;
    word = (word | word << 8) & 0x00ff00ff00ff00ff;
    return htobe64(((word | word << 4) & 15 * EACH_BYTE) + 'a' * EACH_BYTE);
}

static uint64_t gather(uint64_t letters) {
    uint64_t word = be64toh(letters) - 'a' * EACH_BYTE;
    word = (word | word >> 4) & 0x00ff00ff00ff00ff;
    word = (word | word >> 8) & 0x0000ffff0000ffff;
    return (uint32_t)(word | word >> 16);
}

static void write_letters(char *out, uint64_t number) {
    store_word(out, spread(number >> 32));
    store_word(out + 8, spread(number));
}

static uint64_t read_letters(const char *at) { return gather(load_word(at)) << 32 | gather(load_word(at + 8)); }

void write_key(char *out, uint64_t row) {
    memcpy(out, "user", 4);
    write_letters(out + 4, hash_of(row));
}

void write_qualifier(char *out, uint64_t field) {
    memcpy(out, "field", 5);
    out[5] = '0' + field;
}

static uint64_t hash_of_cell(uint64_t row, uint64_t field) { return hash_of(row * MAX_FIELDS + field); }

static uint64_t text_word(uint64_t seed, size_t at) {
    return (fold((seed ^ at) * ODD) & 63 * EACH_BYTE) + '0' * EACH_BYTE;
}

void write_value(char *out, Origin origin) {
    uint64_t hash = hash_of_cell(origin.row, origin.field), seed = hash_of(hash + origin.version);
    size_t at = VALUE_HEADER, size = options.value_bytes;
    write_letters(out, (hash >> 56 << 56) | origin.version);
    for (; at + 8 <= size; at += 8) store_word(out + at, text_word(seed, at));
    for (uint64_t rest = text_word(seed, at); at < size; at++, rest >>= 8) out[at] = rest;
}

bool is_wanted(uint64_t row, uint64_t field) { return hash_of_cell(row, field) >> 56 == 0; }

Origin origin_of(const Cell *cell) {
    static char *expected;
    size_t size = options.value_bytes;
    if (!expected) expected = allocate(size, 1);
    if (cell->key.size == KEY_BYTES && cell->qualifier.size == QUALIFIER_BYTES && cell->value.size == size) {
        uint64_t row = row_of(read_letters(cell->key.data + 4)), field = cell->qualifier.data[5] - '0';
        Origin origin = {row, field, read_letters(cell->value.data) << 8 >> 8};
        write_value(expected, origin);
        if (field < (uint64_t)options.fields && !memcmp(cell->value.data, expected, size)) return origin;
    }
    fail("wrong answer: %.*s %.*s has a value that was never written to it", (int)cell->key.size, cell->key.data,
         (int)cell->qualifier.size, cell->qualifier.data);
}
