#include "outline/culprit.h"

#include <sys/wait.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "unwind/crash.h"

enum { MOST_LISTED = 5, SHELL_SIGNAL_BASE = 128 };

/* From the least telling to the most. Tests often expect an abort, and seldom a fault. */
enum harm { UNHARMED, BROKEN_PIPE, FAILED, KILLED, ABORTED, FAULTED };

/* Why a child may be the reason that its parent failed, from the weakest to the strongest. */
enum claim {
    NO_CLAIM,
    CLAIM_FAILED,
    CLAIM_KILLED,
    CLAIM_SAME_STATUS,
    CLAIM_ABORTED,
    CLAIM_FAILED_LAST,
    CLAIM_FAULTED,
    CLAIM_DECIDED_LAST,
    CLAIM_DELAYED_IDLY, /* These two are for a parent that was killed while it waited. */
    CLAIM_DELAYED,
};

static int fatal_signal(const struct outline_process *process) {
    return process->status >= 0 && WIFSIGNALED(process->status) ? WTERMSIG(process->status) : 0;
}

static enum harm harm_of(const struct outline_process *process) {
    int signal = fatal_signal(process);
    if (process->status <= 0)
        return UNHARMED;
    if (signal == SIGPIPE)
        return BROKEN_PIPE;
    if (signal && !crash_dumps_core(signal))
        return KILLED;
    if (process->report_event)
        return FAULTED;
    return !signal ? FAILED : signal == SIGABRT ? ABORTED : FAULTED;
}

bool culprit_was_struck(const struct outline_process *process) {
    return harm_of(process) != UNHARMED && harm_of(process) != FAILED;
}

uint64_t culprit_event(const struct outline_process *process) {
    return fatal_signal(process) ? process->fatal_event
           : process->status > 0 ? process->report_event
                                 : 0;
}

static uint64_t moment_of(const struct outline_process *process) {
    return culprit_event(process) ? culprit_event(process) : process->last_event;
}

static bool was_awaited(const struct outline_process *child) {
    return child->parent && child->last_event < child->parent->wait_event;
}

static bool passes_status_on(const struct outline_process *child) {
    int64_t ours = child->parent->status;
    int signal = fatal_signal(child);
    return signal ? fatal_signal(child->parent) == signal ||
                        ours == W_EXITCODE(SHELL_SIGNAL_BASE + signal, 0)
                  : ours == child->status;
}

static bool runs_parents_program(const struct outline_process *child) {
    return child->image->executable == child->parent->image->executable;
}

/* `cause` is the process to blame for the child's own ending. */
static enum claim claim_of(const struct outline_process *child, const struct outline_process *cause,
                           bool ended_last) {
    const struct outline_process *parent = child->parent;
    enum harm harm = harm_of(cause);
    if (harm_of(parent) == KILLED && parent->ended_waiting && !was_awaited(child) &&
        (harm_of(child) == KILLED || child->last_event > parent->last_event))
        return cause->ended_waiting ? CLAIM_DELAYED_IDLY : CLAIM_DELAYED;
    if (harm_of(child) == UNHARMED || !was_awaited(child))
        return NO_CLAIM;
    /* The parent chose this end, and went on. */
    if (harm_of(child) == KILLED && fatal_signal(child) == child->signal_from_parent && !ended_last)
        return NO_CLAIM;
    /* A wrapper may raise its child's signal again, or print its child's report. */
    if (fatal_signal(parent))
        return ended_last && passes_status_on(child) && !runs_parents_program(child)
                   ? CLAIM_DECIDED_LAST
                   : NO_CLAIM;
    if (parent->report_event && (!cause->report_event || runs_parents_program(child)))
        return NO_CLAIM;
    if (ended_last && (passes_status_on(child) || harm >= ABORTED))
        return CLAIM_DECIDED_LAST;
    if (harm == FAULTED)
        return CLAIM_FAULTED;
    if (ended_last && harm_of(child) == FAILED)
        return CLAIM_FAILED_LAST;
    if (harm == ABORTED)
        return CLAIM_ABORTED;
    if (passes_status_on(child))
        return CLAIM_SAME_STATUS;
    return harm == KILLED ? CLAIM_KILLED : harm == FAILED ? CLAIM_FAILED : NO_CLAIM;
}

/* What is known of a process's children. */
struct lineage {
    uint64_t last_end;                           /* Of those that it waited for. */
    const struct outline_process *child, *cause; /* The one with the best claim, and its cause. */
    enum claim claim;
};

/* Of equal claims the later is taken, since the parent went on after the earlier. But if the two
 * ran side by side, the one that crashed first may have caused the other. */
static bool outranks(const struct outline_process *child, const struct outline_process *cause,
                     enum claim claim, const struct lineage *lineage) {
    if (claim == NO_CLAIM || lineage->claim == NO_CLAIM)
        return claim > lineage->claim;
    bool came_first = child->last_event > lineage->child->first_event &&
                      moment_of(cause) < moment_of(lineage->cause);
    if (claim == lineage->claim)
        return came_first && harm_of(cause) >= ABORTED;
    return claim > lineage->claim ||
           (came_first && claim == CLAIM_FAULTED && harm_of(lineage->cause) == FAILED);
}

static const struct outline_process *follow_statuses(const struct outline *outline) {
    struct outline_process *const *processes = outline->processes.items;
    size_t count = outline->processes.count;
    AUTO_FREE struct lineage *lineages = alloc_zeroed(count * sizeof *lineages);
    for (size_t i = 1; i < count; i++) {
        const struct outline_process *child = processes[i];
        if (was_awaited(child) && child->last_event > lineages[child->parent->index].last_end)
            lineages[child->parent->index].last_end = child->last_event;
    }
    /* From the youngest, so that children come before their parents. */
    for (size_t i = count; i-- > 1;) {
        const struct outline_process *child = processes[i];
        if (!child->parent || child->parent->status == 0 || child->image->is_unrecorded)
            continue;
        const struct outline_process *cause = lineages[i].cause ? lineages[i].cause : child;
        struct lineage *lineage = &lineages[child->parent->index];
        enum claim claim = claim_of(child, cause, child->last_event == lineage->last_end);
        if (outranks(child, cause, claim, lineage))
            *lineage = (struct lineage){lineage->last_end, child, cause, claim};
    }
    return lineages[0].cause ? lineages[0].cause : processes[0];
}

/* A parent that saw the crash, and still succeeded, expected it. */
static bool was_excused(const struct outline_process *process) {
    return was_awaited(process) && process->parent->status == 0;
}

/* The start of a pipeline can be over before the rest is made, but is not waited for by then. */
static bool ran_beside(const struct outline_process *process, const struct outline_process *other) {
    uint64_t start = other->parent == process->parent ? other->prior_wait : other->first_event;
    return process->last_event > start && moment_of(process) < other->last_event;
}

/* Of equals the earliest is taken, since it may have caused the others. */
static bool is_worse(const struct outline_process *one, const struct outline_process *other) {
    return harm_of(one) != harm_of(other) ? harm_of(one) > harm_of(other)
                                          : moment_of(one) < moment_of(other);
}

const struct outline_process *culprit_find(const struct outline *outline) {
    if (outline->processes.count == 0)
        return NULL;
    const struct outline_process *failed =
        outline->processes.items[0]->status > 0 ? follow_statuses(outline) : NULL;
    if (failed && harm_of(failed) != FAILED)
        return failed;
    /* A process that merely gave up may have lost its server, or the start of its pipeline. */
    const struct outline_process *worst = NULL;
    vec_each (entry, &outline->processes) {
        const struct outline_process *process = *entry;
        bool counts = !failed ? culprit_was_struck(process)
                              : harm_of(process) >= ABORTED && !was_excused(process) &&
                                    ran_beside(process, failed);
        if (counts && !process->image->is_unrecorded && (!worst || is_worse(process, worst)))
            worst = process;
    }
    return worst ? worst : failed;
}

static void log_process(const char *lead, const struct outline_process *process) {
    AUTO_FREE char *name =
        text_escape(outline_name_at(process->threads.items[0], UINT64_MAX)->text);
    AUTO_FREE char *ending = process->status < 0 ? alloc_printf("was still running")
                                                 : text_wait_status((int)process->status);
    bool is_report = culprit_event(process) && !fatal_signal(process);
    log_message("%sprocess %u %s%s at event %lu (%s)", lead, process->id, ending,
                is_report ? " after a sanitizer's report" : "", moment_of(process), name);
}

void culprit_log(const struct outline_process *culprit) {
    log_process("", culprit);
}

void culprit_log_others(const struct outline *outline, const struct outline_process *culprit) {
    size_t count = 0;
    for (enum harm harm = FAULTED; harm >= KILLED; harm--)
        vec_each (process, &outline->processes) {
            if (*process == culprit || (*process)->image->is_unrecorded ||
                harm_of(*process) != harm)
                continue;
            if (count++ == 0)
                log_message("others that '--crash -p PID' can go to:");
            if (count <= MOST_LISTED)
                log_process("  ", *process);
        }
    if (count > MOST_LISTED)
        log_message("  and %zu more; 'reprise ps' lists them", count - MOST_LISTED);
}
