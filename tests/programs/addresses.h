/* For the programs that take addresses which reprise starts with. */
#pragma once

#include "support.h"

#define MIB (1L << 20)
#define GIB (1L << 30)
#define LOW_RANGE ((char *)0x79000000)
#define LOW_STUBS ((char *)0x7d000000)
#define LOW_DATA ((char *)0x7d010000)
#define ZONE ((char *)0x550000000000)
#define OWN_UNIT ((char *)0x554000000000)
#define FIRST_BLOCK ((char *)0x554c00000000)
#define SCRATCH ((char *)0x7e8300000000)
enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static inline char *map_at(char *place, size_t size, int flags) {
    CHECK(mmap(place, size, READ_WRITE, ANONYMOUS | flags, -1, 0) == place);
    return place;
}

/* Fills a page that must be new, runs old and new code and some calls, and reads the page again. */
static inline void use_page(volatile char *page) {
    volatile long *words = (volatile long *)page, id = getpid();
    for (int i = 0; i < 16; i++) {
        CHECK(words[i] == 0);
        words[i] = id + i;
    }
    run_new_code();
    printf("%p in %ld\n", (void *)page, id);
    fflush(stdout);
    for (int i = 0; i < 16; i++)
        CHECK(words[i] == id + i);
}
