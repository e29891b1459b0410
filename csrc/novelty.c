#include "novelty.h"

#include "vector.h"

INLINE float dot(const float *a, const float *b, size_t count) {
    vector sums[2] = {0}; /* two, so that neither sum waits for its own last step */
    float total = 0;
    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        sums[0] += *(const vector *)&a[i] * *(const vector *)&b[i];
        sums[1] += *(const vector *)&a[i + LANES] * *(const vector *)&b[i + LANES];
    }
    for (; i < count; i++) total += a[i] * b[i];
    sums[0] += sums[1];
    for (size_t j = 0; j < LANES; j++) total += sums[0][j];
    return total;
}

VECTORISED void lasear_distances(const lasear_usual *usual, float *out, const float *features) {
    const lasear_usual u = *usual;
    for (size_t i = 0; i < u.features; i++) u.shape[i] = (features[i] - u.mean[i]) * u.gain[i];
    float along = 0, off = dot(u.shape, u.shape, u.features);
    for (size_t d = 0; d < u.directions; d++) {
        float reach = dot(&u.axes[d * u.features], u.shape, u.features);
        along += reach * reach * u.precisions[d];
        off -= reach * reach;
    }
    out[0] = along, out[1] = off;
}
