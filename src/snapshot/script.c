#include "snapshot/script.h"

#include <string.h>
#include <sys/mman.h>

struct script {
    script_visit *visit;
    void *context;
    VEC(struct tracefmt_effect) effects; /* Of the next event. */
    int status;
};

#define ADD(script, name, ...)                                                                     \
    vec_push(&(script)->effects, (struct tracefmt_effect){TRACEFMT_EFFECT_##name, __VA_ARGS__})

static void end_event(struct script *script, enum tracefmt_event_kind kind, uint32_t task) {
    struct tracefmt_event event = {.kind = kind,
                                   .task = task,
                                   .effects = script->effects.items,
                                   .effect_count = script->effects.count};
    if (script->status == 0)
        script->status = script->visit(script->context, &event);
    script->effects.count = 0;
}

static void spawn(struct script *script, uint32_t parent, uint32_t id, uint32_t process,
                  uint64_t flags) {
    static const struct tracefmt_registers unset;
    ADD(script, SPAWN, .spawn = {id, process, flags}, .data = &unset, .size = sizeof unset);
    end_event(script, TRACEFMT_EVENT_PREEMPTION, parent);
}

static uint32_t first_process(const struct surveyed_space *space) {
    return space->threads.items[0]->process;
}

static void tell_mappings(struct script *script, const struct surveyed_space *space) {
    ADD(script, IMAGE, .image.task = first_process(space));
    ADD(script, STACK_LIMIT, .range.length = surveyed_task(space)->space->stack_limit);
    vec_each (mapping, &space->mappings) {
        uint64_t length = mapping->end - mapping->start;
        ADD(script, MAP,
            .map = {mapping->start, length, mapping->protection,
                    (mapping->shared ? TRACEFMT_MAP_SHARED : 0) |
                        (mapping->grows_down ? TRACEFMT_MAP_GROWS_DOWN : 0),
                    mapping->object ? mapping->object->id : 0, mapping->offset});
        if (mapping->withheld)
            ADD(script, PROTECT,
                .protect = {mapping->start, length, mapping->protection, mapping->withheld});
        if (mapping->not_inherited)
            ADD(script, ADVISE, .range = {mapping->start, length, MADV_DONTFORK});
        if (mapping->wiped_on_fork)
            ADD(script, ADVISE, .range = {mapping->start, length, MADV_WIPEONFORK});
    }
    end_event(script, TRACEFMT_EVENT_PREEMPTION, first_process(space));
}

static bool is_first_of_process(const struct surveyed_space *space,
                                const struct snapshot_thread *const *thread) {
    return thread == space->threads.items || thread[-1]->process != (*thread)->process;
}

/* A process starts as its leader, so one that has ended is made too, and ends again. */
static void tell_threads(struct script *script, const struct surveyed_space *space) {
    vec_each (thread, &space->threads) {
        uint32_t id = (*thread)->id, leader = (*thread)->process;
        if (leader != first_process(space) && is_first_of_process(space, thread))
            spawn(script, first_process(space), leader, leader, TRACEFMT_SPAWN_SHARES_MEMORY);
        if (id != leader)
            spawn(script, leader, id, leader, TRACEFMT_SPAWN_SHARES_MEMORY);
    }
}

static void tell_registers(struct script *script, const struct surveyed_space *space) {
    vec_each (each, &space->threads) {
        const struct snapshot_thread *thread = *each;
        if (thread->id != thread->process && is_first_of_process(space, each))
            end_event(script, TRACEFMT_EVENT_EXIT, thread->process);
        ADD(script, REGISTERS, .data = &thread->registers, .size = sizeof thread->registers);
        ADD(script, VECTOR_STATE, .data = thread->vector_state, .size = thread->vector_size);
        end_event(script, TRACEFMT_EVENT_PREEMPTION, thread->id);
    }
}

int script_tell(const struct survey *survey, script_visit *visit, void *context) {
    struct script script = {visit, context, .status = 0};
    uint32_t first = first_process(survey->spaces.items);
    ADD(&script, IMAGE, .image.task = first);
    vec_each (surveyed, &survey->objects) {
        const struct object *object = &(*surveyed)->object;
        ADD(&script, OBJECT,
            .object = {object->id, object->size, object->is_mutable ? TRACEFMT_OBJECT_MUTABLE : 0,
                       object->content},
            .data = object->name, .size = strlen(object->name));
    }
    end_event(&script, TRACEFMT_EVENT_START, first);
    vec_each (space, &survey->spaces)
        if (space != survey->spaces.items)
            spawn(&script, first, first_process(space), first_process(space), 0);
    vec_each (space, &survey->spaces) {
        tell_mappings(&script, space);
        tell_threads(&script, space);
    }
    vec_each (space, &survey->spaces)
        tell_registers(&script, space);
    vec_free(&script.effects);
    return script.status;
}
