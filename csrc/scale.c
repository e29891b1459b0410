#include "scale.h"

#include <string.h>

#include "vector.h"

INLINE void to_float(float *restrict out, const float *x, const float *gain, const float *bias,
                     size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = x[i] * gain[i] + bias[i];
}

INLINE void to_int8(int8_t *restrict out, const float *x, const float *gain, const float *bias,
                    size_t count) {
    for (size_t i = 0; i < count; i++) {
        /* Floats near 1.5 x 2^23 are whole numbers, so the sum rounds, and its bits count up from
         * those of `origin`. Unlike a cast, this is defined for any value and always vectorises. */
        const int32_t origin = 0x4b400000;
        float value = x[i] * gain[i] + bias[i];
        float shifted = value + 0x1.8p23f;
        int32_t bits;
        memcpy(&bits, &shifted, sizeof bits);
        bits = bits < origin - 128 ? origin - 128 : bits;
        bits = bits > origin + 127 ? origin + 127 : bits;
        out[i] = (int8_t)(bits - origin);
    }
}

INLINE void spread(const lasear_feed *feed, size_t size) {
    char *out = feed->out;
    size_t width = feed->width * size, hop = feed->hop * size, filled = feed->count * size;
    memset(out + filled, 0, (feed->rows - 1) * hop + width - filled);
    for (size_t row = feed->rows - 1; row > 0; row--) /* the last first, since rows only move up */
        memmove(out + row * width, out + row * hop, width);
}

VECTORISED void lasear_scale(const lasear_feed *feeds, size_t count) {
    for (const lasear_feed *feed = feeds; feed < feeds + count; feed++) {
        if (feed->int8)
            to_int8(feed->out, feed->x, feed->gain, feed->bias, feed->count);
        else
            to_float(feed->out, feed->x, feed->gain, feed->bias, feed->count);
        if (feed->rows > 1) spread(feed, feed->int8 ? 1 : sizeof(float));
    }
}
