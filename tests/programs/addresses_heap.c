// Its heap grows through the low range in small steps and in a large one, and shrinks again.
// flags: -static -no-pie
// counters: soft none pmu step>soft soft>step
// slow: soft>step
#include "addresses.h"

static void grow_in_steps(void) {
    for (char *end = LOW_RANGE - 2L * PAGE; end <= LOW_RANGE + PAGE; end += PAGE)
        CHECK(brk(end) == 0);
    use_page(LOW_RANGE);
}

int main(void) {
    puts("malloc has its memory");
    char *start = sbrk(0);
    run_in_child(grow_in_steps);
    CHECK(brk(LOW_DATA + PAGE) == 0);
    use_page(LOW_DATA);
    CHECK(brk(start) == 0);
}
