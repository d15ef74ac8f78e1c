/* shield.h: keeps the program's signals and the supervisor's out of each other's way.
 *
 * The kernel resets the handler of a blocked signal when a trap raises it, and a blocked counter
 * signal stops nothing. So under a shield the supervisor's signals are unblocked. If the program
 * had blocked one of them and it arrives from elsewhere, it is swallowed, and sent again when the
 * shield is lowered. Shields nest. The program must make no system call under one. */
#pragma once

#include "tracee/task.h"

static inline uint64_t signal_bit(int signal) {
    return 1ULL << (signal - 1);
}

#define FAULT_SIGNALS                                                                              \
    (signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) |          \
     signal_bit(SIGTRAP))

#define STOP_SIGNALS                                                                               \
    (signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU))

/* Those of steps and breakpoints, and of trapped instructions. */
#define TRAP_SIGNALS (signal_bit(SIGTRAP) | signal_bit(SIGSEGV))

/* The TRAP_SIGNALS that the supervisor ignores, and so passes on as ignored to a child. */
uint64_t shield_ignored_traps(void);

/* Those whose default action is none. */
#define HARMLESS_SIGNALS                                                                           \
    (signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH))

/* The usual sets of signals for a shield to defer. */
#define SHIELD_TRAPS_ONLY 0
#define SHIELD_ALL_SIGNALS (~signal_bit(SIGKILL))

struct shield {
    struct task *task; /* NULL if there is nothing to undo. */
    uint64_t mask, shielded;
};

int shield_raise(struct shield *shield, struct task *task, uint64_t deferred);
void shield_lower(struct shield *shield);

/* Declares a shield that is lowered at the end of the scope. */
#define AUTO_SHIELD(name) __attribute__((cleanup(shield_lower))) struct shield name = {0}

/* Whether the signal that `task` is stopped for has been kept for later. */
bool shield_swallows(struct task *task);

/* If the signal is one that a shield has sent again, puts back who first sent it, and how. */
void shield_restore_sender(struct task *task, siginfo_t *info);
