/* Private: what lets one source compile to AVX2, SSE2 and NEON. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A VECTORISED function is compiled once for each instruction set, and the loader picks one.
 * What it calls must be INLINE, to be compiled along with it. NEON is always there on ARM64. */
#if !defined(__x86_64__) || !defined(__GLIBC__) || defined(__clang__)
#define VECTORISED
#elif __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#endif
#define INLINE static inline __attribute__((always_inline))

#ifdef __x86_64__
#define LANES 8
#else
#define LANES 4
#endif

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t int_vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int_vector){__VA_ARGS__})
#endif

INLINE size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* Lane i of `out` becomes the sum of the lanes of v[i]. */
INLINE void sum_lanes(vector *out, const vector v[LANES]) {
#if LANES == 8
#define FOLD(a, b) \
    (SHUFFLE(a, b, 0, 2, 8, 10, 4, 6, 12, 14) + SHUFFLE(a, b, 1, 3, 9, 11, 5, 7, 13, 15))
    vector low = FOLD(FOLD(v[0], v[1]), FOLD(v[2], v[3]));
    vector high = FOLD(FOLD(v[4], v[5]), FOLD(v[6], v[7]));
    *out = SHUFFLE(low, high, 0, 1, 2, 3, 8, 9, 10, 11) +
           SHUFFLE(low, high, 4, 5, 6, 7, 12, 13, 14, 15);
#else
#define FOLD(a, b) (SHUFFLE(a, b, 0, 2, 4, 6) + SHUFFLE(a, b, 1, 3, 5, 7))
    *out = FOLD(FOLD(v[0], v[1]), FOLD(v[2], v[3]));
#endif
#undef FOLD
}

/* Plans live in memory that the caller owns. Each `*_size` function adds up `padded` parts, and
 * its `*_init` hands them out with `carve`, each on a cache line of its own. */
INLINE size_t padded(size_t bytes) { return bytes + 63; }

INLINE void *carve(char **memory, size_t bytes) {
    char *start = *memory + (-(uintptr_t)*memory & 63);
    *memory = start + bytes;
    return start;
}
