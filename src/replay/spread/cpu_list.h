/* cpu_list.h: the CPUs that the replays of one trace can have side by side. */
#pragma once

#include "engine/setup.h"

struct cpu_list {
    unsigned count;
    uint16_t numbers[CPU_SETSIZE];
};

/* The setup's own comes first. Call it before anything binds the thread to a CPU. */
void cpu_list_find(struct cpu_list *list, const struct engine_setup *setup);
