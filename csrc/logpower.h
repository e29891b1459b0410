/* Log time-frequency features of one window: its shape apart from its loudness, then its loudness. */
#pragma once

#include <stddef.h>

/* `segments` Hamming-windowed stretches of `length` samples, `hop` apart from the window's start.
 * The `bins` bins from `first_bin` of each are pooled into `bands` (1 to `bins`) even bands. */
typedef struct {
    size_t length, hop, segments;
    size_t first_bin, bins, bands;
} lasear_grid;

typedef struct {
    size_t window_samples;
    const lasear_grid *grids;
    size_t grid_count;
    float floor; /* above 0 */
    /* The window's second difference over `spike_lag` samples, which lifts the top of the band, is
     * cut into `spike_segments` equal parts of a sample or more. */
    size_t spike_segments, spike_lag;
} lasear_features;

typedef struct lasear_log_power lasear_log_power;

/* The bytes that a plan needs; 0 if a segment leaves the window or breaks a bound of spectrum.h. */
size_t lasear_log_power_size(const lasear_features *features);

/* Builds the plan in `memory`, of that size and any alignment. It serves one thread at a time. */
lasear_log_power *lasear_log_power_init(void *memory, const lasear_features *features);

/* For each of `windows` windows laid end to end, writes a row of
 * - log(floor + band power / window power), grid by grid and segment by segment;
 * - each spike segment's log kurtosis and skewness, which a spectrum does not show;
 * - the log of the window's power. */
void lasear_log_power_of(lasear_log_power *plan, float *out, const float *samples, size_t windows);
