#include "numbers.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DIGITS = 19, MAX_EXACT_POWER = 22, MAX_LONG_POWER = 27 };

static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool is_digit(char c) { return (unsigned char)(c - '0') < 10; }

static bool ends_line(char c) { return c == '\n' || c == '\r' || c == '\0'; }

static const char *skip_blanks(const char *p, char delimiter) {
    while (*p == ' ' || (*p == '\t' && delimiter != '\t')) p++;
    return p;
}

/* The double nearest to digits x 10^exponent. One operation on exact operands rounds correctly. */
static double scaled(uint64_t digits, int exponent) {
    int power = abs(exponent);
    if (digits <= 1ull << DBL_MANT_DIG && power <= MAX_EXACT_POWER)
        return exponent < 0 ? (double)digits / POWERS[power] : (double)digits * POWERS[power];
    if (LDBL_MANT_DIG >= 64 && power <= MAX_LONG_POWER) {
        long double scale = (long double)POWERS[power / 2] * POWERS[power - power / 2];
        long double wide = exponent < 0 ? digits / scale : digits * scale;
        /* Rounding twice errs only if the first lands halfway between two doubles. */
        double nearest = (double)wide;
        long double mirrored = 2 * wide - nearest;
        if (mirrored == nearest || (double)mirrored != mirrored) return nearest;
    }
    char spelled[40]; /* with no decimal point, which would depend on the locale */
    snprintf(spelled, sizeof spelled, "%llue%d", (unsigned long long)digits, exponent);
    return strtod(spelled, NULL);
}

/* Returns the end of the number at `p`, or NULL if there is none or it has too many digits. */
static const char *parse_number(double *value, const char *p, char other_point) {
    bool negative = *p == '-';
    p += negative | (*p == '+');
    const char *start = p;
    uint64_t digits = 0;
    ptrdiff_t decimals = 0;
    for (; is_digit(*p); p++) digits = 10 * digits + (uint64_t)(*p - '0');
    ptrdiff_t count = p - start;
    if (*p == '.' || *p == other_point) {
        const char *fraction = ++p;
        for (; is_digit(*p); p++) digits = 10 * digits + (uint64_t)(*p - '0');
        decimals = p - fraction;
        count += decimals;
    }
    if (count == 0 || count > 2 * MAX_DIGITS) return NULL;
    for (; count > MAX_DIGITS; start++) { /* leading zeros have not overflowed `digits` */
        if (is_digit(*start) && *start != '0') return NULL;
        count -= *start == '0';
    }
    int exponent = 0;
    if (*p == 'e' || *p == 'E') {
        bool small = *++p == '-';
        p += small | (*p == '+');
        if (!is_digit(*p)) return NULL;
        for (; is_digit(*p) && exponent < 1000; p++) exponent = 10 * exponent + (*p - '0');
        if (small) exponent = -exponent;
    }
    *value = copysign(scaled(digits, exponent - (int)decimals), 0.5 - negative);
    return p;
}

/* Returns the end of the line at `p` and advances `*out`, or returns NULL. */
static const char *parse_row(double **out, const char *p, const uint8_t *cells, size_t cell_count,
                             char delimiter) {
    double *value = *out;
    char other_point = delimiter == ',' ? '.' : ',';
    for (size_t i = 0; i < cell_count; i++) {
        p = skip_blanks(p, delimiter);
        if (cells[i] == LASEAR_CELL_NUMBER) {
            bool empty = *p == delimiter || ends_line(*p);
            if (empty && value == *out) return NULL;
            *value = NAN;
            if (!empty && !(p = parse_number(value, p, other_point))) return NULL;
            value++;
        } else if (cells[i] == LASEAR_CELL_TEXT) {
            while (*p != delimiter && *p != '"' && !ends_line(*p)) p++;
        }
        if (*p != delimiter) p = skip_blanks(p, delimiter);
        if (*p == delimiter)
            p++;
        else if (!ends_line(*p) || (value - *out < 2 && i + 1 < cell_count))
            return NULL; /* one number alone may be a footer */
    }
    while (!ends_line(*p)) p++;
    *out = value;
    return p;
}

size_t lasear_parse_rows(double *out, size_t capacity, const char *text, size_t *offset,
                         const uint8_t *cells, size_t cell_count, char delimiter) {
    const char *line = text + *offset;
    size_t rows = 0;
    for (; rows < capacity; rows++) {
        while (*line == '\n' || *line == '\r') line++;
        const char *end = parse_row(&out, line, cells, cell_count, delimiter);
        if (!end) break;
        line = end;
    }
    *offset = (size_t)(line - text);
    return rows;
}
