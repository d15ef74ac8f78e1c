// Watches the words that clone sets and that exit clears, which it does only in shared address
// spaces.
#include "support.h"

static char stack[16 * PAGE] __attribute__((aligned(16)));
static volatile pid_t *words;

static int leave(void *other_word) {
    if (other_word)
        syscall(SYS_set_tid_address, other_word);
    return words[0] > 0 ? 0 : 1;
}

static pid_t start(int flags, volatile pid_t *other_word) {
    words[0] = words[1] = words[2] = -1;
    return clone(leave, stack + sizeof stack,
                 flags | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_PARENT_SETTID,
                 (void *)other_word, &words[1], NULL, &words[0]);
}

int main(void) {
    words = map(PAGE, READ_WRITE, MAP_SHARED, -1);
    pid_t child = start(CLONE_VM, NULL);
    unsigned long turns = 0;
    for (; words[0] != 0; turns++)
        sched_yield();
    CHECK(words[1] == child && wait_status(child) == 0);

    child = start(CLONE_VM, &words[2]);
    CHECK(wait_status(child) == 0 && words[0] == child && words[2] == 0);

    child = start(0, NULL);
    CHECK(wait_status(child) == 0 && words[0] == child);
    printf("%lu %d\n", turns, words[0]);
}
