/* Writes a network's inputs: the front end's values, normalised, in the runtime's own buffers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* out[i] = x[i] * gain[i] + bias[i], for i < count. No array may overlap `out`. */
typedef struct {
    void *out;
    const float *x, *gain, *bias;
    size_t count;
    bool int8; /* `out` is int8, rounded to even and saturated; else float */
} lasear_feed;

void lasear_scale(const lasear_feed *feeds, size_t count);
