// Keeps SIGTRAP and SIGSEGV ignored, also in a new image, while the supervisor's traps use both.
// flags: -static
// counters: soft none pmu step>soft
#include "provoke_traps.h"

static void check_ignored(int number) {
    struct sigaction action;
    provoke_traps();
    CHECK(sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN);
    provoke_traps();
    CHECK(raise(number) == 0);
}

int main(int argc, char **argv) {
    if (argc == 1)
        CHECK(signal(SIGTRAP, SIG_IGN) != SIG_ERR && signal(SIGSEGV, SIG_IGN) != SIG_ERR);
    check_ignored(SIGTRAP);
    check_ignored(SIGSEGV);
    fflush(stdout);
    if (argc == 1)
        CHECK(execl(argv[0], argv[0], "again", NULL) == 0);
    CHECK(signal(SIGTRAP, SIG_DFL) == SIG_IGN && signal(SIGTRAP, SIG_DFL) == SIG_DFL);
}
