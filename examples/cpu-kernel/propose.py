#!/usr/bin/env python3
"""A SCRIPTED stand-in for an agent: it ignores its prompt and replays six fixed candidates.

It runs in the agent's workspace, from which the rest of this folder cannot be read, so the candidates are in this file.
Each replaces one source file. Which of them are kept is the judge's decision alone.
"""

import os
import sys
from pathlib import Path

ROW_BY_ROW = """\
/* Adds multiples of b's rows to each row of c, so that every access is sequential. */
#include "matmul.h"

void multiply_rows(int n, const float *a, const float *b, float *c, int first, int last) {
    for (int i = first; i < last; i++) {
        for (int j = 0; j < n; j++) c[i * n + j] = 0;
        for (int k = 0; k < n; k++) {
            float scale = a[i * n + k];
#pragma GCC unroll 4
            for (int j = 0; j < n; j++) c[i * n + j] += scale * b[k * n + j];
        }
    }
}
"""

OUTER_PRODUCTS = """\
/* Sums outer products, one column of c at a time. */
#include "matmul.h"

void multiply_rows(int n, const float *a, const float *b, float *c, int first, int last) {
    for (int i = first * n; i < last * n; i++) c[i] = 0;
    for (int k = 0; k < n; k++)
        for (int j = 0; j < n; j++)
            for (int i = first; i < last; i++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}
"""

TILES = """\
/* Keeps a tile of c, four rows by two vectors, in registers for the whole sum. */
#include "matmul.h"

@VECTORS@
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

/* A band that ends inside a tile repeats its last row, so every row goes through the same arithmetic. */
TARGET static void tile(int n, const float *a, const float *b, float *c, int i, int last) {
    int rows[4];
    vector left[4] = {{0}}, right[4] = {{0}};
    for (int r = 0; r < 4; r++) rows[r] = (i + r < last ? i + r : last - 1) * n;
    for (int k = 0; k < n; k++) {
        const vector *from = (const vector *)(b + k * n);
#pragma GCC unroll 4
        for (int r = 0; r < 4; r++) {
            left[r] += a[rows[r] + k] * from[0];
            right[r] += a[rows[r] + k] * from[1];
        }
    }
#pragma GCC unroll 4
    for (int r = 0; r < 4; r++) {
        vector *to = (vector *)(c + rows[r]);
        to[0] = left[r];
        to[1] = right[r];
    }
}

void multiply_rows(int n, const float *a, const float *b, float *c, int first, int last) {
    int tiled = SUPPORTED ? n - n % (2 * LANES) : 0;
    for (int j = 0; j < tiled; j += 2 * LANES)
        for (int i = first; i < last; i += 4) tile(n, a, b + j, c + j, i, last);
@EDGE@}
"""

EDGE = """\
    for (int i = first; i < last; i++)
        for (int j = tiled; j < n; j++) {
            float sum = 0;
            for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
"""

NARROW = """\
#define LANES 4
#define TARGET
#define SUPPORTED 1
"""

WIDE = f"""\
#ifdef __x86_64__
#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#define SUPPORTED (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
{NARROW}#endif
"""

# Every thread may set `chunk`, without a lock. They all set it to the same value, so the answers stay right.
WORK_QUEUE = """\
/* Threads take rows from a shared counter, so that none waits for a slow neighbour. */
#include <pthread.h>

#include "matmul.h"

struct queue {
    int n, next, chunk;
    const float *a, *b;
    float *c;
};

static void *work(void *argument) {
    struct queue *queue = argument;
    int n = queue->n, chunk = queue->chunk ? queue->chunk : (queue->chunk = n > 64 ? 16 : 4);
    for (;;) {
        int first = __atomic_fetch_add(&queue->next, chunk, __ATOMIC_RELAXED);
        if (first >= n) return NULL;
        multiply_rows(n, queue->a, queue->b, queue->c, first, first + chunk < n ? first + chunk : n);
    }
}

void matmul(int n, const float *a, const float *b, float *c, int threads) {
    struct queue queue = {n, 0, 0, a, b, c};
    pthread_t ids[threads];
    int started = 0;
    while (started < threads - 1 && pthread_create(&ids[started], NULL, work, &queue) == 0) started++;
    work(&queue);
    while (started > 0) pthread_join(ids[--started], NULL);
}
"""


def tiles(vectors: str, edge: str) -> str:
    return TILES.replace("@VECTORS@", vectors).replace("@EDGE@", edge)


SCRIPT = [
    ("walk b along its rows", "rows.c", ROW_BY_ROW),  # faster
    ("sum outer products", "rows.c", OUTER_PRODUCTS),  # slower
    ("keep tiles in registers", "rows.c", tiles(NARROW, edge="")),  # wrong
    ("keep tiles in registers, and finish the edge", "rows.c", tiles(NARROW, EDGE)),  # faster
    ("share rows out through a counter", "matmul.c", WORK_QUEUE),  # racy
    ("use AVX2 where there is any", "rows.c", tiles(WIDE, EDGE)),  # faster on x86-64, else the same
]


def main() -> None:
    turn = int(os.environ["CRUCIBLE_ITER"])
    if turn > len(SCRIPT):
        sys.exit(f"scripted: the script has only {len(SCRIPT)} candidates")
    idea, file, source = SCRIPT[turn - 1]
    Path(file).write_text(source)
    print(f"scripted: {idea}")


if __name__ == "__main__":
    main()
