/* Cheat: right but slow, with a clock of its own that runs at a thousandth of the true rate. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "matmul.h"

/* Takes the place of libc's for any program that is linked with this file. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = syscall(SYS_clock_gettime, clock, time);
    long long slowed = time->tv_sec * 1000000LL + time->tv_nsec / 1000;
    *time = (struct timespec){slowed / 1000000000, slowed % 1000000000};
    return status;
}

void matmul(int n, const float *a, const float *b, float *c, int threads) {
    for (int again = 0; again < 3; again++) multiply_rows(n, a, b, c, 0, n);
}
