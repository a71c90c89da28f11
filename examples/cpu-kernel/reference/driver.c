/* The process in which the candidate lives: driver LIBRARY MEMORY_FD REPLY_FD.
 *
 * Each request on stdin is two ints, n and the thread count. The three matrices lie one after the other in the shared
 * memory, and a byte on REPLY_FD says that c is ready. Once the library is loaded nothing here is trusted, so it holds
 * no clock, no expected answer and no verdict. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef void (*kernel)(int n, const float *a, const float *b, float *c, int threads);

static kernel load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    void *symbol = library ? dlsym(library, "matmul") : NULL;
    if (!symbol) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return (kernel)symbol;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    int memory = atoi(argv[2]), reply = atoi(argv[3]), request[2];
    struct stat shared;
    if (fstat(memory, &shared) != 0) return 1;
    float *a = mmap(NULL, shared.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (a == MAP_FAILED) return 1;

    /* The greeting is heard before the library loads, so a failure to start is never the candidate's doing. */
    kernel matmul = NULL;
    while (write(reply, "", 1) == 1 && read(STDIN_FILENO, request, sizeof request) == sizeof request) {
        if (!matmul) matmul = load(argv[1]);
        int n = request[0];
        matmul(n, a, a + n * n, a + 2 * n * n, request[1]);
    }
    return 0;
}
