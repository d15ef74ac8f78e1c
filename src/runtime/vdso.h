/* vdso.h: the program sees no vdso, so its libraries make system calls in its place. The recorder
 * moves the real one into the low range, where the runtime calls it. Replay has none. */
#pragma once

#include <sys/syscall.h>
#include <time.h>

#include "runtime/runtime.h"

/* Where its code starts. Its data keeps its distance, which is at most VDSO_REACH either way. */
#define USUAL_VDSO (USUAL_DATA + 0xe0000)
#define VDSO_REACH 0x20000

enum vdso_function {
    VDSO_CLOCK_GETTIME,
    VDSO_CLOCK_GETRES,
    VDSO_GETTIMEOFDAY,
    VDSO_TIME,
    VDSO_GETCPU,
    VDSO_FUNCTIONS
};

/* In a set of calls that stop, these two stand for those that are made in the vdso's place. */
enum { CALL_VDSO = 504, CALL_VDSO_GETCPU };

static inline bool vdso_has_call(uint64_t number) {
    return number == SYS_clock_gettime || number == SYS_gettimeofday || number == SYS_time ||
           number == SYS_getcpu || number == SYS_clock_getres;
}

/* For the others it makes a system call, which a filter of the program's would judge. */
static inline bool vdso_has_clock(uint64_t clock) {
    enum {
        CLOCKS = 1 << CLOCK_REALTIME | 1 << CLOCK_MONOTONIC | 1 << CLOCK_MONOTONIC_RAW |
                 1 << CLOCK_REALTIME_COARSE | 1 << CLOCK_MONOTONIC_COARSE | 1 << CLOCK_BOOTTIME |
                 1 << CLOCK_TAI
    };
    return clock <= CLOCK_TAI && (CLOCKS >> clock & 1);
}

/* A library that finds no vdso loads the number as a constant, in the bytes just before the
 * instruction. That tells it from a program that calls syscall(2). */
enum { VDSO_MOVE_BYTES = 5 };
static inline bool vdso_is_stood_in_for(const uint8_t move[VDSO_MOVE_BYTES], uint64_t number) {
    enum { MOVE_TO_EAX = 0xb8, MOVE_TO_RAX = 0xc0 };
    uint32_t constant;
    __builtin_memcpy(&constant, move + 1, sizeof constant);
    return (move[0] == MOVE_TO_EAX || move[0] == MOVE_TO_RAX) && constant == number;
}
