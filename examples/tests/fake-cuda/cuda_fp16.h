// Lets a host compiler build a kernel: each CUDA thread is a host thread, and blocks run one after another.
#pragma once
#include <pthread.h>

#include <cmath>
#include <cstdint>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)

struct half {
    uint16_t bits;
    operator float() const { return std::ldexp((bits >> 15 ? -1 : 1) * (1024.f + (bits & 1023)), (bits >> 10 & 31) - 25); }
};

struct Index { unsigned x, y; };
static thread_local Index threadIdx, blockIdx;
static pthread_barrier_t barrier;
static void __syncthreads() { pthread_barrier_wait(&barrier); }

extern "C" void gemm(int m, int n, const half *a, const half *b, float *c);

extern "C" void emulate(unsigned across, unsigned down, unsigned count, void **args) {
    pthread_barrier_init(&barrier, nullptr, count);
    std::vector<std::thread> threads;
    for (unsigned id = 0; id < count; id++)
        threads.emplace_back([=] {
            for (unsigned block = 0; block < across * down; block++) {
                threadIdx = {id, 0}, blockIdx = {block % across, block / across};
                gemm(*(int *)args[0], *(int *)args[1], *(half **)args[2], *(half **)args[3], *(float **)args[4]);
                __syncthreads();
            }
        });
    for (std::thread &thread : threads) thread.join();
}
