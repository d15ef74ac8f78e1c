/* Where a thread was interrupted, nobody knows how often it has passed that pc since its last tick.
 * Just after the next tick that is known, so the thread is stepped there. In a loop with no tick
 * the position is instead the thread's state, with the words that the loop writes. */
#include "record/events/position.h"

#include <sys/mman.h>

#include "base/error.h"
#include "record/events/draft.h"
#include "record/state/debug_traps.h"
#include "tracee/memory.h"
#include "tracee/shield.h"
#include "translate/operands.h"

enum {
    MOST_STEPS = 160,
    MOST_EXTRA_STEPS = 8, /* So that a switch can fall between any two instructions. */
    MOST_WORDS = 64,
};

struct walk {
    uint64_t visited[MOST_EXTRA_STEPS + 1]; /* The pcs since the last tick. */
    size_t visited_count;                   /* 0 until there has been one. */
    struct watched_word words[MOST_WORDS];
    size_t word_count;
};

static void watch(struct walk *walk, tracee_address address, size_t size) {
    for (size_t done = 0; done < size && walk->word_count < MOST_WORDS; done += sizeof(uint64_t)) {
        struct watched_word word = {.address = address + done, .size = sizeof(uint64_t)};
        if (size - done < word.size)
            word.size = size - done;
        size_t i = 0;
        while (i < walk->word_count &&
               (walk->words[i].address != word.address || walk->words[i].size != word.size))
            i++;
        walk->words[i] = word;
        walk->word_count += i == walk->word_count;
    }
}

static int take_step(struct thread *thread, struct walk *walk, struct stop *stop) {
    struct task *task = thread->task;
    struct tracefmt_registers before = task->registers;
    uint64_t ticks = task->ticks, address = 0;
    TRY(engine_step(thread->lane->engine, task, stop));
    debug_traps_note_stop(thread, stop);
    if (stop->kind != STOP_PAUSED)
        return 0;
    size_t size = operands_written(&stop->instruction, &before, &address);
    watch(walk, address, size);
    if (task->ticks != ticks)
        walk->visited_count = 0;
    if (task->ticks != ticks || walk->visited_count > 0)
        walk->visited[walk->visited_count++] = task->registers.pc;
    return 0;
}

static int describe_state(struct thread *thread, struct walk *walk) {
    for (struct watched_word *word = walk->words; word < walk->words + walk->word_count; word++)
        if (memory_read(thread->task, word->address, &word->value, word->size) == word->size)
            DRAFT(thread->recorder, WATCH, .range = {word->address, word->size, word->value});
    uint64_t hash;
    TRY(engine_vector_hash(thread->task, &hash));
    DRAFT(thread->recorder, VECTOR_CHECK, .range = {.value = hash});
    return 0;
}

/* A trap, unlike a fault, would not come again, so the walk ends before anything unusual. */
static bool is_at_unusual_instruction(struct task *task) {
    struct instruction next;
    engine_decode(task, &next);
    return next.kind == INSTRUCTION_UNUSUAL;
}

/* Replay can compare the state only where there is code, so the walk goes on into the fault. */
static bool is_outside_code(struct task *task) {
    const struct mapping *mapping = space_find(task->space, task->registers.pc);
    return !mapping || !(mapping->protection & PROT_EXEC);
}

static bool is_at_breakpoint(const struct thread *thread) {
    return traps_has_breakpoint(&thread->tracing.traps, thread->task->registers.pc);
}

/* After one of the program's watchpoints the thread must stay where it is. An earlier arrival with
 * the same registers would have met it too, unless it came another way, as the stack would show. */
static void watch_for_trap(struct thread *thread, struct walk *walk) {
    enum { STACK_BYTES = 64 };
    vec_each (watchpoint, &thread->tracing.traps.watchpoints)
        watch(walk, watchpoint->address, watchpoint->length);
    watch(walk, thread->task->registers.general[RSP], STACK_BYTES);
}

int position_settle(struct thread *thread, enum tracefmt_event_kind kind) {
    struct walk walk = {0};
    struct stop stop = {.kind = STOP_PAUSED};
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, thread->task, SHIELD_ALL_SIGNALS));
    size_t extra = kind == TRACEFMT_EVENT_PREEMPTION
                       ? nrand48(thread->recorder->random_state) % MOST_EXTRA_STEPS
                       : 0;
    for (size_t steps = 0, after_tick = 0;
         stop.kind == STOP_PAUSED && steps < MOST_STEPS && after_tick <= extra &&
         !is_at_unusual_instruction(thread->task) && !is_at_breakpoint(thread) &&
         !(thread->tracing.due & DUE_DEBUG_TRAP);
         steps++, after_tick += walk.visited_count > 0)
        TRY(take_step(thread, &walk, &stop));
    if (thread->tracing.due & DUE_DEBUG_TRAP)
        watch_for_trap(thread, &walk);
    if (stop.kind == STOP_PAUSED && is_outside_code(thread->task))
        TRY(take_step(thread, &walk, &stop));

    /* Replay meets the same fault, even in the middle of a repeated instruction. */
    if (stop.kind == STOP_FAULT) {
        draft_begin(thread, kind, TRACEFMT_REACH_STOP);
        return 0;
    }
    uint64_t arrivals = 0;
    for (size_t i = 0; i < walk.visited_count; i++)
        arrivals += walk.visited[i] == thread->task->registers.pc;
    /* The thread cannot have passed a system call or an intercepted instruction unnoticed,
     * nor one of its breakpoints. */
    if (stop.kind != STOP_PAUSED || is_at_breakpoint(thread))
        arrivals = 1;
    draft_begin(thread, kind, arrivals ? TRACEFMT_REACH_ARRIVAL : TRACEFMT_REACH_STATE)->arrivals =
        arrivals;
    return arrivals ? 0 : describe_state(thread, &walk);
}
