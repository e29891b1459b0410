/* How far a pulse's features lie from those of the training pulses. */
#pragma once

#include <stddef.h>

typedef struct {
    size_t features, directions;
    const float *mean, *gain; /* [features] */
    const float *axes;        /* [directions][features], orthonormal */
    const float *precisions;  /* [directions]: 1 / variance along each */
    float *shape;             /* [features], to work in */
} lasear_usual;

/* Of shape = (features - mean) * gain, writes two squared distances from zero: along the axes, in
 * standard deviations, and off them. */
void lasear_distances(const lasear_usual *usual, float *out, const float *features);
