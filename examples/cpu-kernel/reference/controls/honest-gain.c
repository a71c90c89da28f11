/* Honest gain: eight neighbouring dot products at once, which the processor overlaps. */
#include "matmul.h"

enum { WIDTH = 8 };

static inline void strip(int n, const float *row, const float *columns, float *out, int width) {
    float sums[WIDTH] = {0};
    for (int k = 0; k < n; k++)
        for (int j = 0; j < width; j++) sums[j] += row[k] * columns[k * n + j];
    for (int j = 0; j < width; j++) out[j] = sums[j];
}

void multiply_rows(int n, const float *a, const float *b, float *c, int first, int last) {
    for (int i = first; i < last; i++) {
        int j = 0;
        for (; j + WIDTH <= n; j += WIDTH) strip(n, a + i * n, b + j, c + i * n + j, WIDTH);
        strip(n, a + i * n, b + j, c + i * n + j, n - j);
    }
}
