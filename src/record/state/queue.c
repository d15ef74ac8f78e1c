#include "record/state/queue.h"

#include <sys/syscall.h>

#include "base/clock.h"
#include "engine/shortcut.h"

enum { LONGEST_RUN_OF_WOKEN_NS = 10000000 };
enum { BENCH_LOOKS = 8 }; /* The rest of a crowd come into view as the turn goes round. */

static bool has_yielded(const struct thread *thread) {
    return thread->call.phase == CALL_AWAY && thread->call.made.number == SYS_sched_yield;
}

void queue_remove(struct thread *thread) {
    if (thread->queue)
        TAILQ_REMOVE(thread->queue, thread, in_queue);
    thread->queue = NULL;
}

void queue_add(struct thread *thread, enum queue_rank rank) {
    struct thread_queue *queue = &thread->lane->queues[has_yielded(thread) ? RANK_BUSY : rank];
    if (thread_is_ending(thread))
        queue = &thread->lane->queues[RANK_ENDING];
    if (thread->queue && thread->queue <= queue)
        return;
    queue_remove(thread);
    if (TAILQ_EMPTY(queue))
        TAILQ_INIT(queue);
    TAILQ_INSERT_TAIL(queue, thread, in_queue);
    thread->queue = queue;
    tracer_nudge(&thread->lane->tracer);
}

/* A thread can lose its work without notice. The current one is added when its turn ends. */
static struct thread *first_of(struct lane *lane, enum queue_rank rank) {
    struct thread *thread;
    while ((thread = TAILQ_FIRST(&lane->queues[rank]))) {
        bool has_turn = thread == lane->current && shortcut_turns(lane->engine) <= 1;
        bool has_work = !has_turn && thread_has_work(thread);
        if (has_work && (rank != RANK_ENDING || thread_is_ending(thread)))
            break;
        queue_remove(thread);
        if (has_work)
            queue_add(thread, RANK_WOKEN);
    }
    return thread;
}

/* One that is in a call other than a yield has woken, and any other has given way. */
static enum queue_rank rank_on_bench(const struct task *task) {
    const struct thread *thread = task->owner;
    return thread->state == THREAD_IN_CALL && !has_yielded(thread) ? RANK_WOKEN : RANK_BUSY;
}

bool queue_has(struct lane *lane, enum queue_rank rank) {
    for (enum queue_rank each = 0; each <= rank; each++)
        if (first_of(lane, each))
            return true;
    const struct task *task = NULL;
    for (int i = 0; i < BENCH_LOOKS && (task = shortcut_next_on_bench(lane->engine, task)); i++)
        if (rank_on_bench(task) <= rank)
            return true;
    return false;
}

bool queue_has_stopped_rival(struct lane *lane) {
    struct thread *thread;
    for (enum queue_rank rank = 0; rank < QUEUE_RANKS; rank++)
        for (thread = first_of(lane, rank); thread; thread = TAILQ_NEXT(thread, in_queue))
            if (thread != lane->current && thread->task->stop != TASK_RUNNING)
                return true;
    return false;
}

struct thread *queue_first_ending(struct lane *lane) {
    return first_of(lane, RANK_ENDING);
}

struct thread *queue_take(struct lane *lane) {
    const struct task *task = NULL;
    for (int i = 0; i < BENCH_LOOKS && (task = shortcut_next_on_bench(lane->engine, task)); i++)
        queue_add(task->owner, rank_on_bench(task));
    struct thread *woken = first_of(lane, RANK_WOKEN), *busy = first_of(lane, RANK_BUSY);
    uint64_t now_ns = woken && busy ? clock_now_ns() : 0;
    if (!lane->busy_passed_ns)
        lane->busy_passed_ns = now_ns;
    bool is_overdue = now_ns - lane->busy_passed_ns >= LONGEST_RUN_OF_WOKEN_NS;
    struct thread *thread = woken && !(busy && is_overdue) ? woken : busy;
    if (!busy || thread == busy)
        lane->busy_passed_ns = 0;
    if (thread)
        queue_remove(thread);
    return thread;
}
