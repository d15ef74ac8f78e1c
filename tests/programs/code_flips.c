// Code in pages that are writable and executable by turns. What stays the same runs on, what has
// changed is new, and none of it runs while it may not.
#include <setjmp.h>

#include "support.h"

enum { FUNCTIONS = 100, SPACING = 80, ROUNDS = 300 };
typedef unsigned function(void);

static unsigned char *code;
static unsigned values[FUNCTIONS];
static sigjmp_buf way_out;

static void escape(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    CHECK(info->si_code == SEGV_ACCERR);
    siglongjmp(way_out, 1);
}

// Function 50 starts just ahead of the second page, and its constant lies in that.
static unsigned char *start_of(int index) {
    return code + PAGE - 3 + (index - FUNCTIONS / 2) * SPACING;
}

static void emit(int index, unsigned value) {
    unsigned char *next = mempcpy(start_of(index), "\x31\xc0\x05", 3); // xor %eax, %eax; add
    *(char *)mempcpy(next, &value, sizeof value) = (char)0xc3;
    values[index] = value;
}

static bool runs(int index) {
    if (sigsetjmp(way_out, 1))
        return false;
    CHECK(((function *)start_of(index))() == values[index]);
    return true;
}

static void protect(int first_page, int pages, int rights) {
    CHECK(mprotect(code + first_page * PAGE, pages * PAGE, PROT_READ | rights) == 0);
}

int main(void) {
    unsigned seed;
    CHECK(getentropy(&seed, sizeof seed) == 0);
    handle(SIGSEGV, escape, 0);
    code = map(2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    for (int i = 0; i < FUNCTIONS; i++)
        emit(i, rand_r(&seed));
    for (int round = 0; round < ROUNDS; round++) {
        protect(0, 2, PROT_EXEC);
        for (int i = 0; i < FUNCTIONS; i++)
            CHECK(((function *)start_of(i))() == values[i]);
        int changed = FUNCTIONS / 2 + round % 3;
        protect(1, 1, round % 100 ? PROT_WRITE : PROT_WRITE | PROT_EXEC);
        if (round % 20 < 2)
            CHECK(runs(0) && runs(FUNCTIONS / 2) == !(round % 100) &&
                  runs(changed + 1) == !(round % 100));
        unsigned value = rand_r(&seed);
        memcpy(start_of(changed) + 3, &value, sizeof value);
        values[changed] = value;
        if (round % 100 == 0)
            CHECK(runs(changed));
    }

    // New memory in the same place has none of it.
    protect(0, 2, PROT_WRITE);
    CHECK(mmap(code, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) == code);
    emit(7, 7);
    protect(0, 2, PROT_EXEC);
    CHECK(runs(7));

    // Code that ran while it was writable still runs when it cannot even be read.
    protect(0, 2, PROT_WRITE | PROT_EXEC);
    emit(8, 8);
    CHECK(runs(8) && mprotect(code, 2 * PAGE, PROT_EXEC) == 0 && runs(8));
    printf("%u\n", seed);
}
