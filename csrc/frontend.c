/* The gate works in double precision, which holds every sample type exactly, so that its onset is
 * the one that a plain median filter gives. The window and spectrum are float32. */
#include "frontend.h"

#include <float.h>
#include <math.h>

#include "median.h"
#include "spectrum.h"

/* The late noise samples may have this many times the power of the early ones (3x in RMS). */
#define SOUNDING_POWER_RATIO 9

struct lasear_front_end {
    lasear_rig rig;
    lasear_spectrum *spectrum;
};

typedef struct {
    const void *samples;
    size_t count;
    lasear_type type;
} frame;

/* Runs the statements with `x` pointing at the frame's samples, and `exact` naming a floating type
 * that holds their differences. */
#define WITH_SAMPLES(f, ...)                                  \
    if ((f)->type == LASEAR_INT16) {                          \
        typedef float exact __attribute__((unused));          \
        const int16_t *restrict x = (f)->samples;             \
        __VA_ARGS__                                           \
    } else if ((f)->type == LASEAR_FLOAT32) {                 \
        typedef double exact __attribute__((unused));         \
        const float *restrict x = (f)->samples;               \
        __VA_ARGS__                                           \
    } else {                                                  \
        typedef double exact __attribute__((unused));         \
        const double *restrict x = (f)->samples;              \
        __VA_ARGS__                                           \
    }

INLINE bool holds_counts(const frame *f) { return f->type <= LASEAR_WIDE_COUNTS; }

/* |sample - offset| for the block of medians that starts at sample `start`; zero off the frame. */
INLINE void load_block(double *restrict out, const frame *f, size_t start, size_t kernel,
                       double offset) {
    size_t span = BLOCK + (kernel + 14) / 16 * 16, half = kernel / 2;
    size_t before = half - least(half, start), first = start + before - half;
    size_t inside = least(span - before, f->count - first);
    if (inside < span) memset(out, 0, span * sizeof(double));
    WITH_SAMPLES(f, for (size_t i = 0; i < inside; i++)
                        out[before + i] = fabs((double)x[first + i] - offset);)
}

VECTORISED
void lasear_median_abs(double *out, const double *x, size_t count, size_t kernel) {
    const frame f = {x, count, LASEAR_FLOAT64};
    for (size_t start = 0; start < count; start += BLOCK) {
        double magnitudes[SPAN], block[BLOCK];
        load_block(magnitudes, &f, start, kernel, 0);
        for (size_t i = 0; i < BLOCK; i += 8) medians(&block[i], &magnitudes[i], kernel, 8);
        memcpy(&out[start], block, least(BLOCK, count - start) * sizeof(double));
    }
}

/* The largest median among the first `end` samples. Only a new record is ever computed. */
INLINE double largest_median(const frame *f, size_t end, size_t kernel, double offset) {
    double record = 0, magnitudes[SPAN];
    for (size_t start = 0; start < end; start += BLOCK) {
        load_block(magnitudes, f, start, kernel, offset);
        size_t stop = least(BLOCK, end - start);
        for (size_t i = 0; (i = first_median_above(magnitudes, kernel, i, record)) < stop; i += 8) {
            double found[8]; /* records come in runs, and eight medians cost as much as one */
            i = least(i, BLOCK - 8);
            medians(found, &magnitudes[i], kernel, 8);
            for (size_t j = 0; j < least(8, stop - i); j++)
                record = found[j] > record ? found[j] : record;
        }
    }
    return record;
}

/* The first sample from `start` on whose median exceeds the threshold, or the frame's length. */
INLINE size_t find_onset(const frame *f, size_t start, size_t kernel, double offset,
                         double threshold) {
    for (double magnitudes[SPAN]; start < f->count; start += BLOCK) {
        load_block(magnitudes, f, start, kernel, offset);
        size_t found = first_median_above(magnitudes, kernel, 0, threshold);
        if (found < BLOCK) return least(start + found, f->count);
    }
    return f->count;
}

typedef struct {
    double count, sum, squares;
} moments;

/* Of samples [from, to), about the frame's first sample so that an offset cancels no digits. */
INLINE moments moments_of(const frame *f, size_t from, size_t to) {
    double sums[16] = {0}, squares[16] = {0};
    moments m = {.count = (double)(to - from)};
    WITH_SAMPLES(f, const double origin = x[0];
        for (; from + 16 <= to; from += 16)
            _Pragma("GCC unroll 1") for (size_t i = 0; i < 16; i++) {
                double value = x[from + i] - origin;
                sums[i] += value, squares[i] += value * value;
            }
        for (; from < to; from++) {
            double value = x[from] - origin;
            m.sum += value, m.squares += value * value;
        })
    for (size_t i = 0; i < 16; i++) m.sum += sums[i], m.squares += squares[i];
    return m;
}

INLINE moments joined(moments a, moments b) {
    return (moments){a.count + b.count, a.sum + b.sum, a.squares + b.squares};
}

INLINE double power_about(moments m, double centre) {
    double power = (m.squares - 2 * centre * m.sum) / m.count + centre * centre;
    return power < 0 ? 0 : power;
}

typedef struct {
    double offset, rms;
    bool sounding;
} noise;

/* A wave inside the noise samples would raise the threshold and hide its own start. The last
 * quarter shows a weak wave that came early; the last few samples show one that has just come. */
INLINE noise measure_noise(const frame *f, size_t count) {
    size_t half = count / 2, quarter = count - count / 4, last = count - least(count / 4, 16);
    moments early = moments_of(f, 0, half), latest = moments_of(f, last, count);
    moments late = joined(moments_of(f, quarter, last), latest);
    moments all = joined(joined(early, moments_of(f, half, quarter)), late);

    double rest = early.sum / early.count, quiet = power_about(early, rest), origin;
    if (holds_counts(f) && quiet < 0.25) quiet = 0.25; /* one flickering count is no wave */
    WITH_SAMPLES(f, origin = x[0];)
    double mean = (all.sum + origin * all.count) / all.count;
    return (noise){
        .offset = holds_counts(f) ? rint(mean) : origin + all.sum / all.count,
        .rms = sqrt(power_about(all, all.sum / all.count)),
        .sounding = power_about(late, rest) > SOUNDING_POWER_RATIO * quiet ||
                    power_about(latest, rest) > SOUNDING_POWER_RATIO * quiet,
    };
}

INLINE bool finite_until(const frame *f, size_t end) {
    int wild = 0;
    if (holds_counts(f)) return true;
    WITH_SAMPLES(f, for (size_t i = 0; i < end; i++) wild |= !(fabs((double)x[i]) <= DBL_MAX);)
    return !wild;
}

/* Writes the window in volts and its peak, which is not finite if any sample is not. Returns
 * whether it touches the ends of the range. */
INLINE bool cut_window(float *restrict row, const frame *f, size_t onset, size_t length,
                       double offset, const lasear_range *range) {
    int clipped = 0;
    int32_t peak_bits = 0; /* magnitudes order as their bit patterns do, with NaN on top */
    WITH_SAMPLES(f,
        const exact lowest = (exact)range->lowest, highest = (exact)range->highest;
        const exact zero = (exact)offset, scale = (exact)range->volts_per_count;
        for (size_t i = 0; i < length; i++) {
            exact sample = (exact)x[onset + i];
            union { float volts; int32_t bits; } value = {(float)((sample - zero) * scale)};
            row[LASEAR_WINDOW + i] = value.volts;
            clipped |= (sample <= lowest) | (sample >= highest);
            int32_t bits = value.bits & INT32_MAX;
            peak_bits = bits > peak_bits ? bits : peak_bits;
        })
    memcpy(&row[LASEAR_PEAK], &peak_bits, sizeof(float));
    return clipped;
}

/* Faults are tested in the order in which their samples arrive, so that the beginning of a frame
 * never ends in another final outcome than the whole. */
VECTORISED
lasear_fault lasear_process(lasear_front_end *front_end, float *row, const void *samples,
                            size_t count, lasear_type type, const lasear_range *range) {
    const lasear_rig *rig = &front_end->rig;
    const frame f = {samples, count, type};
    const size_t kernel = rig->median_kernel, length = rig->window_samples;
    const double volts = fabs(range->volts_per_count);
    row[LASEAR_ONSET] = -1;
    row[LASEAR_OFFSET] = row[LASEAR_NOISE_RMS] = row[LASEAR_THRESHOLD] = row[LASEAR_PEAK] = NAN;

    size_t onset = 0;
    noise before = {0};
    if (rig->noise_samples) {
        if (count < rig->noise_samples) return LASEAR_CUT_SHORT;
        before = measure_noise(&f, rig->noise_samples);
        if (!isfinite(before.rms)) return LASEAR_NOT_FINITE;
        double threshold =
            rig->threshold_factor * largest_median(&f, rig->noise_samples, kernel, before.offset);
        row[LASEAR_OFFSET] = (float)(before.offset * range->volts_per_count);
        row[LASEAR_NOISE_RMS] = (float)(before.rms * volts);
        row[LASEAR_THRESHOLD] = (float)(threshold * volts);
        if (before.sounding) return LASEAR_ALREADY_SOUNDING;
        size_t earliest = rig->threshold_factor < 1 ? 0 : rig->noise_samples;
        onset = find_onset(&f, earliest, kernel, before.offset, threshold);
    }
    if (onset < count) row[LASEAR_ONSET] = (float)onset;
    bool whole = onset + length <= count;
    if (!finite_until(&f, whole ? onset : count)) return LASEAR_NOT_FINITE;
    if (!whole) return onset == count && count ? LASEAR_SILENT : LASEAR_CUT_SHORT;

    bool clipped = cut_window(row, &f, onset, length, before.offset, range);
    if (!isfinite(row[LASEAR_PEAK] * (float)length)) return LASEAR_NOT_FINITE;
    if (clipped) return LASEAR_CLIPPED;
    float *window = &row[LASEAR_WINDOW];
    if (rig->bins) lasear_spectrum_of(front_end->spectrum, &window[length], window, row[LASEAR_PEAK]);
    return LASEAR_USABLE;
}

void lasear_process_batch(lasear_front_end *front_end, float *rows, uint8_t *faults,
                          const void *samples, size_t frames, size_t count, lasear_type type,
                          const lasear_range *ranges) {
    size_t row_length = LASEAR_WINDOW + front_end->rig.window_samples + front_end->rig.bins;
    size_t frame_bytes = count * (type == LASEAR_INT16 ? 2 : type == LASEAR_FLOAT32 ? 4 : 8);
    for (size_t i = 0; i < frames; i++)
        faults[i] = (uint8_t)lasear_process(front_end, &rows[i * row_length],
                                            (const char *)samples + i * frame_bytes, count, type,
                                            &ranges[i]);
}

size_t lasear_front_end_size(const lasear_rig *rig) {
    size_t spectrum = lasear_spectrum_size(rig->window_samples, rig->first_bin, rig->bins);
    bool valid = rig->median_kernel % 2 && rig->median_kernel <= MAX_KERNEL &&
                 rig->window_samples >= rig->median_kernel &&
                 (rig->noise_samples == 0 || rig->noise_samples >= 8) && (spectrum || !rig->bins);
    return valid ? padded(sizeof(lasear_front_end)) + spectrum : 0;
}

lasear_front_end *lasear_front_end_init(void *memory, const lasear_rig *rig) {
    char *unused = memory;
    lasear_front_end *front_end = carve(&unused, sizeof *front_end);
    *front_end = (lasear_front_end){.rig = *rig};
    if (rig->bins)
        front_end->spectrum =
            lasear_spectrum_init(unused, rig->window_samples, rig->first_bin, rig->bins);
    return front_end;
}
