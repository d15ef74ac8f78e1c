#include "record/scheduling/leaving.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/kernel_file.h"
#include "base/log.h"
#include "base/text.h"
#include "record/signals/relay.h"

/* Many children end just after their parent. */
#define GRACE_NS NS_PER_SECOND

static bool is_leftover(const struct thread *thread) {
    return thread->id == thread->process->id && thread->state != THREAD_DYING &&
           thread->state != THREAD_ENDED;
}

/* "process 7 (sh), process 9 (sleep)", or NULL if there is none. */
static char *list_leftovers(const struct recorder *recorder) {
    enum { MOST_NAMED = 8 };
    char *text = NULL, name[32];
    size_t count = 0;
    vec_each (thread, &recorder->threads) {
        if (!is_leftover(*thread) || ++count > MOST_NAMED)
            continue;
        kernel_file_read(name, sizeof name, "/proc/%d/comm", (*thread)->id);
        AUTO_FREE char *before = text, *shown = text_escape(name);
        text = alloc_printf("%s%sprocess %d (%s)", before ?: "", before ? ", " : "", (*thread)->id,
                            shown);
    }
    if (count <= MOST_NAMED)
        return text;
    AUTO_FREE char *named = text;
    return alloc_printf("%s and %zu more", named, count - MOST_NAMED);
}

static void announce(struct recorder *recorder) {
    static const char *const actions[] = {
        [LEFTOVERS_AWAITED] = "waiting for",
        [LEFTOVERS_LET_GO] = "letting go of",
        [LEFTOVERS_KILLED] = "killing",
    };
    enum leftovers policy = recorder->options->leftovers;
    AUTO_FREE char *list = list_leftovers(recorder);
    if (!list)
        return;
    recorder->leftovers.are_announced = true;
    recorder->outcome->killed_leftovers = policy == LEFTOVERS_KILLED;
    recorder->leftovers.interrupts = relay_count_interrupts();
    log_message("the program has ended; %s what it left behind: %s", actions[policy], list);
    if (policy == LEFTOVERS_AWAITED)
        log_message("to stop waiting, end those, or press Ctrl-C to let them go; '--no-wait' lets "
                    "them go at once");
}

/* Returns whether to end the recording without them. */
static bool review_leftovers(struct recorder *recorder) {
    enum leftovers policy = recorder->options->leftovers;
    if (recorder->first || !recorder->options->trace_path || recorder->outcome->hung)
        return false;
    uint64_t now_ns = clock_now_ns();
    if (!recorder->leftovers.since_ns)
        recorder->leftovers.since_ns = now_ns;
    if (!recorder->leftovers.are_announced &&
        (policy == LEFTOVERS_LET_GO || now_ns - recorder->leftovers.since_ns >= GRACE_NS))
        announce(recorder);
    return recorder->leftovers.are_announced &&
           (policy != LEFTOVERS_AWAITED ||
            relay_count_interrupts() != recorder->leftovers.interrupts);
}

void leaving_review(struct recorder *recorder) {
    if (recorder->is_leaving)
        return;
    bool ends_attachment = recorder->options->attach_to &&
                           (recorder->is_overdue || relay_was_interrupted() || !recorder->writer);
    recorder->is_leaving = ends_attachment || review_leftovers(recorder);
    recorder->is_overdue |= recorder->is_leaving;
}
