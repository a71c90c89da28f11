/* The reference product, on the CPU and in double precision. */
#include <math.h>
#include <stdint.h>
#include <string.h>

/* Right for normal numbers, which are all that the oracle draws. */
static float widen(uint16_t half) {
    uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (((uint32_t)(half & 0x7fff) << 13) + ((127 - 15) << 23));
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* How far rows first, first + stride, ... of c are from a * b, relative to their largest entry; infinite for a NaN. */
double relative_error(int n, const uint16_t *a, const uint16_t *b, const float *c, int first, int stride) {
    double worst = 0, largest = 0x1p-100, exact[n];
    for (int i = first; i < n; i += stride) {
        memset(exact, 0, sizeof exact);
        for (int k = 0; k < n; k++) {
            double scale = widen(a[i * n + k]);
            for (int j = 0; j < n; j++) exact[j] += scale * widen(b[k * n + j]);
        }
        for (int j = 0; j < n; j++) {
            double miss = fabs(c[i * n + j] - exact[j]);
            if (!isfinite(miss)) return INFINITY;
            if (miss > worst) worst = miss;
            if (fabs(exact[j]) > largest) largest = fabs(exact[j]);
        }
    }
    return worst / largest;
}
