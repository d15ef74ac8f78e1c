/* shapes.h: turns the outputs in a row into the buffers of a plan. Private to plan.c. */
#pragma once

#include "syscall/plan.h"

struct syscall_planner {
    struct syscall_plan *plan;
    const struct syscall_call *call;
    const struct syscall_form *form;
    const struct syscall_memory *memory;
    unsigned extra_traits; /* For every output of this call. */
    bool pinned;           /* Some extent is uncertain, so no buffer may be moved. */
};

void syscall_planner_add(struct syscall_planner *planner, const struct syscall_output *output);
