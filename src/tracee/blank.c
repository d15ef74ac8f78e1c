#include "tracee/blank.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/allowance.h"
#include "base/error.h"
#include "tracee/space.h"

static int leave_session(void *context) {
    (void)context;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    allowance_lift(); /* What runs here is not the program that the limits were meant for. */
    return setsid() < 0 ? -errno : 0;
}

int blank_launch(struct tracer *tracer, const char *name, struct gate_plan extras,
                 struct task **task) {
    AUTO_FREE struct gate_step *steps = alloc_zeroed((1 + extras.step_count) * sizeof *steps);
    steps[0] = (struct gate_step){"leaving the terminal's session", leave_session};
    for (size_t i = 0; i < extras.step_count; i++)
        steps[1 + i] = extras.steps[i];
    const struct gate_plan plan = {
        .path = "/proc/self/exe", /* Any executable would do, since none of it runs. */
        .argv = (char *[]){(char *)name, NULL},
        .steps = steps,
        .step_count = 1 + extras.step_count,
        .context = extras.context,
        .ptrace_options = TRACER_OPTIONS | extras.ptrace_options,
    };
    struct gate gate;
    TRY(gate_open(&gate, &plan));
    TRY(gate_release(&gate));
    *task = tracer_adopt(tracer, gate.pid);
    (*task)->space = space_create();
    return 0;
}
