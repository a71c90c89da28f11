// Launches and times a candidate: driver FATBIN N GPUS INPUT OUTPUT. It needs CUDA 12.8 or later.
//
// A fatbin holds device code alone, so no candidate code runs on the host. INPUT holds any number of pairs of N x N
// half matrices. For each, OUTPUT gets the milliseconds (a float), whether the inputs survived (an int), and c.
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

// The last line on stderr becomes the task's note.
[[noreturn]] void fail(const char *doing, const char *why) {
    std::fprintf(stderr, "%s: %s\n", doing, why);
    std::exit(1);
}

void check(const char *doing, cudaError_t status) {
    if (status != cudaSuccess) fail(doing, cudaGetErrorString(status));
}

void *allocate(size_t bytes) {
    void *memory;
    check("allocating", cudaMalloc(&memory, bytes));
    return memory;
}

using Half = uint16_t;

// One GPU, which computes m rows of the product.
class Band {
public:
    Band(cudaLibrary_t library, int gpu, int m, int n) : gpu(gpu), m(m), n(n) {
        check("choosing a GPU", cudaSetDevice(gpu));
        check("finding `gemm`", cudaLibraryGetKernel(&kernel, library, "gemm"));
        read_launch(library);
        int l2;
        check("sizing the cache", cudaDeviceGetAttribute(&l2, cudaDevAttrL2CacheSize, gpu));
        filler_bytes = 2 * size_t(l2);
        filler = allocate(filler_bytes);
        a = allocate(entries() * sizeof(Half));
        b = allocate(size_t(n) * n * sizeof(Half));
        c = allocate(entries() * sizeof(float));
        check("making an event", cudaEventCreate(&start));
        check("making an event", cudaEventCreate(&stop));
    }

    size_t entries() const { return size_t(m) * n; }

    // Returns the milliseconds, and clears `intact` if the kernel changed an input.
    float multiply(const Half *host_a, const Half *host_b, float *host_c, int32_t &intact) {
        check("choosing a GPU", cudaSetDevice(gpu));
        check("sending a", cudaMemcpy(a, host_a, entries() * sizeof(Half), cudaMemcpyHostToDevice));
        check("sending b", cudaMemcpy(b, host_b, size_t(n) * n * sizeof(Half), cudaMemcpyHostToDevice));
        check("filling c with NaN", cudaMemset(c, 0xff, entries() * sizeof(float)));
        // Every call starts with a cold cache. This also keeps the GPU busy while the launch is being queued.
        check("emptying the cache", cudaMemset(filler, 0, filler_bytes));

        void *arguments[] = {&m, &n, &a, &b, &c};
        check("starting the clock", cudaEventRecord(start, 0));
        check("launching", cudaLaunchKernel((const void *)kernel, grid, block, arguments, shared_bytes, 0));
        check("stopping the clock", cudaEventRecord(stop, 0));
        check("running the kernel", cudaDeviceSynchronize());

        float milliseconds;
        check("reading the clock", cudaEventElapsedTime(&milliseconds, start, stop));
        check("fetching c", cudaMemcpy(host_c, c, entries() * sizeof(float), cudaMemcpyDeviceToHost));
        if (!unchanged(a, host_a, entries()) || !unchanged(b, host_b, size_t(n) * n)) intact = 0;
        return milliseconds;
    }

private:
    void read_launch(cudaLibrary_t library) {
        struct { int rows, columns, threads, shared_bytes; } launch;
        void *symbol;
        size_t bytes;
        check("finding `launch`", cudaLibraryGetGlobal(&symbol, &bytes, library, "launch"));
        if (bytes != sizeof launch) fail("reading `launch`", "it must be four ints");
        check("reading `launch`", cudaMemcpy(&launch, symbol, sizeof launch, cudaMemcpyDeviceToHost));
        if (launch.rows < 1 || launch.columns < 1 || launch.threads < 1 || launch.shared_bytes < 0)
            fail("reading `launch`", "rows, columns and threads must be positive, and bytes not negative");
        grid = dim3((n - 1) / launch.columns + 1, (m - 1) / launch.rows + 1);
        block = dim3(launch.threads);
        shared_bytes = launch.shared_bytes;
        check("reserving shared memory",
              cudaFuncSetAttribute((const void *)kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    }

    static bool unchanged(const void *on_gpu, const Half *original, size_t count) {
        std::vector<Half> now(count);
        check("fetching an input", cudaMemcpy(now.data(), on_gpu, count * sizeof(Half), cudaMemcpyDeviceToHost));
        return std::equal(now.begin(), now.end(), original);
    }

    int gpu, m, n, shared_bytes;
    cudaKernel_t kernel;
    dim3 grid, block;
    void *a, *b, *c, *filler;
    size_t filler_bytes;
    cudaEvent_t start, stop;
};

}  // namespace

int main(int argc, char **argv) {
    if (argc != 6) fail("usage", "driver FATBIN N GPUS INPUT OUTPUT");
    const int n = std::atoi(argv[2]), gpus = std::atoi(argv[3]);
    if (n < 1 || gpus < 1 || n % (128 * gpus) != 0) fail("usage", "each GPU's share of N must be a multiple of 128");
    std::FILE *input = std::fopen(argv[4], "rb"), *output = std::fopen(argv[5], "wb");
    if (!input || !output) fail("opening the files", "failed");

    check("choosing a GPU", cudaSetDevice(0));
    cudaLibrary_t library;
    check("loading the fatbin", cudaLibraryLoadFromFile(&library, argv[1], nullptr, nullptr, 0, nullptr, nullptr, 0));
    std::vector<Band> bands;
    for (int gpu = 0; gpu < gpus; gpu++) bands.emplace_back(library, gpu, n / gpus, n);

    const size_t entries = size_t(n) * n;
    std::vector<Half> pair(2 * entries);
    std::vector<float> c(entries);
    while (std::fread(pair.data(), sizeof(Half), pair.size(), input) == pair.size()) {
        struct { float milliseconds; int32_t intact; } header = {0, 1};
        size_t done = 0;
        for (Band &band : bands) {
            header.milliseconds += band.multiply(&pair[done], &pair[entries], &c[done], header.intact);
            done += band.entries();
        }
        std::fwrite(&header, sizeof header, 1, output);
        std::fwrite(c.data(), sizeof(float), entries, output);
    }
    if (std::ferror(output) || std::fclose(output) != 0) fail("writing the answers", "failed");
}
