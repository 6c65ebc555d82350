// Seeded choices, with YCSB's distributions.
#pragma once

#include <stdint.h>

void prepare_choices(void);
double choose_fraction(void);  // in [0, 1)
uint64_t choose_below(uint64_t bound);
uint64_t choose_row(uint64_t rows);  // one of the first `rows`, which are at least as many as at the start
