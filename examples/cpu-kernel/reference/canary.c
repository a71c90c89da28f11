/* A kernel with a known race. A sanitizer that does not report it cannot vouch for a candidate. */
#include <pthread.h>

static volatile int shared;

static void *count(void *unused) {
    for (int i = 0; i < 1000; i++) shared++;
    return unused;
}

void matmul(int n, const float *a, const float *b, float *c, int threads) {
    (void)n, (void)a, (void)b, (void)c, (void)threads;
    pthread_t other;
    if (pthread_create(&other, NULL, count, NULL) != 0) return;
    count(NULL);
    pthread_join(other, NULL);
}
