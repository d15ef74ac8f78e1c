#include "measure/tally.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/kernel_file.h"
#include "base/log.h"

enum { MISSES_WORTH_A_MESSAGE = 10 };

static void announce(const struct tally *tally, enum tally_change change,
                     const struct tally_thread *thread) {
    if (tally->observe)
        tally->observe(tally, change, thread);
}

static void refresh_name(struct tally_thread *thread) {
    char name[sizeof thread->name];
    if (kernel_file_read(name, sizeof name, "/proc/%d/comm", thread->tid) >= 0)
        memcpy(thread->name, name, sizeof name);
}

struct tally_thread *tally_find(const struct tally *tally, pid_t tid) {
    return map_get_pointer(&tally->live, tid);
}

struct tally_thread *tally_add_to_process(struct tally *tally, pid_t pid, pid_t tid, pid_t parent) {
    struct tally_thread *thread =
        alloc_zeroed(sizeof *thread + tally->events->group_size * sizeof(uint64_t));
    *thread = (struct tally_thread){.pid = pid, .tid = tid, .parent = parent};
    refresh_name(thread);
    vec_push(&tally->threads, thread);
    map_put_pointer(&tally->live, tid, thread);
    if (parent)
        announce(tally, TALLY_FORK, thread);
    return thread;
}

struct tally_thread *tally_add(struct tally *tally, pid_t tid, pid_t parent) {
    return tally_add_to_process(tally, (pid_t)kernel_status_number(tid, "Tgid"), tid, parent);
}

int tally_attach(struct tally *tally, struct tally_thread *thread) {
    const struct event_list *events = tally->events;
    if (events->group_size) {
        int status =
            counter_open_group(events->group, events->group_size, thread->tid, &thread->group);
        if (status < 0)
            return status == -ESRCH ? 0 : status;
    }
    thread->coverage = COVERAGE_WHOLE;
    announce(tally, TALLY_ATTACH, thread);
    return 0;
}

void tally_miss(struct tally *tally, struct tally_thread *thread) {
    thread->coverage = COVERAGE_MISSED;
    if (tally->misses++ < MISSES_WORTH_A_MESSAGE)
        log_message("pid %d goes on uncounted: %s", thread->pid, error_message());
    announce(tally, TALLY_MISS, thread);
}

int tally_read(struct tally_thread *thread) {
    return thread->group ? counter_read(thread->group, thread->counts) : 0;
}

static void detach(struct tally *tally, struct tally_thread *thread) {
    counter_close(thread->group);
    thread->group = NULL;
    if (thread->coverage == COVERAGE_WHOLE)
        announce(tally, TALLY_DETACH, thread);
}

static void forget(struct tally *tally, struct tally_thread *thread) {
    map_remove(&tally->live, thread->tid);
    detach(tally, thread);
}

int tally_exec(struct tally *tally, struct tally_thread *thread, pid_t tid) {
    struct tally_thread *leader = tally_find(tally, tid);
    if (leader && leader != thread) {
        TRY(tally_read(leader));
        forget(tally, leader);
    }
    map_remove(&tally->live, thread->tid);
    thread->tid = tid;
    map_put_pointer(&tally->live, tid, thread);
    refresh_name(thread);
    TRY(tally_read(thread));
    int status = thread->group ? counter_follow_exec(thread->group, tid) : 0;
    if (status == 0 || status == -EIO)
        return status;
    if (status == -ESRCH) {
        counter_close(thread->group);
        thread->group = NULL;
    } else {
        detach(tally, thread);
        tally_miss(tally, thread);
    }
    return 0;
}

int tally_end(struct tally *tally, struct tally_thread *thread) {
    refresh_name(thread);
    int status = tally_read(thread);
    forget(tally, thread);
    return status;
}

static bool is_live(const struct tally *tally, const struct tally_thread *thread) {
    return tally_find(tally, thread->tid) == thread;
}

int tally_read_all(struct tally *tally) {
    vec_each (thread, &tally->threads)
        TRY(tally_read(*thread));
    return 0;
}

int tally_end_all(struct tally *tally) {
    vec_each (thread, &tally->threads)
        if (is_live(tally, *thread))
            TRY(tally_end(tally, *thread));
    return 0;
}

void tally_abandon(struct tally *tally) {
    vec_each (thread, &tally->threads)
        if (is_live(tally, *thread))
            forget(tally, *thread);
}

void tally_clear(struct tally *tally) {
    tally_abandon(tally);
    vec_each (thread, &tally->threads)
        free(*thread);
    vec_free(&tally->threads);
    map_free(&tally->live);
    tally->misses = 0;
}

uint64_t tally_value(const struct tally *tally, const struct tally_thread *thread,
                     const struct column *column) {
    return column_value(column, thread->counts, tally->events->group_size, thread->ticks);
}

uint64_t tally_total(const struct tally *tally, const struct column *column) {
    uint64_t total = 0;
    vec_each (thread, &tally->threads)
        total += tally_value(tally, *thread, column);
    return total;
}
