/* Writes a network's inputs: the front end's values, normalised, in the runtime's own buffers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* out[i] = x[i] * gain[i] + bias[i], for i < count. No array may overlap `out`.
 * With several `rows`, those values, followed by zeros, are then spread over rows that overlap:
 * row r has the `width` values from r * hop on. `out` holds rows * width; hop <= width,
 * and count <= (rows - 1) * hop + width. */
typedef struct {
    void *out;
    const float *x, *gain, *bias;
    size_t count, rows, width, hop;
    bool int8; /* `out` is int8, rounded to even and saturated; else float */
} lasear_feed;

void lasear_scale(const lasear_feed *feeds, size_t count);
