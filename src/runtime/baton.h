/* baton.h: how threads take turns without the supervisor. One mapping serves an engine's tracees.
 *
 * Only the holder of the baton runs the program's code, or touches a space's data and buffer. A
 * thread that must wait puts its state in its seat, ends its turn, and is then *away*: it runs on
 * the seat's stack, passes the baton on and makes its call. When that returns it takes the baton,
 * or waits for it on the bench. The supervisor may stop any thread at any instruction, so:
 *
 * 1. A thread is away from the store to its turn's `end`, until it adds another turn.
 * 2. While it is away, its seat has all that the supervisor needs to go on without it.
 * 3. Once the baton is WANTED, its holder does not change.
 *
 * The turns' records follow each other as if in one buffer, though each is in its own space's. */
#pragma once

#include "runtime/runtime.h"
#include "syscall/table.h"

enum {
    SEATS = 8192, /* The first stays empty. */
    MOST_TURNS = 2000,
    BATON_WANTED = 1 << 30, /* With no seat, the supervisor has it. */
    FIRST_SPIN_GAP = 32,
    ROOM_ALIGNMENT = 64,
    LARGEST_ROOM = 1 << 20,
};
#define NO_CALL UINT64_MAX
#define NO_SPIN UINT64_MAX

struct seat_state {
    struct syscall_call call; /* As the kernel gets it, or NO_CALL. */
    struct tracefmt_registers registers;
    uint64_t ticks;
    uint64_t returned_ns;
    /* Scratch memory for the call's outputs, which the supervisor lends once it is asked. */
    uint64_t room, room_size, wanted_room;
    uint32_t bell;            /* A futex, for the bench. */
    uint16_t rule, successor; /* When recording, and in replay. */
    bool uses_room;
};

struct seat {
    struct seat_state state;
    uint8_t stack[SEAT_BYTES - sizeof(struct seat_state)];
};

struct turn {
    uint32_t seat, end; /* In the buffer. It is 0 until the thread has gone away. */
    uint64_t began_ns, ended_ns;
    uint64_t returned_ns; /* Of the call that it began with. */
};

struct baton {
    _Atomic uint32_t holder;
    _Atomic uint32_t turn_count;
    uint32_t mode, bench_words; /* From the supervisor, like the next two. */
    int64_t budget;             /* That a turn starts with. */
    uint64_t buffer_end;
    uint32_t spin_gap;
    uint32_t cpu;
    bool has_company;                   /* Threads that have another baton may be running. */
    _Atomic uint64_t bench[SEATS / 64]; /* A bit for each seat that waits for the baton. */
    struct turn turns[MOST_TURNS];
    _Alignas(64) struct seat seats[SEATS];
};
_Static_assert(sizeof(struct baton) / PAGE_BYTES < RUNTIME_BATON_BYTES / PAGE_BYTES, "it must fit");
