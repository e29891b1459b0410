/* Log time-frequency features of one window: its shape apart from its loudness, then its loudness. */
#pragma once

#include <stddef.h>

/* `segments` Hamming-windowed stretches of `length` samples, `hop` apart from the window's start.
 * The `bins` bins from `first_bin` of each are pooled into `bands` (1 to `bins`) even bands. */
typedef struct {
    size_t length, hop, segments;
    size_t first_bin, bins, bands;
} lasear_grid;

typedef struct lasear_log_power lasear_log_power;

/* The bytes that a plan needs; 0 if a grid leaves the window or breaks a bound of spectrum.h. */
size_t lasear_log_power_size(size_t window_samples, const lasear_grid *grids, size_t count,
                             float floor);

/* Builds the plan in `memory`, of that size and any alignment. It serves one thread at a time. */
lasear_log_power *lasear_log_power_init(void *memory, size_t window_samples,
                                        const lasear_grid *grids, size_t count, float floor);

/* For each of `windows` windows laid end to end, writes a row: grid by grid and segment by segment,
 * log(floor + band power / window power); and last, the log of the window's power. */
void lasear_log_power_of(lasear_log_power *plan, float *out, const float *samples, size_t windows);
