#include "report/races/races.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"

int races_prepare(struct replay_options *options) {
    if (tracefmt_reader_header(options->reader)->tick_kind != TRACEFMT_TICKS_BRANCHES)
        return error_hint(error_set(EINVAL, "the trace does not count branches, so the places of "
                                            "its accesses cannot be found"),
                          "record with '--counter soft'");
    options->quiet = true;
    return setup_for_replay(&options->setup, "soft", options->reader);
}

void races_leave_out(struct races *races, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *phrase = alloc_vprintf(format, arguments);
    va_end(arguments);
    vec_each (known, &races->left_out)
        if (strcmp(*known, phrase) == 0)
            return;
    vec_push(&races->left_out, alloc_printf("%s", phrase));
}

static void free_access(struct race_access *access) {
    vec_each (frame, &access->frames) {
        free(frame->function);
        free(frame->file);
        free(frame->module);
    }
    vec_free(&access->frames);
}

void race_free(struct race *race) {
    free_access(&race->accesses[0]);
    free_access(&race->accesses[1]);
    free_access(&race->allocation);
    free(race->variable);
    free(race->memory);
}

void races_free(struct races *races) {
    vec_each (race, &races->found)
        race_free(race);
    vec_each (phrase, &races->left_out)
        free(*phrase);
    vec_free(&races->found);
    vec_free(&races->left_out);
}

static bool have_same_line(const struct race_access *a, const struct race_access *b) {
    const struct race_frame *x = &a->frames.items[a->own_frame],
                            *y = &b->frames.items[b->own_frame];
    return x->file && y->file ? x->line == y->line && strcmp(x->file, y->file) == 0
                              : x->pc == y->pc;
}

static bool are_alike(const struct race *a, const struct race *b) {
    bool is_same_memory = a->variable && b->variable ? strcmp(a->variable, b->variable) == 0
                                                     : !a->variable && !b->variable;
    for (int i = 0; i < 2 && is_same_memory; i++)
        if (have_same_line(&a->accesses[0], &b->accesses[i]) &&
            have_same_line(&a->accesses[1], &b->accesses[!i]))
            return true;
    return false;
}

static bool leave_out_if_idle(struct races *races, const struct race *race) {
    for (const struct race_access *read = race->accesses; read < race->accesses + 2; read++) {
        const struct race_frame *frame = &read->frames.items[read->own_frame];
        if (!read->is_idle)
            continue;
        races_leave_out(races,
                        "an unordered read at %s:%d whose value is not used; the compiler may have "
                        "widened it, or moved it ahead of a condition",
                        frame->file ?: "??", frame->line);
        return true;
    }
    return false;
}

/* Keeps one race for each pair of lines and variable. Takes all that `batch` has. */
static void sort_out(struct races *batch, const struct suppressions *suppressions,
                     struct races *kept, struct races *suppressed) {
    vec_each (race, &batch->found) {
        struct races *list = suppressions_match(suppressions, race) ? suppressed : kept;
        bool is_new = !leave_out_if_idle(kept, race);
        vec_each (other, &list->found)
            is_new &= !are_alike(other, race);
        if (is_new)
            vec_push(&list->found, *race);
        else
            race_free(race);
    }
    batch->found.count = 0;
}

/* Only its backtraces tell whether a race is suppressed, so ever larger batches are located until
 * there are enough to show. */
static int locate_enough(const struct race_options *options, struct races *races) {
    enum { ENOUGH = 200 };
    struct races all = {.found = races->found}, batch = {0}, suppressed = {0};
    races->found = batch.found;
    int status = 0;
    size_t taken = 0;
    while (status >= 0 && taken < all.found.count && races->found.count < ENOUGH) {
        for (size_t end = MIN(2 * taken + ENOUGH, all.found.count); taken < end; taken++) {
            vec_push(&batch.found, all.found.items[taken]);
            all.found.items[taken] = (struct race){0};
        }
        if ((status = races_locate(&options->replay, &batch)) >= 0)
            sort_out(&batch, &options->suppressions, races, &suppressed);
    }
    if (taken < all.found.count)
        races_leave_out(races, "all after the first %zu pairs of accesses", taken);
    races->suppressed = suppressed.found.count;
    races_free(&suppressed);
    races_free(&batch);
    races_free(&all);
    return status;
}

int races_find(const struct race_options *options, struct races *races) {
    *races = (struct races){0};
    int verdict = races_search(options, races);
    if (verdict != REPLAY_MATCHED)
        return verdict;
    races->was_cut_short = races_are_overdue(options);
    TRY(locate_enough(options, races));
    return REPLAY_MATCHED;
}
