// c = a * b on tensor cores, with half-precision inputs and single-precision sums.
//
// a is m x n, b is n x n and c is m x n, all row-major and aligned to 256 bytes; m and n are multiples of 128.
// The kernel must leave a and b as they are, have no race on shared memory, and give a row the same bits whatever m is.
// Only device code is loaded: the judge launches `gemm` as `launch` describes, with blockIdx.x counting columns.
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

constexpr int TILE = 64, DEPTH = 32, THREADS = 128;
constexpr int PAD = 8;  // Spreads a tile's rows over the banks, and keeps wmma's stride a multiple of 16 bytes.

extern "C" {
// A block's rows of c, its columns of c, its threads, and its bytes of dynamic shared memory.
__device__ int launch[4] = {TILE, TILE, THREADS, 0};
}

extern "C" __global__ void __launch_bounds__(THREADS) gemm(int m, int n, const half *a, const half *b, float *c) {
    __shared__ __align__(32) half a_tile[TILE][DEPTH + PAD];
    __shared__ __align__(32) half b_tile[DEPTH][TILE + PAD];

    const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    // Each of the four warps sums one 32 x 32 quarter of the tile.
    const int warp = threadIdx.x / 32, down = warp / 2 * 32, across = warp % 2 * 32;

    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[2][2];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) wmma::fill_fragment(sums[i][j], 0.0f);

    for (int start = 0; start < n; start += DEPTH) {
        for (int at = threadIdx.x; at < TILE * DEPTH; at += THREADS) {
            a_tile[at / DEPTH][at % DEPTH] = a[(top + at / DEPTH) * n + start + at % DEPTH];
            b_tile[at / TILE][at % TILE] = b[(start + at / TILE) * n + left + at % TILE];
        }
        __syncthreads();
        for (int k = 0; k < DEPTH; k += 16) {
            wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> rows[2];
            wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> columns[2];
            for (int i = 0; i < 2; i++) {
                wmma::load_matrix_sync(rows[i], &a_tile[down + 16 * i][k], DEPTH + PAD);
                wmma::load_matrix_sync(columns[i], &b_tile[k][across + 16 * i], TILE + PAD);
            }
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 2; j++) wmma::mma_sync(sums[i][j], rows[i], columns[j], sums[i][j]);
        }
        __syncthreads();
    }

    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) {
            float *corner = c + (top + down + 16 * i) * n + left + across + 16 * j;
            wmma::store_matrix_sync(corner, sums[i][j], n, wmma::mem_row_major);
        }
}
