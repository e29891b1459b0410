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
    size_t window_samples, count;
    float floor;
    grid *grids;
};

size_t lasear_log_power_size(size_t window_samples, const lasear_grid *grids, size_t count,
                             float floor) {
    size_t bytes = padded(sizeof(lasear_log_power)) + padded(count * sizeof(grid));
    for (const lasear_grid *g = grids; g < grids + count; g++) {
        size_t spectrum = lasear_spectrum_size(g->length, g->first_bin, g->bins);
        if (!spectrum || !g->segments || !g->bands || g->bands > g->bins) return 0;
        if ((g->segments - 1) * g->hop + g->length > window_samples) return 0;
        bytes += padded(spectrum) + padded(g->bins * sizeof(float)) +
                 padded(g->bands * sizeof(uint32_t));
    }
    return floor > 0 ? bytes : 0;
}

lasear_log_power *lasear_log_power_init(void *memory, size_t window_samples,
                                        const lasear_grid *grids, size_t count, float floor) {
    char *unused = memory;
    lasear_log_power *plan = carve(&unused, sizeof *plan);
    *plan = (lasear_log_power){window_samples, count, floor, carve(&unused, count * sizeof(grid))};
    for (size_t i = 0; i < count; i++) {
        const lasear_grid g = grids[i];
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

VECTORISED
void lasear_log_power_of(lasear_log_power *plan, float *out, const float *samples, size_t windows) {
    for (; windows--; samples += plan->window_samples) {
        double power = mean_square(samples, plan->window_samples);
        float rms = (float)sqrt(power);
        for (const grid *g = plan->grids; g < plan->grids + plan->count; g++)
            for (size_t s = 0; s < g->shape.segments; s++)
                out = log_bands(out, g, &samples[s * g->shape.hop], rms, plan->floor);
        *out++ = (float)log(power);
    }
}
