// What the tables hold. A cell says which write made it, so any answer can be checked without a copy of the table.
//
//   row key    "user", and 16 letters: a reversible hash of the row's number
//   column     family "f", qualifier "field0" to "field9"
//   value      2 letters that depend only on the row and the field, for filters to test;
//              14 letters of version; then random printable text that depends on all three
//
// The letters are hexadecimal digits, written "a" to "p".
#pragma once

#include "wire.h"

#define FAMILY "f"
#define WANTED_PREFIX "aa"  // one value in 256 starts with this

enum { KEY_BYTES = 20, QUALIFIER_BYTES = 6, VALUE_HEADER = 16, MAX_FIELDS = 10 };

typedef struct { Bytes key, qualifier, value; } Cell;
typedef struct { uint64_t row, field, version; } Origin;

uint64_t hash_of(uint64_t row);  // rows sort by this
void write_key(char *out, uint64_t row);
void write_qualifier(char *out, uint64_t field);
void write_value(char *out, Origin origin);
bool is_wanted(uint64_t row, uint64_t field);
Origin origin_of(const Cell *cell);  // fails unless some write could have made this cell
