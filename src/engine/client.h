/* client.h: the supervisor's half of an instrument, which prepares for its code and reads what that
 * leaves. An engine has at most one client. Under `step` only `stepped` and `destroy` are called.
 */
#pragma once

#include "engine/engine.h"
#include "translate/instrument.h"

struct excursion;
struct mapping;

/* Any member may be NULL. */
struct client {
    const struct instrument *instrument;
    int (*start_image)(struct client *, struct task *);
    /* Before and after each excursion, while the task has the program's registers. */
    void (*set_out)(struct client *, struct task *, struct excursion *);
    int (*come_back)(struct client *, struct task *, const struct excursion *);
    /* After each task_run in between. It runs the task on from any stop that is the client's. */
    int (*run_on)(struct client *, struct task *, enum task_run_mode mode, bool interruptible);
    /* After a step, which runs none of the instrument's code. `before` is what it began with. */
    void (*stepped)(struct client *, struct task *, const struct tracefmt_registers *before,
                    const struct stop *);
    void (*destroy)(struct client *);
    void (*stepping)(struct client *, struct task *); /* Before a step. */
    /* Returns the one for that mapping's code, in place of `instrument`. */
    const struct instrument *(*instrument_for)(struct client *, const struct mapping *);
};

/* Call it before the first task is added. */
void engine_set_client(struct engine *engine, struct client *client);
