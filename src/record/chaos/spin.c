#include "record/chaos/spin.h"

#include <xxhash.h>

#include "tracee/memory.h"

enum {
    FIRST_GAP = 4096,
    GAP_GROWTH = 16,
    PAIR_TICKS = 840, /* A whole number of passes, for any loop of up to eight branches. */
    FRAME_BYTES = 128,
};

void spin_watch_start(struct spin_watch *watch, const struct task *task) {
    *watch = (struct spin_watch){.next_look = task->ticks + FIRST_GAP, .gap = FIRST_GAP};
}

/* Unoptimised code counts in its frame, on either side of the stack pointer. */
static uint64_t hash_state(struct task *task) {
    uint8_t frame[2 * FRAME_BYTES];
    size_t size =
        memory_read(task, task->registers.general[RSP] - FRAME_BYTES, frame, sizeof frame);
    return XXH3_64bits_withSeed(frame, size,
                                tracefmt_register_hash(&task->registers) ^ task->registers.pc);
}

bool spin_watch_look(struct spin_watch *watch, struct task *task) {
    uint64_t before = watch->state, now = hash_state(task);
    watch->state = before ? 0 : now;
    if (before)
        watch->gap *= GAP_GROWTH;
    watch->next_look = task->ticks + (before ? watch->gap : PAIR_TICKS);
    return now == before;
}
