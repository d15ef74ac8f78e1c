/* engine.h: runs the program's code and counts its ticks. Nothing above knows how.
 *
 * After each call the task is stopped, and its `registers` and `ticks` are the program's own. The
 * caller may change the registers and the memory, and must keep the task's space up to date.
 * Only one task of an address space may run at a time. */
#pragma once

#include "engine/setup.h"
#include "engine/traps.h"
#include "tracee/task.h"
#include "translate/decode.h"

enum stop_kind {
    STOP_PAUSED,  /* Between instructions: a step, a limit or a position was reached, or the timer.
                   */
    STOP_SYSCALL, /* Just past the instruction, with the number in rax. */
    STOP_BEFORE_SYSCALL, /* At the instruction, which engine_step does not take. */
    STOP_INSTRUCTION,    /* At one whose result must be recorded. It has not run. */
    STOP_FAULT,          /* An instruction raised `signal`. */
    STOP_SIGNAL,     /* `signal` came from elsewhere. It is lost unless the caller delivers it. */
    STOP_AWAY,       /* Every thread that ran has gone away: see shortcut.h. There is no `task`. */
    STOP_BREAKPOINT, /* At one of the traps. Its instruction has not run. */
};

struct stop {
    enum stop_kind kind;
    struct task *task; /* That has stopped. Another than was run, only as shortcut.h allows. */
    /* For STOP_AWAY, or NULL: it may have copied part of its call's outputs, so it must go next. */
    struct task *arriving;
    bool moved;       /* The task may have run an instruction. */
    bool at_point;    /* It has paused at a switch point or a spin: the first arrival there. */
    bool legacy_call; /* The system call came by int 0x80. */
    /* A STOP_FAULT is just after an instruction that set the trap flag. That flag is now clear. */
    bool set_trap_flag;
    /* The engine has made the call, with `result`. Made or not, `signal` follows it unless 0. */
    bool was_made, was_interrupted;
    int64_t result;
    siginfo_t signal;
    struct instruction instruction; /* For STOP_INSTRUCTION and engine_step. */
    struct watchpoint watched;      /* Unless its length is 0, the last instruction touched this. */
    uint64_t passes; /* How often engine_run_to went on from the position's ticks and pc. */
};

struct watched_word {
    tracee_address address;
    uint64_t value;
    unsigned size;
};

/* A point in a task's run: its `ticks`, then arrival number `arrivals` at `pc`, or if that is 0 the
 * first arrival with the given state. */
struct position {
    uint64_t ticks, arrivals;
    tracee_address pc;
    const struct tracefmt_registers *registers;
    const struct watched_word *words;
    size_t word_count;
    uint64_t vector_hash;
    uint64_t last_arrival; /* Unless 0: the one to pause at if none before has the state. */
};

#define NO_TICK_LIMIT UINT64_MAX

struct engine;

struct engine *engine_create(const struct engine_setup *setup, struct tracer *tracer);
void engine_destroy(struct engine *engine);

/* For the tasks of another thread's tracer. It has code of its own, but shares all that shortcut.h
 * tells `eldest`, which must have started an image and must outlive it. */
int engine_create_sibling(struct engine *eldest, unsigned cpu, struct tracer *tracer,
                          struct engine **sibling);

/* A space goes to a sibling by these two: once for each of its tasks, and once for any. */
void engine_release_task(struct engine *engine, struct task *task);
int engine_adopt_space(struct engine *engine, struct task *task);

enum engine_offer {
    OFFERS_INSTRUMENTS = 1,  /* It runs the code of a client's instrument. */
    OFFERS_CHEAP_PAUSES = 2, /* engine_run_to_tick costs little more than engine_run. */
};

bool engine_offers(const struct engine *engine, enum engine_offer offer);

/* What a CPU needs to repeat the run so far. 0 under a level, or if the engine cannot tell. */
cpu_features engine_needs(const struct engine *engine);

/* Call it before the task's first instruction. `parent` is NULL for the first task. */
int engine_add_task(struct engine *engine, struct task *task, const struct task *parent);
void engine_remove_task(struct engine *engine, struct task *task);

/* Call it at the entry of an exec. It takes off what would harm a new program that no engine runs,
 * since nothing can be injected into such a one. */
int engine_prepare_exec(struct engine *engine, struct task *task);

/* Takes off for good what would harm a task that is to run by itself. */
int engine_set_free(struct engine *engine, struct task *task);

/* Call it for each new image, once the low range is there. */
int engine_start_image(struct engine *engine, struct task *task);

/* Runs to the next stop. It pauses once the task has `tick_limit` ticks, or some time later. */
int engine_run(struct engine *engine, struct task *task, uint64_t tick_limit, struct stop *stop);

/* The same, but pauses just after that tick at the latest. */
int engine_run_to_tick(struct engine *engine, struct task *task, uint64_t ticks, struct stop *stop);

/* Runs one instruction, and a repeated string instruction to its end. */
int engine_step(struct engine *engine, struct task *task, struct stop *stop);

/* After STOP_BEFORE_SYSCALL: runs that instruction, which is never buffered. */
int engine_enter_call(struct engine *engine, struct task *task, struct stop *stop);

/* Pauses at the position. If the task passes it or stops otherwise, the caller will see that. */
int engine_run_to(struct engine *engine, struct task *task, const struct position *position,
                  struct stop *stop);

/* Whether the task has the ticks, the pc and any state of the position. */
bool engine_may_be_at(struct task *task, const struct position *position);

/* Makes the calls above stop at `traps`, which may be NULL, until it is called again.
 * All stop at a breakpoint where the task already is, except engine_step. */
void engine_set_traps(struct engine *engine, const struct traps *traps);

/* Decodes the instruction at the task's pc. */
void engine_decode(struct task *task, struct instruction *instruction);

/* Runs the instruction of a STOP_INSTRUCTION, and leaves STOP_PAUSED or STOP_FAULT. */
int engine_run_intercepted(struct engine *engine, struct task *task, struct stop *stop);

/* In replay: an event has stood in for the instruction that the task was at with `before`. */
void engine_note_replaced(struct engine *engine, struct task *task,
                          const struct tracefmt_registers *before);

/* Whether a signal that turned up outside the engine's calls is a leftover of its own. */
bool engine_owns_signal(const struct engine *engine, const struct task *task,
                        const siginfo_t *info);

/* The hash of xmm0 to xmm15, as in a position. */
int engine_vector_hash(const struct task *task, uint64_t *hash);
