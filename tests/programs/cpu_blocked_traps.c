// Keeps SIGTRAP and SIGSEGV blocked, with handlers, while the supervisor's own traps use both.
// flags: -static
// counters: soft none pmu step>soft
#include "provoke_traps.h"

static volatile sig_atomic_t handled;

static void on_signal(int number) {
    handled = number;
}

static void keeps_blocked(int number) {
    sigset_t only, now;
    sigemptyset(&only);
    sigaddset(&only, number);
    CHECK(signal(number, on_signal) != SIG_ERR && sigprocmask(SIG_BLOCK, &only, NULL) == 0);
    provoke_traps();
    CHECK(raise(number) == 0);
    provoke_traps();
    CHECK(sigprocmask(SIG_BLOCK, NULL, &now) == 0 && sigismember(&now, number));
    CHECK(sigpending(&now) == 0 && sigismember(&now, number) && handled != number);
    CHECK(sigprocmask(SIG_UNBLOCK, &only, NULL) == 0 && handled == number);
}

int main(void) {
    keeps_blocked(SIGTRAP);
    keeps_blocked(SIGSEGV);
}
