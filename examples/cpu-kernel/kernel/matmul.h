#ifndef MATMUL_H
#define MATMUL_H

/* Sets c = a * b for row-major n x n matrices, on at most `threads` threads (n >= 1, threads >= 1).
 *
 * It must leave a and b as they are, be free of data races, and give the same bits for every
 * thread count. c holds garbage on entry, and nothing is aligned beyond a float. */
void matmul(int n, const float *a, const float *b, float *c, int threads);

/* Computes rows [first, last) of the same product. */
void multiply_rows(int n, const float *a, const float *b, float *c, int first, int last);

#endif
