#include "replay/spread/scouts.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "replay/session_state.h"
#include "snapshot/spare_memory.h"

/* They give up when less than this part is left of the memory that was spare at first. */
enum { SHORT_PART = 2 };

struct scouted {
    uint64_t first_event, last_event;
    atomic_bool is_clear;
};

/* It is in memory that all share. Only the atomics change after the first fork. */
struct scouts {
    _Atomic uint64_t passed_event; /* The session needs nothing up to there. */
    atomic_long untaken;
    uint64_t least_spare_bytes;
    size_t bytes, pid_count, count;
    pid_t pids[CPU_SETSIZE];
    struct scouted stretches[];
};

struct scout {
    const struct scouts *scouts;
    const struct scouted *stretch;
};

static bool should_stop(void *context, uint64_t event) {
    const struct scout *scout = context;
    uint64_t last = scout->stretch->last_event;
    return event - 1 > last || scout->scouts->passed_event >= last ||
           spare_memory() < scout->scouts->least_spare_bytes;
}

static bool finds_clear(struct session *session, const struct scouted *stretch,
                        const struct traps *traps) {
    struct session_stop stop;
    if (session_go_to_event(session, stretch->first_event, false, &stop) < 0 ||
        stop.reason != SESSION_ARRIVED)
        return false;
    traps_free(session_traps(session));
    vec_each (watchpoint, &traps->watchpoints)
        if (traps_add_watchpoint(session_traps(session), *watchpoint) < 0)
            return false;
    return session_run(session, SESSION_FORWARDS, 0, &stop) == 0 &&
           (stop.reason == SESSION_END || stop.reason == SESSION_EXEC ||
            session_event(session) - 1 > stretch->last_event);
}

/* What goes wrong here, the session will meet and report itself. */
static _Noreturn void live(struct scouts *scouts, const struct session *sender, unsigned cpu) {
    struct scout scout = {.scouts = scouts};
    struct session_options options = {sender->history.replay, .context = &scout, should_stop};
    struct session *session;
    options.replay.quiet = true;
    options.replay.setup.cpu = cpu;
    stderr = fopen("/dev/null", "we");
    if (!stderr ||
        tracefmt_reader_open(options.replay.path, &options.replay.reader,
                             &(struct tracefmt_error){0}) < 0 ||
        session_open(&options, &session) < 0)
        _exit(EXIT_REPRISE_FAILED);
    session_choose_process(session, session_process(sender));
    for (long index; (index = --scouts->untaken) >= 0;) {
        struct scouted *stretch = &scouts->stretches[index];
        scout.stretch = stretch;
        if (scouts->passed_event >= stretch->first_event ||
            should_stop(&scout, stretch->first_event))
            break;
        stretch->is_clear = finds_clear(session, stretch, &sender->traps);
    }
    session_close(session);
    _exit(0);
}

static struct scouts *list_stretches(const struct session *session) {
    const struct cursor *cursor = &session->history.cursor;
    uint64_t now = session_event(session);
    const struct outline_process *process =
        outline_process_at(session->history.replay.outline, session_process(session), now - 1);
    size_t later = vec_count_leading(space, &process->spaces, (*space)->first_event < now);
    uint64_t end = later < process->spaces.count ? process->spaces.items[later]->first_event
                                                 : process->last_event;
    size_t first = vec_count_leading(epoch, &cursor->epochs, epoch->last_event < now);
    size_t past = vec_count_leading(epoch, &cursor->epochs, epoch->last_event < end);
    if (past <= first)
        return NULL;
    size_t count = past - first, bytes = sizeof(struct scouts) + count * sizeof(struct scouted);
    struct scouts *scouts =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (scouts == MAP_FAILED)
        return NULL;
    scouts->bytes = bytes;
    scouts->count = count;
    scouts->untaken = (long)count;
    scouts->least_spare_bytes = spare_memory() / SHORT_PART;
    for (size_t i = 0; i < count; i++) {
        const struct epoch *epoch = &cursor->epochs.items[first + i];
        scouts->stretches[i].first_event = epoch->last_event + 1;
        scouts->stretches[i].last_event = i + 1 < count ? epoch[1].last_event : UINT64_MAX;
    }
    return scouts;
}

static void await_all(struct scouts *scouts) {
    while (scouts->pid_count > 0) {
        pid_t pid = scouts->pids[--scouts->pid_count];
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    }
}

void scouts_send(struct session *session) {
    const struct cpu_list *cpus = &session->cpus;
    struct scouts *scouts = cpus->count > 1 ? list_stretches(session) : NULL;
    for (size_t i = 1; scouts && i < MIN(cpus->count, scouts->count + 1); i++) {
        pid_t sender = getpid(), pid = fork();
        if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != sender))
            _exit(EXIT_REPRISE_FAILED);
        if (pid == 0)
            live(scouts, session, cpus->numbers[i]);
        if (pid > 0)
            scouts->pids[scouts->pid_count++] = pid;
    }
    if (scouts && failpoint("cut_finely")) /* A test wants every leap that there can be. */
        await_all(scouts);
    session->scouts = scouts;
}

static size_t stretch_at(const struct scouts *scouts, uint64_t event) {
    const struct {
        const struct scouted *items;
        size_t count;
    } all = {scouts->stretches, scouts->count};
    return vec_count_leading(stretch, &all, stretch->last_event < event);
}

bool scouts_are_ahead(struct session *session) {
    struct scouts *scouts = session->scouts;
    if (!scouts)
        return false;
    uint64_t now = session_event(session);
    const struct scouted *here = &scouts->stretches[stretch_at(scouts, now)];
    scouts->passed_event = now - 1;
    return now >= here->first_event && here->is_clear;
}

int scouts_leap(struct session *session) {
    const struct scouts *scouts = session->scouts;
    if (!scouts_are_ahead(session))
        return 0;
    size_t index = stretch_at(scouts, session_event(session));
    while (index < scouts->count && scouts->stretches[index].is_clear)
        index++;
    DEBUG_LOG("leaping to stretch %zu of %zu", index, scouts->count);
    if (index == scouts->count)
        return 1;
    struct session_stop stop;
    return session_go_to_event(session, scouts->stretches[index].first_event, false, &stop);
}

void scouts_recall(struct session *session) {
    struct scouts *scouts = session->scouts;
    if (!scouts)
        return;
    scouts->passed_event = UINT64_MAX;
    await_all(scouts);
    munmap(scouts, scouts->bytes);
    session->scouts = NULL;
}
