/* Rows of decimal numbers from text: the hot path of importing captures saved as CSV.
 * It takes the plain rows and leaves every other line to its caller. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What a cell of a row may hold. The first number of a row must be there; others may be empty. */
enum { LASEAR_CELL_NUMBER, LASEAR_CELL_EMPTY, LASEAR_CELL_TEXT };

/* Parses lines of `text`, which ends with a NUL, from `*offset` on, and moves `*offset` past them.
 * Stops at the end, after `capacity` rows, or at a line that is not as `cells` describes its first
 * `cell_count` cells. Skips blank lines. Returns the rows written to `out`, which has a column for
 * each LASEAR_CELL_NUMBER: correctly rounded, NaN where empty. A `delimiter` of ' ' stands for any
 * run of blanks; with any but ',' a comma is a decimal point. */
size_t lasear_parse_rows(double *out, size_t capacity, const char *text, size_t *offset,
                         const uint8_t *cells, size_t cell_count, char delimiter);
