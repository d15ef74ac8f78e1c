/* debug_registers.h: a task's hardware breakpoint and watchpoints. They share four slots. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/address.h"

enum { DEBUG_SLOTS = 4 };

struct watchpoint {
    tracee_address address;
    uint64_t length;
    bool reads; /* As well as writes. The CPU cannot watch for reads alone. */
};

static inline bool watchpoints_equal(struct watchpoint a, struct watchpoint b) {
    return a.address == b.address && a.length == b.length && a.reads == b.reads;
}

struct task;

/* Each slot is an aligned 1, 2, 4 or 8 bytes, or has length 0. */
int task_set_watchpoints(struct task *task, const struct watchpoint slots[DEBUG_SLOTS]);

/* After a debug trap: the slot that it came from, or NULL. */
const struct watchpoint *task_watchpoint_hit(const struct task *task);

/* The breakpoint needs the first slot. */
bool task_can_set_breakpoint(const struct task *task);

/* Sets the task's one hardware breakpoint, or clears it with address 0. */
int task_set_breakpoint(const struct task *task, tracee_address address);
