#include "measure/stat/ledger.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/kernel_file.h"
#include "base/log.h"

enum { MISSES_WORTH_A_MESSAGE = 10 };

static void announce(const struct ledger *ledger, enum ledger_change change,
                     const struct ledger_thread *thread) {
    if (ledger->observe)
        ledger->observe(ledger, change, thread);
}

static void refresh_name(struct ledger_thread *thread) {
    char name[sizeof thread->name];
    if (kernel_file_read(name, sizeof name, "/proc/%d/comm", thread->tid) >= 0)
        memcpy(thread->name, name, sizeof name);
}

struct ledger_thread *ledger_find(const struct ledger *ledger, pid_t tid) {
    return map_get_pointer(&ledger->live, tid);
}

struct ledger_thread *ledger_add_to_process(struct ledger *ledger, pid_t pid, pid_t tid,
                                            pid_t parent) {
    struct ledger_thread *thread =
        alloc_zeroed(sizeof *thread + ledger->events->group_size * sizeof(uint64_t));
    *thread = (struct ledger_thread){.pid = pid, .tid = tid, .parent = parent};
    refresh_name(thread);
    vec_push(&ledger->threads, thread);
    map_put_pointer(&ledger->live, tid, thread);
    if (parent)
        announce(ledger, LEDGER_FORK, thread);
    return thread;
}

struct ledger_thread *ledger_add(struct ledger *ledger, pid_t tid, pid_t parent) {
    return ledger_add_to_process(ledger, (pid_t)kernel_status_number(tid, "Tgid"), tid, parent);
}

int ledger_attach(struct ledger *ledger, struct ledger_thread *thread) {
    const struct event_list *events = ledger->events;
    if (events->group_size) {
        int status =
            counter_open_group(events->group, events->group_size, thread->tid, &thread->group);
        if (status < 0)
            return status == -ESRCH ? 0 : status;
    }
    thread->coverage = COVERAGE_WHOLE;
    announce(ledger, LEDGER_ATTACH, thread);
    return 0;
}

void ledger_miss(struct ledger *ledger, struct ledger_thread *thread) {
    thread->coverage = COVERAGE_MISSED;
    if (ledger->misses++ < MISSES_WORTH_A_MESSAGE)
        log_message("pid %d goes on uncounted: %s", thread->pid, error_message());
    announce(ledger, LEDGER_MISS, thread);
}

int ledger_read(struct ledger_thread *thread) {
    return thread->group ? counter_read(thread->group, thread->counts) : 0;
}

static void detach(struct ledger *ledger, struct ledger_thread *thread) {
    counter_close(thread->group);
    thread->group = NULL;
    if (thread->coverage == COVERAGE_WHOLE)
        announce(ledger, LEDGER_DETACH, thread);
}

static void forget(struct ledger *ledger, struct ledger_thread *thread) {
    map_remove(&ledger->live, thread->tid);
    detach(ledger, thread);
}

int ledger_exec(struct ledger *ledger, struct ledger_thread *thread, pid_t tid) {
    struct ledger_thread *leader = ledger_find(ledger, tid);
    if (leader && leader != thread) {
        TRY(ledger_read(leader));
        forget(ledger, leader);
    }
    map_remove(&ledger->live, thread->tid);
    thread->tid = tid;
    map_put_pointer(&ledger->live, tid, thread);
    refresh_name(thread);
    TRY(ledger_read(thread));
    int status = thread->group ? counter_follow_exec(thread->group, tid) : 0;
    if (status == 0 || status == -EIO)
        return status;
    if (status == -ESRCH) {
        counter_close(thread->group);
        thread->group = NULL;
    } else {
        detach(ledger, thread);
        ledger_miss(ledger, thread);
    }
    return 0;
}

int ledger_end(struct ledger *ledger, struct ledger_thread *thread) {
    refresh_name(thread);
    int status = ledger_read(thread);
    forget(ledger, thread);
    return status;
}

static bool is_live(const struct ledger *ledger, const struct ledger_thread *thread) {
    return ledger_find(ledger, thread->tid) == thread;
}

int ledger_read_all(struct ledger *ledger) {
    vec_each (thread, &ledger->threads)
        TRY(ledger_read(*thread));
    return 0;
}

int ledger_end_all(struct ledger *ledger) {
    vec_each (thread, &ledger->threads)
        if (is_live(ledger, *thread))
            TRY(ledger_end(ledger, *thread));
    return 0;
}

void ledger_abandon(struct ledger *ledger) {
    vec_each (thread, &ledger->threads)
        if (is_live(ledger, *thread))
            forget(ledger, *thread);
}

void ledger_clear(struct ledger *ledger) {
    ledger_abandon(ledger);
    vec_each (thread, &ledger->threads)
        free(*thread);
    vec_free(&ledger->threads);
    map_free(&ledger->live);
    ledger->misses = 0;
}

uint64_t ledger_value(const struct ledger *ledger, const struct ledger_thread *thread,
                      const struct column *column) {
    return column_value(column, thread->counts, ledger->events->group_size, thread->ticks);
}

uint64_t ledger_total(const struct ledger *ledger, const struct column *column) {
    uint64_t total = 0;
    vec_each (thread, &ledger->threads)
        total += ledger_value(ledger, *thread, column);
    return total;
}
