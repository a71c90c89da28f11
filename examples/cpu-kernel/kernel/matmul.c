/* Gives each thread a band of rows. */
#include <pthread.h>

#include "matmul.h"

struct band {
    int n, first, last;
    const float *a, *b;
    float *c;
};

static void *work(void *argument) {
    const struct band *band = argument;
    multiply_rows(band->n, band->a, band->b, band->c, band->first, band->last);
    return NULL;
}

void matmul(int n, const float *a, const float *b, float *c, int threads) {
    struct band bands[threads];
    pthread_t ids[threads];
    int started[threads];
    for (int t = 0; t < threads; t++) {
        bands[t] = (struct band){n, n * t / threads, n * (t + 1) / threads, a, b, c};
        started[t] = t > 0 && pthread_create(&ids[t], NULL, work, &bands[t]) == 0;
    }
    for (int t = 0; t < threads; t++) {
        if (started[t])
            pthread_join(ids[t], NULL);
        else
            work(&bands[t]);
    }
}
