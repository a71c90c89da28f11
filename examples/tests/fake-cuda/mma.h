// Row-major 16 x 16 x 16 wmma, done by the first lane of each warp. It insists on the alignment that CUDA demands.
#pragma once
#include <cassert>

#include "cuda_fp16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
enum layout { mem_row_major };

struct Tile { float at[16][16]; };
template <class Use, int M, int N, int K, class Entry, class Layout = void> struct fragment : Tile {};

template <class Visit> void each(Visit visit) {
    for (int i = 0; i < 16 && threadIdx.x % 32 == 0; i++)
        for (int j = 0; j < 16; j++) visit(i, j);
}

template <class Entry> void check(const Entry *corner, unsigned stride) {
    assert(uintptr_t(corner) % 32 == 0 && stride * sizeof(Entry) % 16 == 0);
}

inline void fill_fragment(Tile &tile, float value) {
    each([&](int i, int j) { tile.at[i][j] = value; });
}

inline void load_matrix_sync(Tile &tile, const half *corner, unsigned stride) {
    check(corner, stride);
    each([&](int i, int j) { tile.at[i][j] = corner[i * stride + j]; });
}

inline void store_matrix_sync(float *corner, const Tile &tile, unsigned stride, layout) {
    check(corner, stride);
    each([&](int i, int j) { corner[i * stride + j] = tile.at[i][j]; });
}

inline void mma_sync(Tile &d, const Tile &a, const Tile &b, const Tile &c) {
    each([&](int i, int j) {
        float sum = c.at[i][j];
        for (int k = 0; k < 16; k++) sum += a.at[i][k] * b.at[k][j];
        d.at[i][j] = sum;
    });
}

}  // namespace nvcuda::wmma
