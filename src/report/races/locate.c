/* Goes back to each access of each race, in the order of the run, as a debugger would. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/trace_error.h"
#include "replay/session.h"
#include "report/profile/profile.h"
#include "report/races/races.h"
#include "tracee/layout.h"
#include "translate/operands.h"
#include "translate/taint.h"
#include "unwind/crash.h"
#include "unwind/symbols.h"

enum { MOST_STEPS = 1 << 17, MOST_IDLE_STEPS = 4096, CHECKPOINT_BYTES = 1 << 30 };

struct visit {
    struct race_access *access;
    tracee_address address;
    uint64_t ticks_left, write_bytes;
};

struct visits {
    struct visit *items;
    size_t count, capacity;
};

/* Sets each place to just after the access's last tick. */
static int find_events(struct tracefmt_reader *reader, struct visits *visits) {
    struct tracefmt_error error;
    const struct tracefmt_event *event;
    size_t left = visits->count;
    int more = tracefmt_reader_seek(reader, 1, &error);
    while (more >= 0 && left > 0 && (more = tracefmt_reader_next(reader, &event, &error)) > 0) {
        vec_each (visit, visits) {
            struct race_access *access = visit->access;
            if (access->thread != event->task || access->place.thread ||
                event->number <= access->birth_event || event->reach == TRACEFMT_REACH_NOWHERE)
                continue;
            if (visit->ticks_left > event->ticks) {
                visit->ticks_left -= event->ticks;
                continue;
            }
            access->place = (struct place){PLACE_EXACT, event->number - 1,
                                           .ticks = visit->ticks_left, .thread = access->thread};
            left--;
        }
    }
    if (more < 0)
        return error_from_trace(&error);
    return left ? error_set(EPROTO, "an access lies beyond the trace; this is a bug in reprise")
                : 0;
}

static int compare_visits(const void *left, const void *right) {
    const struct place *a = &((const struct visit *)left)->access->place;
    const struct place *b = &((const struct visit *)right)->access->place;
    if (a->event != b->event)
        return a->event < b->event ? -1 : 1;
    return (a->ticks > b->ticks) - (a->ticks < b->ticks);
}

/* Only the offsets within a page are the same in every process. */
static bool is_there(struct task *task, const struct visit *visit) {
    if (task->registers.pc % PAGE_BYTES != visit->access->pc_in_page)
        return false;
    struct instruction instruction;
    struct memory_accesses accesses;
    engine_decode(task, &instruction);
    operands_find_accesses(&instruction, &accesses);
    vec_each (access, &accesses)
        if ((visit->address - access_address(*access, &task->registers)) % PAGE_BYTES <
            access->size)
            return true;
    return instruction_transfers(&instruction) || instruction.repeats;
}

static char *copy(const char *text) {
    return text ? alloc_printf("%s", text) : NULL;
}

static void add_frame(void *context, tracee_address pc, const char *module,
                      const struct source_place *place) {
    struct race_access *access = context;
    bool is_relative = place->file && *place->file != '/' && place->folder && *place->folder == '/';
    vec_push(&access->frames,
             {copy(place->mangled ?: place->function),
              is_relative ? alloc_printf("%s/%s", place->folder, place->file) : copy(place->file),
              copy(module), place->line, pc});
}

/* The debug files of a distribution have relative paths. */
bool race_frame_is_own(const struct race_frame *frame) {
    return frame->file && !path_is_library(frame->file) &&
           (*frame->file == '/' || !frame->module || !strstr(frame->module, "/lib"));
}

static size_t find_own_frame(const struct race_access *access) {
    vec_each (frame, &access->frames)
        if (race_frame_is_own(frame))
            return frame - access->frames.items;
    return 0;
}

/* Of a load that is wider than the write, only the bytes that were written matter. */
static struct taint start_taint(struct task *task, const struct visit *visit) {
    struct taint taint = {0};
    struct instruction instruction;
    struct memory_accesses accesses;
    engine_decode(task, &instruction);
    operands_find_accesses(&instruction, &accesses);
    if (accesses.count == 1 && visit->write_bytes > 0 && !instruction_transfers(&instruction) &&
        !instruction.repeats && accesses.items->size > visit->write_bytes)
        taint_narrow(&taint,
                     (visit->address - access_address(*accesses.items, &task->registers)) %
                         PAGE_BYTES,
                     visit->write_bytes);
    return taint;
}

/* Returns 1 unless the value that the thread is about to load is seen to matter, or it is neither
 * sifted nor followed by a condition that it could depend on. */
static int is_idle_read(struct session *session, uint32_t thread, struct taint taint) {
    struct session_stop stop = {0};
    for (unsigned steps = 0; steps < MOST_IDLE_STEPS && stop.reason != SESSION_END; steps++) {
        struct task *task = session_task(session, thread);
        struct instruction instruction;
        if (!task || stop.reason == SESSION_EXEC)
            break;
        engine_decode(task, &instruction);
        enum taint_fate fate = taint_follow(&taint, &instruction, task->registers.flags);
        if (fate == TAINT_USED || (taint.has_left && !taint.had_choice && !taint.was_sifted))
            return 0;
        if (fate == TAINT_GONE)
            break;
        TRY(session_run(session, SESSION_FORWARDS, thread, &stop));
    }
    return taint.had_choice || taint.was_sifted;
}

static int pay_visit(struct session *session, const struct replay_options *options,
                     struct backtrace_cache *cache, const struct visit *visit) {
    struct race_access *access = visit->access;
    struct session_stop stop;
    session_choose_process(session, access->process);
    TRY(session_go_to_place(session, &access->place, &stop));
    for (unsigned steps = 0;; steps++) {
        struct task *task = session_task(session, access->thread);
        if (!task || steps == MOST_STEPS || stop.reason == SESSION_END)
            return error_set(EPROTO,
                             "an access by thread %u after event %lu is not found again; "
                             "this is a bug in reprise",
                             access->thread, access->place.event);
        if (is_there(task, visit)) {
            crash_visit_stack(task, options->reader, options->path, cache, add_frame, access);
            struct taint taint = start_taint(task, visit);
            access->own_frame = find_own_frame(access);
            TRY(session_find_place(session, access->thread, &access->place));
            int is_idle =
                access->kind == RACE_READ ? is_idle_read(session, access->thread, taint) : 0;
            access->is_idle = is_idle > 0;
            return is_idle;
        }
        TRY(session_run(session, SESSION_FORWARDS, access->thread, &stop));
    }
}

static int pay_visits(const struct replay_options *options, struct visits *visits) {
    struct session_options settings = {*options, .checkpoint_bytes = CHECKPOINT_BYTES};
    struct session *session;
    TRY(find_events(options->reader, visits));
    vec_sort(visits, compare_visits);
    TRY(session_open(&settings, &session));
    struct backtrace_cache *cache = backtrace_cache_create();
    int status = 0;
    for (size_t i = 0; i < visits->count && status >= 0; i++)
        status = pay_visit(session, options, cache, &visits->items[i]);
    AUTO_KEEP_ERROR;
    backtrace_cache_free(cache);
    session_close(session);
    return status < 0 ? status : 0;
}

int races_locate(const struct replay_options *options, struct races *races) {
    struct visits visits = {0};
    VEC(char **) names = {0};
    vec_each (race, &races->found) {
        struct race_access *accesses[] = {race->accesses, race->accesses + 1, &race->allocation};
        for (size_t i = 0; i < ARRAY_LENGTH(accesses); i++)
            if (accesses[i]->thread)
                vec_push(&visits,
                         {accesses[i], race->address, accesses[i]->ticks, race->write_bytes});
        vec_push(&names, &race->variable);
    }
    int status = visits.count > 0 ? pay_visits(options, &visits) : 0;
    vec_each (visit, &visits)
        vec_each (frame, &visit->access->frames)
            vec_push(&names, &frame->function);
    if (status >= 0)
        names_demangle(names.items, names.count);
    vec_free(&names);
    vec_free(&visits);
    return status;
}
