/* chaos.h: a scheduling policy that looks for races.
 *
 * The ready thread that is first in a changing, random order runs. At chosen points a thread is
 * held back, even if that leaves nobody to run. Every hold ends and no thread starves, so a program
 * that ends under any fair schedule ends under this one. */
#pragma once

#include "record/state/recorder.h"

/* The recorder's engine must be new, since some seeds give it switch points. */
struct chaos *chaos_create(struct recorder *recorder);
void chaos_destroy(struct chaos *chaos);

/* Call it between turns, ahead of chaos_pick. */
int chaos_look_around(struct chaos *chaos);

/* Returns NULL if nobody may run now. The caller must then call chaos_wait. */
struct thread *chaos_pick(struct chaos *chaos);
int chaos_wait(struct chaos *chaos);

/* How many ticks the turn that begins may last. */
uint64_t chaos_draw_slice(struct chaos *chaos);

/* No seed can repeat a limit in real time, so it should be long unless the thread's ticks are slow.
 */
bool chaos_trusts_ticks(const struct thread *thread);

/* Whether the current thread is held back, or one that comes before it is ready. */
bool chaos_wants_switch(struct chaos *chaos);

/* `timed_out` says that the turn reached the limit in real time. */
void chaos_end_turn(struct chaos *chaos, struct thread *thread, bool timed_out);

/* As engine_run. If it pauses `at_point`, the caller logs a preemption and then calls
 * chaos_note_point. */
int chaos_run(struct chaos *chaos, struct thread *thread, uint64_t tick_limit, struct stop *stop);
void chaos_note_point(struct chaos *chaos, struct thread *thread);

/* Call it when a system call that stopped has returned. */
int chaos_note_call(struct chaos *chaos, struct thread *thread);

/* The real time that has gone into holds and switches so far. */
uint64_t chaos_delay_ns(const struct chaos *chaos);
