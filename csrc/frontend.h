/* From a raw frame to its gated window and spectrum. Training and the board both call this.
 * Nothing here allocates, and a frame's result does not depend on the frames before it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    LASEAR_USABLE,
    LASEAR_SILENT,
    LASEAR_CUT_SHORT,
    LASEAR_CLIPPED,
    LASEAR_ALREADY_SOUNDING,
    LASEAR_NOT_FINITE
} lasear_fault;

/* WIDE_COUNTS are whole numbers held as float64: how integer types other than int16 arrive. */
typedef enum { LASEAR_INT16, LASEAR_WIDE_COUNTS, LASEAR_FLOAT32, LASEAR_FLOAT64 } lasear_type;

/* A result is one row of floats: these levels, then the window, then the spectrum, all in volts.
 * A level that a fault left unmeasured is NaN; window and spectrum hold only if it is usable. */
enum {
    LASEAR_ONSET, /* the window's first sample in the frame, or -1 */
    LASEAR_OFFSET,
    LASEAR_NOISE_RMS,
    LASEAR_THRESHOLD,
    LASEAR_PEAK,
    LASEAR_WINDOW = 16
};

typedef struct {
    size_t noise_samples;  /* 8 or more; or 0, for frames that are windows already */
    size_t window_samples; /* at least `median_kernel`, with no prime factor above 5 */
    size_t median_kernel;  /* odd, 255 at most */
    double threshold_factor;
    size_t first_bin, bins; /* no bins, no spectrum */
} lasear_rig;

typedef struct {
    double volts_per_count;
    double lowest, highest; /* a sample at or past either is clipped */
} lasear_range;

typedef struct lasear_front_end lasear_front_end;

/* The bytes that a front end needs; 0 if the rig breaks a bound above. */
size_t lasear_front_end_size(const lasear_rig *rig);

/* Builds it in `memory`, of that size and any alignment. It serves one thread at a time. */
lasear_front_end *lasear_front_end_init(void *memory, const lasear_rig *rig);

/* Fills row[LASEAR_WINDOW + window_samples + bins] from the `count` (2^24 at most) samples of a
 * frame or of its beginning. More samples can change only the outcomes SILENT and CUT_SHORT. */
lasear_fault lasear_process(lasear_front_end *front_end, float *row, const void *samples,
                            size_t count, lasear_type type, const lasear_range *range);

/* The same for `frames` frames laid end to end, each with its row, fault and range. */
void lasear_process_batch(lasear_front_end *front_end, float *rows, uint8_t *faults,
                          const void *samples, size_t frames, size_t count, lasear_type type,
                          const lasear_range *ranges);

/* out[count] = the running median of |x[count]|, padded with zeros. `kernel` is as in the rig. */
void lasear_median_abs(double *out, const double *x, size_t count, size_t kernel);
