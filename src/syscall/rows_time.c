/* Clocks, sleeps and timers. */
#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <time.h>

#include "syscall/rows.h"

/* Not written for an absolute time, and often the same object as the request. */
#define REMAINDER(index) OBJECT(index, struct timespec, OUTPUT_ON_INTERRUPT | OUTPUT_IS_READ)

static const struct syscall_row rows[] = {
    CALL(time, {POINTER}, WRITES(OUT(0, time_t))),
    CALL(times, {POINTER}, WRITES(OUT(0, struct tms))),
    CALL(gettimeofday, {POINTER, POINTER}, WRITES(OUT(0, struct timeval), OUT(1, struct timezone))),
    CALL(settimeofday, {POINTER, POINTER}),
    CALL(clock_gettime, {CLOCK, TIME_OUT}, WRITES(OUT(1, struct timespec))),
    CALL(clock_getres, {CLOCK, TIME_OUT}, WRITES(OUT(1, struct timespec))),
    CALL(clock_settime, {CLOCK, TIME_IN}),
    CALL(adjtimex, {POINTER}, WRITES(OBJECT(0, struct timex, UPDATED_ALWAYS))),
    CALL(clock_adjtime, {CLOCK, POINTER}, WRITES(IN_OUT(1, struct timex))),

    CALL(nanosleep, {TIME_IN, TIME_OUT}, SLEEPS, WRITES(REMAINDER(1))),
    CALL(clock_nanosleep, {CLOCK, HEX, TIME_IN, TIME_OUT}, SLEEPS, WRITES(REMAINDER(3))),

    CALL(alarm, {UINT}, STOPS),
    CALL(getitimer, {INT, POINTER}, WRITES(OUT(1, struct itimerval))),
    CALL(setitimer, {INT, POINTER, POINTER}, STOPS, WRITES(OUT(2, struct itimerval))),
    /* The id is stored before the clock has its say, and is an input when restoring timers. */
    CALL(timer_create, {CLOCK, POINTER, POINTER}, WRITES(OBJECT(2, int, UPDATED_ALWAYS))),
    CALL(timer_settime, {INT, HEX, POINTER, POINTER}, STOPS, WRITES(OUT(3, struct itimerspec))),
    CALL(timer_gettime, {INT, POINTER}, WRITES(OUT(1, struct itimerspec))),
    CALL(timer_getoverrun, {INT}),
    CALL(timer_delete, {INT}, STOPS),
    CALL(timerfd_create, {CLOCK, FD_FLAGS}),
    CALL(timerfd_settime, {FD, HEX, POINTER, POINTER}, WRITES(OUT(3, struct itimerspec))),
    CALL(timerfd_gettime, {FD, POINTER}, WRITES(OUT(1, struct itimerspec))),
};

const struct syscall_rows syscall_time_rows = ROWS(rows);
