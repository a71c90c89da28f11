// A stand-in for the part of the CUDA runtime that driver.cpp uses. A "fatbin" is a shared library (see cuda_fp16.h),
// device memory is the heap, and $FAKE_GPUS says how many GPUs there are.
#pragma once
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <string>

enum cudaError_t { cudaSuccess, noDevice, noFile, noSymbol };
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum { cudaDevAttrL2CacheSize, cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaLibrary_t = void *;
using cudaKernel_t = void *;
using cudaEvent_t = int;
struct dim3 {
    unsigned x, y;
    dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
};

inline const char *cudaGetErrorString(cudaError_t error) {
    const char *texts[] = {"no error", "no such device", "no such file", "no such symbol"};
    return texts[error];
}
inline cudaError_t cudaSetDevice(int gpu) { return gpu < atoi(getenv("FAKE_GPUS")) ? cudaSuccess : noDevice; }
inline cudaError_t cudaDeviceGetAttribute(int *value, int, int) { return *value = 1024, cudaSuccess; }
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaMalloc(void **memory, size_t bytes) { return *memory = aligned_alloc(256, bytes), cudaSuccess; }
inline cudaError_t cudaMemset(void *to, int byte, size_t bytes) { return memset(to, byte, bytes), cudaSuccess; }
inline cudaError_t cudaMemcpy(void *to, const void *from, size_t n, int) { return memcpy(to, from, n), cudaSuccess; }
inline cudaError_t cudaEventCreate(cudaEvent_t *) { return cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t, int) { return cudaSuccess; }
inline cudaError_t cudaEventElapsedTime(float *time, cudaEvent_t, cudaEvent_t) { return *time = 1.5f, cudaSuccess; }
inline cudaError_t cudaFuncSetAttribute(const void *, int, int) { return cudaSuccess; }

inline cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t *library, const char *path, ...) {
    *library = dlopen((path[0] == '/' ? path : "./" + std::string(path)).c_str(), RTLD_NOW);
    return *library ? cudaSuccess : noFile;
}
inline cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name) {
    *kernel = dlsym(library, "emulate");
    return dlsym(library, name) ? cudaSuccess : noSymbol;
}
inline cudaError_t cudaLibraryGetGlobal(void **symbol, size_t *bytes, cudaLibrary_t library, const char *name) {
    *bytes = 16;
    return (*symbol = dlsym(library, name)) ? cudaSuccess : noSymbol;
}
inline cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t, int) {
    ((void (*)(unsigned, unsigned, unsigned, void **))kernel)(grid.x, grid.y, block.x, arguments);
    return cudaSuccess;
}
