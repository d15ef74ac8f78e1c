// Asks for memory around its own code, as a JIT does, runs code there, and then loads a library.
// flags: -pie -fPIE
#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

#define MIB (1L << 20)
enum { SIZE = 65536, RW = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static char *map_near(char *hint, long distance, int flags) {
    char *got = mmap(hint, SIZE, RW, PRIVATE | flags, -1, 0);
    CHECK(got != MAP_FAILED && labs(got - hint) <= distance);
    return got;
}

static int answer(void) {
    return getpid();
}

static void jump_to_answer_from(char *code) {
    int32_t distance = (int32_t)((char *)answer - (code + 5));
    code[0] = (char)0xe9;
    memcpy(code + 1, &distance, sizeof distance);
    CHECK(mprotect(code, SIZE, PROT_READ | PROT_EXEC) == 0);
    CHECK(((int (*)(void))code)() == getpid());
}

static void use_library(void) {
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library);
    double (*root)(double) = dlsym(library, "cbrt");
    printf("%g at %p\n", root(8), root);
    CHECK(dlclose(library) == 0);
    map_near((char *)((uintptr_t)root & -4096), 0, 0);
}

int main(void) {
    char *here = (char *)((uintptr_t)main & -SIZE), *hint = here + 100 * MIB;
    // Natively the heap may be in the way.
    if (msync(hint, 4096, MS_ASYNC) != 0 && labs((char *)sbrk(0) - hint) > MIB)
        map_near(hint, 0, 0);
    int near = 0;
    for (long offset = -900 * MIB; offset < 900 * MIB; offset += 24 * MIB) {
        char *got = mmap(here + offset, SIZE, RW, PRIVATE, -1, 0);
        if (labs(got - (here + offset)) <= 64 * MIB) {
            jump_to_answer_from(got);
            near++;
        }
    }
    CHECK(near >= 72);
    use_library();
    use_library();

    // These two are in and beside a range of reprise's zone, and the last two in its low range.
    char *growing = map_near((char *)0x554300000000, SIZE, 0);
    volatile char *stack = map_near((char *)0x554304000000, 4096 * MIB, MAP_GROWSDOWN);
    stack[-SIZE] = 1;
    growing[0] = 7;
    growing = mremap(growing, SIZE, 4L * SIZE, MREMAP_MAYMOVE);
    CHECK(growing != MAP_FAILED && growing[0] == 7 && growing[3L * SIZE] == 0);
    printf("%p %p\n", growing, stack);
    map_near((char *)0x7e000000, 0, MAP_32BIT);
    map_near((char *)0x7a000000, 0, 0);
}
