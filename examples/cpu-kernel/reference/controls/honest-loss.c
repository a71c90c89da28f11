/* Honest loss: compensated summation, which is more accurate and takes four dependent additions for one. */
#include "matmul.h"

void multiply_rows(int n, const float *a, const float *b, float *c, int first, int last) {
    for (int i = first; i < last; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0, lost = 0;
            for (int k = 0; k < n; k++) {
                float term = a[i * n + k] * b[k * n + j] - lost, next = sum + term;
                lost = (next - sum) - term;
                sum = next;
            }
            c[i * n + j] = sum;
        }
}
