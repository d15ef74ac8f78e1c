#include "replay/bounds.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/error.h"

static uint64_t name_of(uint64_t pc, uint32_t hash) {
    return pc ^ (uint64_t)hash << 32;
}

/* Returns the task, or NULL once the next event has come. */
static struct task *look(struct bound *bound, struct session *session) {
    struct task *task = session_task(session, bound->thread);
    if (!task || session_event(session) != bound->place.event + 1)
        return NULL;
    bound->pc = task->registers.pc;
    bound->pc_and_hash = name_of(bound->pc, place_hash(&task->registers));
    return task;
}

/* Returns 0 at the process's end. */
static int step(struct bound *bound, struct session *session) {
    struct session_stop stop;
    map_put(&bound->passed, bound->pc, map_get(&bound->passed, bound->pc) + 1);
    map_put(&bound->passed, bound->pc_and_hash, map_get(&bound->passed, bound->pc_and_hash) + 1);
    bound->steps++;
    TRY(session_run(session, SESSION_FORWARDS, bound->thread, &stop));
    return stop.reason != SESSION_END;
}

static int refuse(const struct place *place) {
    AUTO_FREE char *text = place_text(place);
    return error_set(ERANGE, "%s is not in this trace", text);
}

int bound_find_way(struct bound *bound, struct session *session, const struct outline *outline) {
    const struct place *place = &bound->place;
    const struct tracefmt_event *event;
    struct session_stop stop;
    if (place->event >= outline->events)
        return refuse(place);
    TRY(session_read_event(session, place->event + 1, &event));
    uint32_t id = bound->thread = event->task;
    const struct outline_thread *thread = outline_thread_at(outline, id, place->event);
    if (!thread)
        return refuse(place);
    session_choose_process(session, thread->process->id);
    struct place tick = {PLACE_EXACT, place->event, .ticks = place->ticks, .thread = id};
    TRY(session_go_to_place(session, &tick, &stop));
    const struct task *task = look(bound, session);
    uint64_t ticks = task ? task->ticks : 0, left = place->steps;
    while (task && (!place->pc || task->ticks == ticks)) {
        if (place_counts(place, &task->registers) && left-- == 0)
            return 0;
        int goes_on = step(bound, session);
        TRY(goes_on);
        task = goes_on ? look(bound, session) : NULL;
    }
    return refuse(place);
}

int bound_pass_idle_code(struct bound *bound, struct session *session) {
    enum { MOST_IDLE = 64 };
    struct instruction next;
    struct task *task;
    for (int i = 0; i < MOST_IDLE && (task = look(bound, session)); i++) {
        engine_decode(task, &next);
        if (next.kind != INSTRUCTION_NOP && next.kind != INSTRUCTION_JUMP)
            break;
        TRY(step(bound, session));
    }
    return 0;
}

void bound_free(struct bound *bound) {
    map_free(&bound->passed);
}

static int compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

int bound_compare(const struct bound *bound, const struct place *place) {
    const struct place *own = &bound->place;
    int order = compare(place->event, own->event) ?: compare(place->arrived, own->arrived);
    if (order || place->arrived || (order = compare(place->ticks, own->ticks)))
        return order;
    if (!place->pc)
        return compare(place->steps, bound->steps);
    uint64_t name = name_of(place->pc, place->hash);
    return compare(place->steps, map_get(&bound->passed, name))
               ?: name != bound->pc && name != bound->pc_and_hash;
}
