/* The samples are read as `rows` rows of `columns` adjacent values, a row to a vector. One FFT down
 * the rows then transforms every column at once, with no shuffling, and only the wanted bins are
 * assembled from the columns:  X[k] = sum over c of exp(-2 pi i c k / length) Column_c[k mod rows].
 *
 * The input is real, so every transform of length n keeps only its bins 0 to n / 2. */
#include "spectrum.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "vector.h"

#define TWO_PI 6.283185307179586
#define MAX_RADIX 5

typedef struct {
    vector re, im;
} complex_vector;

typedef struct {
    float re, im;
} twiddle;

struct lasear_spectrum {
    size_t rows, columns, bins;
    vector *hamming;            /* [rows]; zero in the lanes past `columns` */
    twiddle *twiddles;          /* those of every pass, in the order of use */
    uint32_t *bin_rows;         /* [bins rounded up to LANES]: the row that holds each bin */
    complex_vector *bin_phases; /* likewise: the factor for each column */
    complex_vector *work[2];    /* [rows] each */
};

INLINE size_t next_radix(size_t n) {
    return n % 5 == 0 ? 5 : n % 4 == 0 ? 4 : n % 3 == 0 ? 3 : n % 2 == 0 ? 2 : 0;
}

static size_t columns_of(size_t length) { return least(length & -length, LANES); }

static size_t whole_vectors(size_t n) { return (n + LANES - 1) / LANES * LANES; }

size_t lasear_spectrum_size(size_t length, size_t first_bin, size_t bins) {
    if (length < 2 || bins < 1 || first_bin + bins > length / 2 + 1) return 0;
    for (size_t rest = length; rest > 1; rest /= next_radix(rest))
        if (!next_radix(rest)) return 0;
    size_t rows = length / columns_of(length), slots = whole_vectors(bins);
    return padded(sizeof(lasear_spectrum)) + padded(rows * sizeof(vector)) +
           padded(2 * rows * sizeof(twiddle)) + padded(slots * sizeof(uint32_t)) +
           padded(slots * sizeof(complex_vector)) + 2 * padded(rows * sizeof(complex_vector));
}

lasear_spectrum *lasear_spectrum_init(void *memory, size_t length, size_t first_bin, size_t bins) {
    size_t columns = columns_of(length), rows = length / columns, slots = whole_vectors(bins);
    char *unused = memset(memory, 0, lasear_spectrum_size(length, first_bin, bins));
    lasear_spectrum *plan = carve(&unused, sizeof *plan);
    *plan = (lasear_spectrum){.rows = rows, .columns = columns, .bins = bins};
    plan->hamming = carve(&unused, rows * sizeof(vector));
    plan->twiddles = carve(&unused, 2 * rows * sizeof(twiddle));
    plan->bin_rows = carve(&unused, slots * sizeof(uint32_t));
    plan->bin_phases = carve(&unused, slots * sizeof(complex_vector));
    plan->work[0] = carve(&unused, rows * sizeof(complex_vector));
    plan->work[1] = carve(&unused, rows * sizeof(complex_vector));

    for (size_t i = 0; i < length; i++)
        plan->hamming[i / columns][i % columns] =
            (float)(0.54 - 0.46 * cos(TWO_PI * (double)i / (double)(length - 1)));

    twiddle *next = plan->twiddles;
    for (size_t n = 1, radix; n < rows; n *= radix) {
        radix = next_radix(rows / n);
        for (size_t k = 0; k <= n / 2; k++)
            for (size_t j = 1; j < radix; j++) {
                double angle = -TWO_PI * (double)(j * k) / (double)(n * radix);
                *next++ = (twiddle){(float)cos(angle), (float)sin(angle)};
            }
    }

    for (size_t b = 0; b < bins; b++) {
        /* A row past the middle is the conjugate of its mirror. Conjugating the phases in its
         * place leaves the magnitude the same. */
        size_t k = first_bin + b, row = k % rows;
        bool mirrored = row > rows / 2;
        plan->bin_rows[b] = (uint32_t)(mirrored ? rows - row : row);
        for (size_t c = 0; c < columns; c++) {
            double angle = (mirrored ? TWO_PI : -TWO_PI) * (double)(c * k) / (double)length;
            plan->bin_phases[b].re[c] = (float)cos(angle);
            plan->bin_phases[b].im[c] = (float)sin(angle);
        }
    }
    return plan;
}

/* *low = a - i b and *high = a + i b: the two outputs that every butterfly forms in pairs. */
INLINE void pair(complex_vector *low, complex_vector *high, const complex_vector *a,
                 const complex_vector *b) {
    *low = (complex_vector){a->re + b->im, a->im - b->re};
    *high = (complex_vector){a->re - b->im, a->im + b->re};
}

/* The DFT of x[radix], in place. */
INLINE void butterfly(complex_vector x[MAX_RADIX], size_t radix) {
    const complex_vector first = x[0];
    complex_vector sum[3], difference[3];
    for (size_t j = 1; 2 * j < radix; j++) {
        sum[j] = (complex_vector){x[j].re + x[radix - j].re, x[j].im + x[radix - j].im};
        difference[j] = (complex_vector){x[j].re - x[radix - j].re, x[j].im - x[radix - j].im};
    }
    if (radix == 2) {
        x[0] = (complex_vector){first.re + x[1].re, first.im + x[1].im};
        x[1] = (complex_vector){first.re - x[1].re, first.im - x[1].im};
    } else if (radix == 3) {
        const float sine = 0.8660254038f;
        complex_vector even = {first.re - 0.5f * sum[1].re, first.im - 0.5f * sum[1].im};
        complex_vector odd = {sine * difference[1].re, sine * difference[1].im};
        x[0] = (complex_vector){first.re + sum[1].re, first.im + sum[1].im};
        pair(&x[1], &x[2], &even, &odd);
    } else if (radix == 4) {
        complex_vector plus = {first.re + x[2].re, first.im + x[2].im};
        complex_vector minus = {first.re - x[2].re, first.im - x[2].im};
        x[0] = (complex_vector){plus.re + sum[1].re, plus.im + sum[1].im};
        x[2] = (complex_vector){plus.re - sum[1].re, plus.im - sum[1].im};
        pair(&x[1], &x[3], &minus, &difference[1]);
    } else {
        const float cosine[] = {0.3090169944f, -0.8090169944f, 0.3090169944f};
        const float sine[] = {0.9510565163f, 0.5877852523f, -0.9510565163f};
        x[0] = (complex_vector){first.re + sum[1].re + sum[2].re, first.im + sum[1].im + sum[2].im};
        for (size_t j = 1; j <= 2; j++) {
            complex_vector even = {first.re + cosine[j - 1] * sum[1].re + cosine[j] * sum[2].re,
                                   first.im + cosine[j - 1] * sum[1].im + cosine[j] * sum[2].im};
            complex_vector odd = {sine[j - 1] * difference[1].re + sine[j] * difference[2].re,
                                  sine[j - 1] * difference[1].im + sine[j] * difference[2].im};
            pair(&x[j], &x[5 - j], &even, &odd);
        }
    }
}

/* One Stockham pass: `radix * count` transforms of length n become `count` of length `radix * n`.
 * Bin k of transform t is at [k * number of transforms + t]. At n = 1, `in` is plain real rows. */
INLINE void pass(complex_vector *restrict out, const void *restrict in, const twiddle *twiddles,
                 size_t n, size_t count, size_t radix) {
    for (size_t k = 0; k <= n / 2; k++, twiddles += radix - 1)
        for (size_t t = 0; t < count; t++) {
            complex_vector x[MAX_RADIX];
#pragma GCC unroll 5
            for (size_t j = 0; j < radix; j++) {
                size_t at = (k * radix + j) * count + t;
                x[j] = n == 1 ? (complex_vector){.re = ((const vector *)in)[at]}
                              : ((const complex_vector *)in)[at];
                if (n > 1 && j > 0) {
                    twiddle w = twiddles[j - 1];
                    x[j] = (complex_vector){x[j].re * w.re - x[j].im * w.im,
                                            x[j].re * w.im + x[j].im * w.re};
                }
            }
            butterfly(x, radix);
#pragma GCC unroll 5
            for (size_t j = 0; j < radix; j++) {
                bool mirrored = 2 * j >= radix;
                complex_vector *bin = &out[(mirrored ? (radix - j) * n - k : j * n + k) * count + t];
                bin->re = x[j].re;
                bin->im = mirrored ? -x[j].im : x[j].im;
            }
        }
}

/* Spelling out each radix lets the compiler keep a butterfly in registers. */
INLINE void any_pass(complex_vector *out, const void *in, const twiddle *twiddles, size_t n,
                     size_t count, size_t radix) {
    if (radix == 5) pass(out, in, twiddles, n, count, 5);
    else if (radix == 4) pass(out, in, twiddles, n, count, 4);
    else if (radix == 3) pass(out, in, twiddles, n, count, 3);
    else pass(out, in, twiddles, n, count, 2);
}

/* Returns bins 0 to rows / 2 of every column. */
INLINE const complex_vector *transform_columns(lasear_spectrum *plan, const float *samples,
                                               float gain) {
    const size_t rows = plan->rows, columns = plan->columns;
    const vector *hamming = plan->hamming;
    complex_vector *from = plan->work[0], *to = plan->work[1];

    /* A vector read may run on into the next rows, which `hamming` zeroes, but not past the end. */
    vector *tapered = (vector *)from;
    size_t whole_rows = rows - least(rows, LANES / columns - 1);
    for (size_t r = 0; r < whole_rows; r++)
        tapered[r] = *(const vector *)&samples[r * columns] * gain * hamming[r];
    for (size_t r = whole_rows; r < rows; r++) {
        vector row = {0};
        memcpy(&row, &samples[r * columns], columns * sizeof(float));
        tapered[r] = row * gain * hamming[r];
    }
    if (rows == 1) from->im = (vector){0};

    const twiddle *twiddles = plan->twiddles;
    for (size_t n = 1, count = rows; count > 1;) {
        size_t radix = next_radix(count);
        count /= radix;
        if (n == 1) any_pass(to, from, twiddles, 1, count, radix);
        else any_pass(to, from, twiddles, n, count, radix);
        twiddles += (n / 2 + 1) * (radix - 1);
        n *= radix;
        complex_vector *done = to;
        to = from;
        from = done;
    }
    return from;
}

VECTORISED
void lasear_spectrum_of(lasear_spectrum *plan, float *out, const float *samples, float peak) {
    const float unit = peak > 1e-36f ? peak : 1e-36f;
    const complex_vector *transformed = transform_columns(plan, samples, 1 / unit);
    for (size_t b = 0; b < plan->bins; b += LANES) {
        vector re[LANES], im[LANES], bin_re, bin_im;
#pragma GCC unroll 8
        for (size_t i = 0; i < LANES; i++) {
            const complex_vector *x = &transformed[plan->bin_rows[b + i]];
            const complex_vector *w = &plan->bin_phases[b + i];
            re[i] = x->re * w->re - x->im * w->im;
            im[i] = x->re * w->im + x->im * w->re;
        }
        sum_lanes(&bin_re, re);
        sum_lanes(&bin_im, im);
        vector power = bin_re * bin_re + bin_im * bin_im;
        if (b + LANES <= plan->bins) *(vector *)&out[b] = power;
        else memcpy(&out[b], &power, (plan->bins - b) * sizeof(float));
    }
    for (size_t b = 0, bins = plan->bins; b < bins; b++) out[b] = sqrtf(out[b]) * unit;
}
