// Runs a long loop in writable code when no mapping can be split, as a seal would need.
// counters: soft
#include "support.h"

int main(void) {
    enum { MOST = 1 << 17, PASSES = 3000000 };
    /* xor %eax, %eax; 1: lea 1(%rax), %rax; sub $1, %rdi; jg 1b; ret */
    static const char loop[] = "\x31\xc0\x48\x8d\x40\x01\x48\x83\xef\x01\x7f\xf6\xc3";
    static void *fillers[MOST];
    char *code = (char *)map(3 * PAGE, READ_WRITE | PROT_EXEC, MAP_PRIVATE, -1) + PAGE;
    long (*count)(long) = (long (*)(long))memcpy(code, loop, sizeof loop);
    CHECK(count(5) == 5);
    int made = 0;
    while (made < MOST && (fillers[made] = mmap(NULL, PAGE, made % 2, MAP_PRIVATE | MAP_ANONYMOUS,
                                                -1, 0)) != MAP_FAILED)
        made++;
    if (made == MOST)
        skip("vm.max_map_count is too high");
    for (int i = 0; i < 2; i++)
        munmap(fillers[--made], PAGE);
    CHECK(count(PASSES) == PASSES);
}
