/* stand_in.h: what a trace needs of a CPU, and whether this one can stand in for the recorded one.
 *
 * A trace is refused for what it is known to need. One that does not say what its run used is
 * tried, and stops at the first instruction that this CPU lacks. */
#pragma once

#include "engine/engine.h"

struct cpu_needs {
    cpu_features features; /* Without FEATURE(APPROXIMATIONS). */
    bool are_known;        /* If not, those above x86-64-v3 were offered, and may not be needed. */
    bool has_approximations; /* The run used some, and the trace lacks their results. */
};

/* It reads a trace through if that was not closed. */
struct cpu_needs stand_in_needs(struct tracefmt_reader *trace);

/* Makes the setup imitate the trace's CPU or level. Fails if this CPU cannot replay the trace. */
int stand_in_prepare(struct engine_setup *setup, struct tracefmt_reader *trace);

/* For a stop that the trace does not have: fails if it is at an instruction that this CPU lacks. */
int stand_in_check_stop(struct task *task, const struct stop *stop);

/* Whether the trace is for no level, and from another model of CPU. */
bool stand_in_is_foreign(const struct tracefmt_header *header);
