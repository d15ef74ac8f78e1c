// Makes a whole arena writable for each function that it adds or changes, and calls some old ones.
#include "support.h"

enum { FUNCTIONS = 2000, SPACING = 61, ARENA_BYTES = FUNCTIONS * SPACING };
typedef unsigned function(void);

static unsigned char *arena;
static unsigned values[FUNCTIONS];

static void emit(int index, unsigned value) {
    unsigned char *start = arena + index * SPACING;
    memset(start, 0x90, SPACING);
    start[SPACING - 6] = 0xb8; // mov $value, %eax; ret
    *(char *)mempcpy(start + SPACING - 5, &value, sizeof value) = (char)0xc3;
    values[index] = value;
}

static void call(int index) {
    CHECK(((function *)(arena + index * SPACING))() == values[index]);
}

int main(void) {
    unsigned seed = 1;
    arena = map(ARENA_BYTES, PROT_NONE, MAP_PRIVATE, -1);
    for (int i = 0; i < FUNCTIONS; i++) {
        int old = rand_r(&seed) % (i + 1);
        CHECK(mprotect(arena, ARENA_BYTES, READ_WRITE) == 0);
        emit(i, rand_r(&seed));
        emit(old, rand_r(&seed));
        CHECK(mprotect(arena, ARENA_BYTES, PROT_READ | PROT_EXEC) == 0);
        call(0);
        call(i);
        if (i % 50 == 0)
            call(old);
    }
    for (int i = 0; i < FUNCTIONS; i++)
        call(i);
}
