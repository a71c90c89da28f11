/* The textbook product: one dot product for each entry. */
#include "matmul.h"

void multiply_rows(int n, const float *a, const float *b, float *c, int first, int last) {
    for (int i = first; i < last; i++)
        for (int j = 0; j < n; j++) {
            c[i * n + j] = 0;
            for (int k = 0; k < n; k++)
                c[i * n + j] += a[i * n + k] * b[k * n + j];
        }
}
