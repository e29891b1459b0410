/* Magnitudes of the Hamming-windowed FFT of real samples, for a range of bins. */
#pragma once

#include <stddef.h>

typedef struct lasear_spectrum lasear_spectrum;

/* The bytes that a plan needs; 0 unless `length` is 2 or more with no prime factor above 5, and
 * the `bins` bins from `first_bin` are at least one and end at or before length / 2. */
size_t lasear_spectrum_size(size_t length, size_t first_bin, size_t bins);

/* Builds the plan in `memory`, of that size and any alignment. A plan holds its own scratch space,
 * so it serves one thread at a time. */
lasear_spectrum *lasear_spectrum_init(void *memory, size_t length, size_t first_bin, size_t bins);

/* out[bins] = the unnormalised magnitudes of samples[length].
 * `peak` is about the largest |sample|: working relative to it keeps the squares in range. */
void lasear_spectrum_of(lasear_spectrum *plan, float *out, const float *samples, float peak);
