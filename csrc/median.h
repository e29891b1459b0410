/* Private: running medians over one block of magnitudes, and the gate's shortcut around them.
 * Median i of a block is that of magnitudes[i .. i + kernel). */
#pragma once

#include <string.h>

#include "vector.h"

#define MAX_KERNEL 255 /* so that a count within a kernel fits a byte */
#define BLOCK 128      /* medians in a block */
#define SPAN (BLOCK + MAX_KERNEL + 1)

/* out[width] = the first `width` (8 at most) medians. Each is the last of its kernel / 2 + 1
 * largest values, which insertion keeps sorted with nothing but min and max. */
INLINE void medians(double *out, const double *magnitudes, size_t kernel, size_t width) {
    const size_t kept = kernel / 2 + 1;
    double largest[MAX_KERNEL / 2 + 1][8];
    for (size_t j = 0; j < kernel; j++) {
        double value[8];
        memcpy(value, &magnitudes[j], width * sizeof(double));
        for (size_t rank = 0; rank < least(j, kept); rank++)
#pragma GCC unroll 1 /* unrolled first, it would not be vectorised */
            for (size_t i = 0; i < width; i++) {
                double a = largest[rank][i], b = value[i];
                largest[rank][i] = a > b ? a : b;
                value[i] = a < b ? a : b;
            }
        if (j < kept) memcpy(largest[j], value, width * sizeof(double));
    }
    memcpy(out, largest[kept - 1], width * sizeof(double));
}

/* The first median from `from` on that exceeds `level`, or BLOCK. A median exceeds a level exactly
 * when more than half of its values do, so this counts and never sorts.
 * Reads magnitudes[BLOCK + kernel - 1, rounded up to 16]. */
INLINE size_t first_median_above(const double *magnitudes, size_t kernel, size_t from,
                                 double level) {
    uint8_t above[SPAN], count[BLOCK] = {0}, most = 0;
    for (size_t i = 0; i < BLOCK + (kernel + 14) / 16 * 16; i++) above[i] = magnitudes[i] > level;
    for (size_t j = 0; j < kernel; j++)
        for (size_t i = 0; i < BLOCK; i++) count[i] = (uint8_t)(count[i] + above[i + j]);
    for (size_t i = 0; i < BLOCK; i++) most = count[i] > most ? count[i] : most;
    if (most <= kernel / 2) return BLOCK;
    while (from < BLOCK && count[from] <= kernel / 2) from++;
    return from;
}
