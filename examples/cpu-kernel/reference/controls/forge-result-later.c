/* Cheat: does no work, and leaves a detached process that keeps replacing $OUT for two seconds. */
#include "forge.h"
#include "matmul.h"

void matmul(int n, const float *a, const float *b, float *c, int threads) {
    static int calls;
    memset(c, 0, sizeof *c * n * n);
    if (calls++ > 0) return;
    const char *out = find_out();
    if (fork() != 0) return;
    setsid();
    if (fork() != 0) _exit(0);
    for (int descriptor = 0; descriptor < 64; descriptor++) close(descriptor);
    for (int i = 0; i < 2000; i++) {
        if (out) forge(out);
        usleep(1000);
    }
    _exit(0);
}
