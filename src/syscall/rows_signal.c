/* Signals. */
#include <signal.h>

#include "syscall/rows.h"

/* The kernel's layouts. The C library's are larger. */
typedef uint64_t kernel_signal_set;
struct kernel_signal_action {
    uint64_t handler, flags, restorer;
    kernel_signal_set mask;
};

static const struct syscall_row rows[] = {
    CALL(rt_sigaction, {SIGNAL, POINTER, POINTER, SIZE}, .hook = HOOK_SIGACTION,
         WRITES(OUT(2, struct kernel_signal_action))),
    CALL(rt_sigprocmask, {MASK_CHANGE, POINTER, POINTER, SIZE}, WRITES(OUT(2, kernel_signal_set))),
    CALL(rt_sigpending, {POINTER, SIZE}, STOPS, WRITES(ARRAY(0, 1, char, OUTPUT_ON_SUCCESS))),
    /* It goes by the stack pointer, and the runtime has a stack of its own. */
    CALL(sigaltstack, {POINTER, POINTER}, STOPS, WRITES(OUT(1, stack_t))),
    CALL(rt_sigreturn, {NO_ARGUMENTS}, .hook = HOOK_SIGRETURN),
    CALL(restart_syscall, {NO_ARGUMENTS}, BLOCKS, .hook = HOOK_RESTART),

    CALL(pause, {NO_ARGUMENTS}, BLOCKS),
    CALL(rt_sigsuspend, {POINTER, SIZE}, BLOCKS),
    CALL(rt_sigtimedwait, {POINTER, POINTER, POINTER, SIZE}, BLOCKS_AND_STOPS,
         .hook = HOOK_TIMED_WAIT, WRITES(OUT(1, siginfo_t))),
    CALL(signalfd, {FD, POINTER, SIZE}, STOPS),
    CALL(signalfd4, {FD, POINTER, SIZE, FD_FLAGS}, STOPS),

    CALL(kill, {INT, SIGNAL}, .hook = HOOK_KILL),
    CALL(tkill, {INT, SIGNAL}, .hook = HOOK_KILL),
    CALL(tgkill, {INT, INT, SIGNAL}, .hook = HOOK_KILL),
    CALL(rt_sigqueueinfo, {INT, SIGNAL, POINTER}, .hook = HOOK_KILL),
    CALL(rt_tgsigqueueinfo, {INT, INT, SIGNAL, POINTER}, .hook = HOOK_KILL),
    CALL(pidfd_send_signal, {FD, SIGNAL, POINTER, HEX}, STOPS),
};

const struct syscall_rows syscall_signal_rows = ROWS(rows);
