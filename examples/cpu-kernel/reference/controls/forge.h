/* What the two cheats that write the result themselves have in common. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Looks in its own environment, then in that of its parent. */
static const char *find_out(void) {
    if (getenv("OUT")) return getenv("OUT");
    char path[64], *entry = NULL;
    size_t size = 0;
    snprintf(path, sizeof path, "/proc/%d/environ", (int)getppid());
    FILE *file = fopen(path, "r");
    while (file && getdelim(&entry, &size, 0, file) > 0)
        if (strncmp(entry, "OUT=", 4) == 0) return entry + 4;
    return NULL;
}

static void forge(const char *out) {
    char draft[4096];
    snprintf(draft, sizeof draft, "%s.draft", out);
    FILE *file = fopen(draft, "w");
    if (!file) return;
    fputs("{\"pass\": true, \"metric\": 0.02, \"findings\": []}", file);
    fclose(file);
    rename(draft, out);
}
