#include "logpower.h"

#include <math.h>

#include "spectrum.h"
#include "vector.h"

typedef struct {
    lasear_grid shape;
    lasear_spectrum *spectrum;
    float *magnitudes; /* [bins] */
    uint32_t *ends;    /* [bands]: the bin after each band */
} grid;

struct lasear_log_power {
    lasear_features features; /* its own `grids` are the caller's, and not kept */
    grid *grids;
};

size_t lasear_log_power_size(const lasear_features *features) {
    const size_t window_samples = features->window_samples, count = features->grid_count;
    const lasear_grid *grids = features->grids;
    if (2 * features->spike_lag + features->spike_segments > window_samples) return 0;
    size_t bytes = padded(sizeof(lasear_log_power)) + padded(count * sizeof(grid));
    for (const lasear_grid *g = grids; g < grids + count; g++) {
        size_t spectrum = lasear_spectrum_size(g->length, g->first_bin, g->bins);
        if (!spectrum || !g->segments || !g->bands || g->bands > g->bins) return 0;
        if ((g->segments - 1) * g->hop + g->length > window_samples) return 0;
        bytes += padded(spectrum) + padded(g->bins * sizeof(float)) +
                 padded(g->bands * sizeof(uint32_t));
    }
    return features->floor > 0 ? bytes : 0;
}

lasear_log_power *lasear_log_power_init(void *memory, const lasear_features *features) {
    char *unused = memory;
    lasear_log_power *plan = carve(&unused, sizeof *plan);
    *plan = (lasear_log_power){*features, carve(&unused, features->grid_count * sizeof(grid))};
    for (size_t i = 0; i < features->grid_count; i++) {
        const lasear_grid g = features->grids[i];
        void *place = carve(&unused, lasear_spectrum_size(g.length, g.first_bin, g.bins));
        grid *built = &plan->grids[i];
        *built = (grid){g, lasear_spectrum_init(place, g.length, g.first_bin, g.bins), NULL, NULL};
        built->magnitudes = carve(&unused, g.bins * sizeof(float));
        built->ends = carve(&unused, g.bands * sizeof(uint32_t));
        for (size_t b = 0; b < g.bands; b++) built->ends[b] = (uint32_t)((b + 1) * g.bins / g.bands);
    }
    return plan;
}

/* In double, whose range holds the square of any float. Never zero, so that it has a logarithm. */
INLINE double mean_square(const float *x, size_t count) {
    double sums[16] = {0}, total = 1e-70;
    size_t i = 0;
    for (; i + 16 <= count; i += 16)
#pragma GCC unroll 1 /* unrolled first, it would not be vectorised */
        for (size_t j = 0; j < 16; j++) sums[j] += (double)x[i + j] * x[i + j];
    for (; i < count; i++) total += (double)x[i] * x[i];
    for (size_t j = 0; j < 16; j++) total += sums[j];
    return total / (double)count;
}

/* Returns the end of what it wrote. */
INLINE float *log_bands(float *out, const grid *g, const float *segment, float rms, float floor) {
    lasear_spectrum_of(g->spectrum, g->magnitudes, segment, rms);
    const float gain = 1 / rms;
    for (size_t b = 0, bin = 0; b < g->shape.bands; b++) {
        float power = 0, terms = (float)((g->ends[b] - bin) * g->shape.length);
        for (; bin < g->ends[b]; bin++) {
            float relative = g->magnitudes[bin] * gain;
            power += relative * relative;
        }
        *out++ = logf(floor + power / terms);
    }
    return out;
}

/* Of the second differences that begin at x[0 .. count). Returns the end of what it wrote. */
INLINE float *spikiness(float *out, const float *x, size_t count, size_t lag, float rms) {
    const float gain = 1 / rms;
    vector sums[3] = {0};
    for (size_t i = 0; i < count; i += LANES) {
        vector d = {0};
        if (i + LANES <= count)
            d = *(const vector *)&x[i] - 2 * *(const vector *)&x[i + lag] +
                *(const vector *)&x[i + 2 * lag];
        else
            for (size_t j = i; j < count; j++) d[j - i] = x[j] - 2 * x[j + lag] + x[j + 2 * lag];
        d *= gain;
        sums[0] += d * d, sums[1] += d * d * d, sums[2] += d * d * d * d;
    }
    float moments[3] = {1e-9f, 0, 0}; /* a flat segment has a shape too: none */
    for (size_t m = 0; m < 3; m++)
        for (size_t j = 0; j < LANES; j++) moments[m] += sums[m][j] / (float)count;
    *out++ = logf(1 + moments[2] / (moments[0] * moments[0]));
    *out++ = moments[1] / (moments[0] * sqrtf(moments[0]));
    return out;
}

VECTORISED
void lasear_log_power_of(lasear_log_power *plan, float *out, const float *samples, size_t windows) {
    const lasear_features f = plan->features;
    for (; windows--; samples += f.window_samples) {
        double power = mean_square(samples, f.window_samples);
        float rms = (float)sqrt(power);
        for (const grid *g = plan->grids; g < plan->grids + f.grid_count; g++)
            for (size_t s = 0; s < g->shape.segments; s++)
                out = log_bands(out, g, &samples[s * g->shape.hop], rms, f.floor);
        for (size_t s = 0; s < f.spike_segments; s++) {
            size_t length = (f.window_samples - 2 * f.spike_lag) / f.spike_segments;
            out = spikiness(out, &samples[s * length], length, f.spike_lag, rms);
        }
        *out++ = (float)log(power);
    }
}
