/* debug.h: serves a replay to a debugger, which it starts itself or waits for.
 * It takes over the process's timer, signals and CPU affinity, so call it once. */
#pragma once

#include "outline/outline.h"
#include "outline/place.h"
#include "replay/replay.h"

enum debug_start {
    DEBUG_AT_START, /* Of the process's last program; without a process, of the trace. */
    DEBUG_AT_FORK,
    DEBUG_AT_PLACE,
    DEBUG_AT_END,
    DEBUG_AT_CRASH,
};

struct debug_options {
    struct replay_options replay;
    uint64_t checkpoint_bytes;
    enum debug_start start;
    struct place place;            /* For DEBUG_AT_PLACE. */
    struct process_choice process; /* All zeros to go by `start`. */
};

struct debugger;

/* Runs `program`, a debugger of that kind, and returns its exit status. The arguments end with
 * NULL.
 */
int debug_with_debugger(const struct debug_options *options, const struct debugger *debugger,
                        const char *program, const char *const *arguments);

struct debug_port {
    uint16_t number; /* Or 0 for any that is free. */
    bool keeps_listening;
    bool serves_any_user; /* Otherwise only ours and root. */
};

/* Listens on the loopback address. */
int debug_on_port(const struct debug_options *options, struct debug_port port);

/* Prints the commands that set gdb up for this trace. */
int debug_print_script(const struct debug_options *options);
