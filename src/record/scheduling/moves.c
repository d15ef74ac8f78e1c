#include "record/scheduling/moves.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/tally.h"
#include "record/state/identity.h"
#include "record/state/queue.h"
#include "tracee/transfer.h"

enum {
    LONGEST_DEPARTURE_NS = 20000000,
    DEPARTURE_NS_PER_THREAD = 500000,
    STAY_PER_COST = 10,
};

/* Others can tell if such a sleeper loses its place in the kernel's queue. */
static bool stands_in_line(const struct thread *thread) {
    static const uint16_t calls[] = {SYS_semop,        SYS_semtimedop,      SYS_msgrcv, SYS_msgsnd,
                                     SYS_mq_timedsend, SYS_mq_timedreceive, SYS_flock,  SYS_fcntl};
    for (size_t i = 0; thread->state == THREAD_IN_CALL && i < ARRAY_LENGTH(calls); i++)
        if (thread->call.made.number == calls[i])
            return true;
    return false;
}

/* A filter might forbid the calls that it waits in on the way. A vfork's parent cannot be woken. */
static bool can_go(const struct thread *thread) {
    return thread->state <= THREAD_IN_CALL && thread->lane == process_lane(thread->process) &&
           !task_is_ending(thread->task) && !thread->task->group_stopped &&
           thread->task->beacon != BEACON_OWED && thread_is_like_its_space(thread) &&
           !thread->tracing.tracer && !thread->tracing.tracees.count &&
           !call_is(thread, HOOK_CLONE) && !call_is(thread, HOOK_EXEC) &&
           thread->call.phase != CALL_FETCHING && !stands_in_line(thread);
}

struct lane *moves_find_home(const struct process *process) {
    struct lane *lane = process_lane(process), *home = lane;
    const struct task *task = process->threads.items[0]->task;
    vec_each (thread, &process->threads)
        if (!can_go(*thread))
            return NULL;
    /* Untraced, the first of a pid namespace would act on a SIGSTOP that it is to ignore. */
    if (identity_of_process(process->threads.items[0]) == 1)
        return NULL;
    if (task->tracer->has_foreign_filters || task->space->aio ||
        task->space->secrecy != SECRECY_NONE)
        return NULL;
    space_each (own, task->space) {
        if (own->object ? own->object->is_outside : own->shared)
            return NULL;
        if (!own->object || !own->object->is_mutable)
            continue;
        object_each_view (view, own->object) {
            if (view->space != task->space && view->space->lane == lane->number)
                return NULL;
            if (view->space != task->space)
                home = lane->recorder->lanes.items[view->space->lane];
        }
    }
    return transfer_is_possible(task) ? home : NULL;
}

void moves_begin(struct process *process, struct lane *to) {
    struct lane *lane = process_lane(process);
    lane->departure.process = process;
    lane->departure.to = to;
    lane->departure.began_ns = clock_now_ns();
    vec_each (thread, &process->threads) {
        if ((*thread)->task->is_away) /* It fails only for a task that has been killed. */
            task_recall((*thread)->task);
        else if ((*thread)->state == THREAD_IN_CALL)
            call_wake(*thread);
    }
}

static int move_thread(struct thread *thread, struct lane *to) {
    struct lane *from = thread->lane;
    engine_release_task(from->engine, thread->task);
    int status = transfer_task(thread->task, &to->tracer, identity_depth(thread) == 0);
    queue_remove(thread);
    thread->lane = thread->task->tracer == &to->tracer ? to : from;
    tracer_bind(thread->task, thread->lane->cpu);
    return status;
}

/* A process that is killed on the way ends in both lanes. */
static int move(struct process *process, struct lane *to) {
    struct task *task = process->threads.items[0]->task;
    int status = engine_adopt_space(to->engine, task);
    task->space->lane = to->number;
    vec_each (thread, &process->threads)
        status = status ?: move_thread(*thread, to);
    if (status == -ESRCH)
        process_doom(process);
    tallies[TALLY_MOVES]++;
    return status == -ESRCH ? 0 : status;
}

bool moves_are_late(const struct lane *lane) {
    const struct process *process = lane->departure.process;
    return process && clock_now_ns() - lane->departure.began_ns >=
                          LONGEST_DEPARTURE_NS + process->threads.count * DEPARTURE_NS_PER_THREAD;
}

int moves_follow(struct lane *lane) {
    struct process *process = lane->departure.process;
    if (!process)
        return 0;
    size_t missing = process->threads.count;
    while (missing > 0 && thread_awaits_move(process->threads.items[missing - 1]))
        missing--;
    uint64_t began_ns = lane->departure.began_ns;
    if (missing && !moves_are_late(lane))
        return 0;
    struct lane *to = lane->departure.to, *home = missing ? NULL : moves_find_home(process);
    lane->departure.process = NULL;
    int status = home && (home == lane || home == to) ? move(process, to) : 0;
    vec_each (thread, &process->threads)
        queue_add(*thread, RANK_BUSY);
    uint64_t now_ns = clock_now_ns();
    process->stays_until_ns =
        MAX(process->stays_until_ns, now_ns + (now_ns - began_ns) * STAY_PER_COST);
    return status;
}
