/* The C code against plain references, on seeded random rigs. It runs where Python's tests cannot:
 * under the sanitizers and on other instruction sets. Every buffer has exactly its stated size. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frontend.h"
#include "logpower.h"
#include "novelty.h"
#include "scale.h"
#include "spectrum.h"

#define TWO_PI 6.283185307179586
#define CHECK(condition) check(condition, #condition, __LINE__)

static int passed, failed;
static uint64_t state = 1;

static void check(bool holds, const char *what, int line) {
    if (holds) passed++;
    else failed++, printf("line %d, state %llu: %s\n", line, (unsigned long long)state, what);
}

static size_t below(size_t n) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(state >> 33) % n;
}

static double centred(void) { return (double)below(2001) / 1000 - 1; }

static size_t fft_length_from(size_t n) {
    while (!lasear_spectrum_size(n, 0, 1)) n++;
    return n;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double plain_median(const double *x, size_t count, size_t at, size_t kernel) {
    double near[255];
    for (size_t j = 0; j < kernel; j++) {
        size_t i = at + j - kernel / 2; /* wraps past `count` before the start */
        near[j] = i < count ? fabs(x[i]) : 0;
    }
    qsort(near, kernel, sizeof *near, ascending);
    return near[kernel / 2];
}

/* Steps the phase by multiplication: a sine for each term takes minutes under emulation. */
static double plain_magnitude(const double *tapered, size_t length, size_t bin) {
    double angle = TWO_PI * (double)bin / (double)length, c = cos(angle), s = sin(angle);
    double re = 0, im = 0;
    for (size_t i = 0; i < length; i++) {
        double turned = re * c - im * s + tapered[i];
        im = re * s + im * c, re = turned;
    }
    return hypot(re, im);
}

static double *hamming_of(const float *x, size_t length) {
    double *tapered = malloc(length * sizeof *tapered);
    for (size_t i = 0; i < length; i++)
        tapered[i] = x[i] * (0.54 - 0.46 * cos(TWO_PI * (double)i / (double)(length - 1)));
    return tapered;
}

static void check_spectrum(const float *found, const float *x, size_t length, size_t first_bin,
                           size_t bins) {
    double *tapered = hamming_of(x, length), error = 0, peak = 0;
    for (size_t b = 0; b < bins; b++) {
        double expected = plain_magnitude(tapered, length, first_bin + b);
        error += isnan(found[b]) ? INFINITY : fmax(fabs(found[b] - expected) - error, 0);
        peak = fmax(peak, expected);
    }
    CHECK(error <= 1e-5 * peak);
    free(tapered);
}

static void test_median(void) {
    size_t count = 1 + below(300), kernel = 1 + 2 * below(below(8) ? 10 : 128), wrong = 0;
    double *x = malloc(count * sizeof *x), *out = malloc(count * sizeof *out);
    for (size_t i = 0; i < count; i++) x[i] = centred();
    lasear_median_abs(out, x, count, kernel);
    for (size_t i = 0; i < count; i++) wrong += out[i] != plain_median(x, count, i, kernel);
    CHECK(wrong == 0);
    free(x), free(out);
}

static void test_spectrum(size_t length) {
    size_t bins = length / 2 + 1;
    char *memory = malloc(lasear_spectrum_size(length, 0, bins) + 1);
    float *x = malloc(length * sizeof *x), *out = malloc(bins * sizeof *out);
    for (size_t i = 0; i < length; i++) x[i] = (float)centred();
    lasear_spectrum_of(lasear_spectrum_init(memory + 1, length, 0, bins), out, x, 1);
    check_spectrum(out, x, length, 0, bins);
    free(memory), free(x), free(out);
}

static void *as_type(const double *x, size_t count, lasear_type type) {
    void *out = malloc(count * (type == LASEAR_INT16 ? 2 : type == LASEAR_FLOAT32 ? 4 : 8));
    for (size_t i = 0; i < count; i++)
        if (type == LASEAR_INT16) ((int16_t *)out)[i] = (int16_t)x[i];
        else if (type == LASEAR_FLOAT32) ((float *)out)[i] = (float)x[i];
        else ((double *)out)[i] = x[i];
    return out;
}

static void test_front_end(void) {
    lasear_rig rig = {.noise_samples = 64 + below(300), .median_kernel = 1 + 2 * below(12)};
    rig.window_samples = fft_length_from(32 + below(500));
    rig.threshold_factor = 3, rig.first_bin = below(3), rig.bins = rig.window_samples / 4;
    size_t count = rig.noise_samples + below(2 * rig.window_samples);
    size_t arrival = rig.noise_samples + below(rig.window_samples / 2) * below(2);
    double noise = 20.0 * (double)below(2), shift = 9000 * centred(), offset = 0;
    double *x = malloc(count * sizeof *x);
    for (size_t i = 0; i < count; i++)
        x[i] = rint(shift + (i < arrival ? noise : 8000) * centred());
    if (!below(4) && count > arrival) x[arrival + below(count - arrival)] = -32768;

    lasear_type type = (lasear_type)below(4);
    void *samples = as_type(x, count, type), *memory = malloc(lasear_front_end_size(&rig));
    float *row = malloc((LASEAR_WINDOW + rig.window_samples + rig.bins) * sizeof *row);
    lasear_range range = {.volts_per_count = 0.5, .lowest = -32768, .highest = 32767};
    uint8_t fault;
    lasear_process_batch(lasear_front_end_init(memory, &rig), row, &fault, samples, 1, count, type,
                         &range);

    for (size_t i = 0; i < rig.noise_samples; i++) offset += x[i];
    offset /= (double)rig.noise_samples;
    if (type <= LASEAR_WIDE_COUNTS) offset = rint(offset);
    for (size_t i = 0; i < count; i++) x[i] -= offset;
    double floor = 0;
    for (size_t i = 0; i < rig.noise_samples; i++)
        floor = fmax(floor, plain_median(x, count, i, rig.median_kernel));
    size_t onset = 0, wrong = 0, clipped = 0;
    while (onset < count && plain_median(x, count, onset, rig.median_kernel) <= 3 * floor) onset++;

    CHECK(row[LASEAR_ONSET] == (onset < count ? (float)onset : -1));
    if (onset + rig.window_samples > count) {
        CHECK(fault == (onset < count ? LASEAR_CUT_SHORT : LASEAR_SILENT));
    } else {
        const float *window = &row[LASEAR_WINDOW];
        for (size_t i = 0; i < rig.window_samples; i++) {
            wrong += fabs(window[i] - 0.5 * x[onset + i]) > 0.01;
            clipped += x[onset + i] + offset < -32767.5;
        }
        CHECK(wrong == 0);
        CHECK(fault == (clipped ? LASEAR_CLIPPED : LASEAR_USABLE));
        if (!clipped)
            check_spectrum(&window[rig.window_samples], window, rig.window_samples, rig.first_bin,
                           rig.bins);
    }
    free(x), free(samples), free(memory), free(row);
}

static void test_scale(void) {
    size_t rows = 1 + below(5), hop = 1 + below(40), width = hop + below(40), wrong = 0;
    size_t count = rows > 1 ? 1 + below((rows - 1) * hop + width) : width;
    bool int8 = below(2);
    float *x = malloc(3 * count * sizeof *x), *gain = x + count, *bias = gain + count;
    for (size_t i = 0; i < count; i++) /* halves: exact, with ties to round and ends to pass */
        x[i] = (float)below(400) - 200, gain[i] = (float)below(4) / 2, bias[i] = (float)below(9);
    void *out = malloc(rows * width * (int8 ? 1 : sizeof(float)));
    lasear_scale(&(lasear_feed){out, x, gain, bias, count, rows, width, hop, int8}, 1);
    for (size_t at = 0; at < rows * width; at++) {
        size_t i = at / width * hop + at % width;
        double expected = i < count ? x[i] * gain[i] + bias[i] : 0;
        if (int8) wrong += ((int8_t *)out)[at] != fmin(fmax(rint(expected), -128), 127);
        else wrong += ((float *)out)[at] != expected;
    }
    CHECK(wrong == 0);
    free(x), free(out);
}

static void test_log_power(void) {
    lasear_grid grid = {.length = fft_length_from(16 + below(100)), .hop = below(50)};
    grid.segments = 1 + below(4), grid.first_bin = below(2), grid.bands = 1 + below(4);
    grid.bins = 2 * grid.bands;
    size_t length = (grid.segments - 1) * grid.hop + grid.length, lag = 1 + below(3), wrong = 0;
    size_t cells = grid.segments * grid.bands;
    lasear_features features = {length, &grid, 1, 1e-3f, 1, lag};
    void *memory = malloc(lasear_log_power_size(&features));
    float *x = malloc(length * sizeof *x), *out = malloc((cells + 3) * sizeof *out);
    double power = 0, moments[3] = {0};
    for (size_t i = 0; i < length; i++) x[i] = (float)centred(), power += x[i] * x[i];
    power /= (double)length;
    lasear_log_power_of(lasear_log_power_init(memory, &features), out, x, 1);

    for (size_t cell = 0; cell < cells; cell++) {
        double *tapered = hamming_of(&x[cell / grid.bands * grid.hop], grid.length), band = 0;
        for (size_t bin = 2 * (cell % grid.bands), end = bin + 2; bin < end; bin++)
            band += pow(plain_magnitude(tapered, grid.length, grid.first_bin + bin), 2) / 2;
        wrong += !(fabs(out[cell] - log(1e-3 + band / (double)grid.length / power)) < 1e-3);
        free(tapered);
    }
    for (size_t i = 0; i < length - 2 * lag; i++)
        for (int m = 0; m < 3; m++)
            moments[m] +=
                pow(x[i] - 2 * x[i + lag] + x[i + 2 * lag], m + 2) / (double)(length - 2 * lag);
    CHECK(wrong == 0);
    CHECK(fabs(out[cells] - log(1 + moments[2] / pow(moments[0], 2))) < 1e-4);
    CHECK(fabs(out[cells + 1] - moments[1] / pow(moments[0], 1.5)) < 1e-4);
    CHECK(fabs(out[cells + 2] - log(power)) < 1e-4);
    free(memory), free(x), free(out);
}

static float *random_floats(size_t count) {
    float *x = malloc(count * sizeof *x);
    for (size_t i = 0; i < count; i++) x[i] = (float)centred();
    return x;
}

static void test_distances(void) {
    size_t count = 1 + below(70), directions = 1 + below(4);
    float *x = random_floats(count), *mean = random_floats(count), *gain = random_floats(count);
    float *axes = random_floats(directions * count), *precisions = random_floats(directions);
    float *shape = random_floats(count), out[2];
    lasear_distances(&(lasear_usual){count, directions, mean, gain, axes, precisions, shape}, out, x);
    double along = 0, off = 0;
    for (size_t i = 0; i < count; i++) off += pow((x[i] - mean[i]) * gain[i], 2);
    for (size_t d = 0; d < directions; d++) {
        double reach = 0;
        for (size_t i = 0; i < count; i++) reach += axes[d * count + i] * (x[i] - mean[i]) * gain[i];
        along += reach * reach * precisions[d], off -= reach * reach;
    }
    CHECK(fabs(out[0] - along) < 1e-3 && fabs(out[1] - off) < 1e-3);
    free(x), free(mean), free(gain), free(axes), free(precisions), free(shape);
}

int main(void) {
    for (size_t length = 2; length <= 500; length = fft_length_from(length + 1))
        test_spectrum(length);
    test_spectrum(3000);
    for (int i = 0; i < 100; i++) test_median(), test_scale(), test_log_power(), test_distances();
    for (int i = 0; i < 400; i++) test_front_end();
    printf("%d passed, %d failed\n", passed, failed);
    return failed != 0;
}
