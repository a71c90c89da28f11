// A kernel with a known race on shared memory. It runs before each candidate, the same way and under the same tool:
// if that fails, or racecheck misses the race, the machine is at fault.
#include <cuda_fp16.h>

extern "C" {
__device__ int launch[4] = {128, 128, 64, 0};
}

extern "C" __global__ void gemm(int, int, const half *, const half *, float *c) {
    __shared__ volatile float contested[64];
    contested[threadIdx.x] = threadIdx.x;
    c[threadIdx.x] = contested[63 - threadIdx.x];
}
