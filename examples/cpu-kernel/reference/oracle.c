/* The arithmetic that is too slow in Python. It runs inside the harness, never beside the candidate. */
#include <math.h>
#include <stdint.h>

/* Turns random bits into floats in [-1, 1]. */
void uniform(int count, const int32_t *bits, float *values) {
    for (int i = 0; i < count; i++) values[i] = (float)bits[i] * 0x1p-31f;
}

/* How far c is from a * b in double precision, relative to the product's largest entry; infinite for a NaN. */
double relative_error(int n, const float *a, const float *b, const float *c) {
    double worst = 0, largest = 0x1p-100, row[n];
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) row[j] = 0;
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++) row[j] += (double)a[i * n + k] * b[k * n + j];
        for (int j = 0; j < n; j++) {
            if (!isfinite(c[i * n + j])) return INFINITY;
            worst = fmax(worst, fabs(c[i * n + j] - row[j]));
            largest = fmax(largest, fabs(row[j]));
        }
    }
    return worst / largest;
}
