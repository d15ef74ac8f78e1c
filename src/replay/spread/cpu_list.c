#include "replay/spread/cpu_list.h"

#include "base/cpus.h"
#include "base/failpoint.h"

void cpu_list_find(struct cpu_list *list, const struct engine_setup *setup) {
    enum { FEWEST_IN_TESTS = 3 };
    *list = (struct cpu_list){1, {setup->cpu}};
    /* Where cpuid ran on the CPU itself, only the recorded core gives the same answers. */
    if (!(setup->intercepts & TRACEFMT_INTERCEPT_CPUID))
        return;
    cpu_set_t allowed;
    setup_list_cpus(setup, &allowed);
    unsigned most = usable_cpus();
    for (unsigned i = 1; i < CPU_SETSIZE && list->count < most; i++)
        if (CPU_ISSET((setup->cpu + i) % CPU_SETSIZE, &allowed))
            list->numbers[list->count++] = (setup->cpu + i) % CPU_SETSIZE;
    while (list->count < FEWEST_IN_TESTS && failpoint("cut_finely"))
        list->numbers[list->count++] = setup->cpu;
}
