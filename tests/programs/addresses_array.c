// Its static array covers the low 3 GiB.
// flags: -no-pie -fno-pie -mcmodel=medium
// counters: soft none pmu step>soft
// slow: step>soft
#include "addresses.h"

static char grid[3 * GIB];

static void use_data(void) {
    use_page(LOW_DATA);
}

int main(void) {
    CHECK(grid < LOW_RANGE);
    use_page(LOW_RANGE);
    use_page(LOW_STUBS);
    use_page(grid + sizeof grid - PAGE);
    run_in_child(use_data);
    use_data();
}
