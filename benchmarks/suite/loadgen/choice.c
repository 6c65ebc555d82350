#include "choice.h"

#include <math.h>
#include <string.h>

#include "data.h"
#include "options.h"

static const double SKEW = 0.99;
static enum { UNIFORM, ZIPFIAN, LATEST } distribution;
static uint64_t draws;
static double zeta, zeta_of_two, eta;

void prepare_choices(void) {
    draws = hash_of(options.seed);
    if (!strcmp(options.distribution, "uniform")) return;
    if (!strcmp(options.distribution, "zipfian")) distribution = ZIPFIAN;
    else if (!strcmp(options.distribution, "latest")) distribution = LATEST;
    else fail("distribution must be uniform, zipfian or latest, not '%s'", options.distribution);
    for (int64_t rank = 1; rank <= options.rows; rank++) zeta += pow(rank, -SKEW);
    zeta_of_two = 1 + pow(2, -SKEW);
    eta = (1 - pow(2.0 / options.rows, 1 - SKEW)) / (1 - zeta_of_two / zeta);
}

double choose_fraction(void) { return (hash_of(hash_of(draws++)) >> 11) * 0x1p-53; }

uint64_t choose_below(uint64_t bound) { return choose_fraction() * bound; }

// The method of Gray and others, which YCSB uses too. Hashed keys scatter the popular rows over the table.
static uint64_t choose_rank(void) {
    double fraction = choose_fraction();
    if (fraction * zeta < zeta_of_two) return fraction * zeta >= 1;
    return fmin(options.rows * pow(eta * fraction - eta + 1, 1 / (1 - SKEW)), options.rows - 1);
}

uint64_t choose_row(uint64_t rows) {
    if (!options.rows) fail("there are no rows to choose from");
    if (distribution == UNIFORM) return choose_below(rows);
    return distribution == ZIPFIAN ? choose_rank() : rows - 1 - choose_rank();
}
