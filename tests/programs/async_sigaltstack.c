// Takes a timer signal on an alternate stack and a second, nested one while still running there.
// flags: -static
// counters: soft pmu step>soft
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

static char alternate[1 << 17];
static volatile unsigned long outer_spins, inner_spins;
static char *volatile outer_frame, *volatile inner_frame;
static volatile sig_atomic_t depth;

static void on_alarm(int number) {
    if (depth++ > 0) {
        inner_frame = __builtin_frame_address(0);
        return;
    }
    stack_t current;
    CHECK(sigaltstack(NULL, &current) == 0 && current.ss_flags == SS_ONSTACK);
    current.ss_flags = SS_DISABLE;
    CHECK(sigaltstack(&current, NULL) == -1 && errno == EPERM);
    ualarm(2000, 0);
    while (inner_frame == NULL)
        inner_spins++;
    outer_frame = __builtin_frame_address(0);
}

int main(void) {
    stack_t stack = {.ss_sp = alternate, .ss_size = sizeof alternate};
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_ONSTACK | SA_NODEFER};
    CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    for (int round = 0; round < 4; round++) {
        outer_frame = inner_frame = NULL;
        depth = 0;
        ualarm(2000, 0);
        while (outer_frame == NULL)
            outer_spins++;
        CHECK(alternate < inner_frame && inner_frame < outer_frame);
        CHECK(outer_frame < alternate + sizeof alternate);
        CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == 0 && stack.ss_sp == alternate);
        printf("spins %lu and %lu, frames %td bytes apart\n", outer_spins, inner_spins,
               outer_frame - inner_frame);
    }
    return 0;
}
