/* Watches a replay for what its notes do not show: threads that begin and end, signals, and changes
 * of mappings. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/error.h"
#include "report/races/detector.h"
#include "syscall/effects.h"

static struct view *create_view(struct detector *detector) {
    struct view *view = alloc_zeroed(sizeof *view);
    view->shadow.pool = &detector->pool;
    return view;
}

static void free_runner(struct runner *runner) {
    struct view *view = runner->view;
    if (--view->users == 0) {
        shadow_free(&view->shadow);
        vec_free(&view->departed.of);
        vec_free(&view->blocks);
        vec_free(&view->files);
        map_free(&view->blocks_by_start);
        map_free(&view->stack_owners);
        free(view);
    }
    vec_free(&runner->calls);
    free(runner);
}

/* Whoever waits for the process has waited for all its threads. */
static void end_runner(struct detector *detector, struct runner *runner) {
    actor_release(runner->actor, &runner->view->departed);
    if (!runner->exits_alone || runner->view->users == 1)
        clock_join(&detector->kernel, &runner->view->departed);
    runner->actor->has_ended = true;
    map_remove(&detector->runners, runner->actor->id);
    if (detector->runner == runner)
        detector->runner = NULL;
    detector->last_runner = NULL;
    free_runner(runner);
}

/* `view` is NULL for a new one. Returns NULL if there is no room. */
static struct runner *add_runner(struct detector *detector, struct actor *parent, struct view *view,
                                 struct actor identity) {
    struct actor *actor = slots_add(&detector->slots, parent);
    if (!actor) {
        races_leave_out(detector->races, "all after event %lu, when over %d threads were alive",
                        identity.birth_event, 1 << SLOT_BITS);
        return NULL;
    }
    actor->id = identity.id;
    actor->process = identity.process;
    actor->birth_event = identity.birth_event;
    struct runner *runner = alloc_zeroed(sizeof *runner);
    runner->actor = actor;
    runner->view = view ?: create_view(detector);
    runner->view->users++;
    runner->conduct = CONDUCT_USUAL;
    /* A trace that begins in the middle of a run may have it inside a system call. */
    runner->awaits_kernel = identity.birth_event <= detector->head_end;
    struct runner *namesake = map_get_pointer(&detector->runners, identity.id);
    if (namesake)
        end_runner(detector, namesake);
    map_put_pointer(&detector->runners, identity.id, runner);
    return runner;
}

static bool has_shared_memory(const struct space *space) {
    space_each (mapping, space)
        if (mapping->shared && (!mapping->object || mapping->object->is_mutable))
            return true;
    return false;
}

/* The C library hands the stack of a thread that has ended to a new one, under a lock of its own.
 * The thread's own data is at the top. */
static void take_stack(const struct runner *runner, const struct tracefmt_registers *registers) {
    struct view *view = runner->view;
    const struct actor *owner = map_get_pointer(&view->stack_owners, registers->fs_base);
    const struct mapping *mapping = space_find(view->shadow.space, registers->general[RSP]);
    if (owner && owner->has_ended && !actor_is_after(runner->actor, owner->slot, owner->now) &&
        mapping && registers->fs_base > mapping->start && registers->fs_base < mapping->end)
        shadow_unmap(&view->shadow, mapping->start, registers->fs_base - mapping->start);
    map_put_pointer(&view->stack_owners, registers->fs_base, runner->actor);
}

static bool spawn(struct detector *detector, const struct tracefmt_effect *effect, uint64_t event) {
    struct runner *parent = detector->runner;
    bool shares = effect->spawn.flags & TRACEFMT_SPAWN_SHARES_MEMORY;
    struct tracefmt_registers registers = {0};
    effect_registers(effect, &registers);
    struct runner *child =
        add_runner(detector, parent->actor, shares ? parent->view : NULL,
                   (struct actor){effect->spawn.task, effect->spawn.process, .birth_event = event});
    if (!child)
        return false;
    child->stack = registers.general[RSP];
    child->view->has_company = shares || has_shared_memory(detector->task->space);
    if (shares && effect->spawn.process == parent->actor->process)
        take_stack(child, &registers);
    else if (shares) /* A vfork returns when the child has made its exec. */
        parent->awaits_kernel = true;
    return true;
}

static bool start_program(struct detector *detector, const struct tracefmt_effect *effect,
                          uint64_t event) {
    if (detector->runner)
        end_runner(detector, detector->runner);
    uint32_t id = effect->image.task;
    detector->runner =
        add_runner(detector, NULL, NULL, (struct actor){id, id, .birth_event = event});
    if (!detector->runner)
        return false;
    detector->runner->first_ticks = detector->task->ticks;
    actor_acquire(detector->runner->actor, &detector->kernel);
    return true;
}

static void change_mappings(struct detector *detector, const struct tracefmt_effect *effect) {
    struct view *view = detector->runner->view;
    shadow_unmap(&view->shadow, effect->range.address, effect->range.length);
    findings_forget(detector, effect->range.address, effect->range.length);
    if (effect->kind == TRACEFMT_EFFECT_REMAP)
        shadow_unmap(&view->shadow, effect->remap.new_address, effect->remap.new_length);
    if (effect->kind != TRACEFMT_EFFECT_MAP)
        return;
    if (effect->map.flags & TRACEFMT_MAP_SHARED)
        view->has_company |= has_shared_memory(detector->task->space);
    if (effect->map.protection & PROT_EXEC)
        memset(view->recent, 0, sizeof view->recent);
}

static bool replaces_memory(const struct tracefmt_effect *effect) {
    return effect->kind == TRACEFMT_EFFECT_MAP || effect->kind == TRACEFMT_EFFECT_UNMAP ||
           effect->kind == TRACEFMT_EFFECT_REMAP;
}

static bool wants(void *context, uint32_t process, const struct tracefmt_event *event) {
    (void)process;
    struct detector *detector = context;
    if (!detector->runner || detector->runner->actor->id != event->task)
        detector->runner = map_get_pointer(&detector->runners, event->task);
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (replaces_memory(effect) || effect->kind == TRACEFMT_EFFECT_SPAWN ||
            effect->kind == TRACEFMT_EFFECT_IMAGE)
            return true;
    }
    return event->kind == TRACEFMT_EVENT_EXIT || event->kind == TRACEFMT_EVENT_SIGNAL;
}

/* The kernel clears the word that a join waits on, and marks robust locks. */
static int arrived(void *context, struct task *task, uint32_t process,
                   const struct tracefmt_event *event) {
    (void)process;
    struct detector *detector = context;
    struct runner *runner = detector->runner;
    if (!runner || event->kind != TRACEFMT_EVENT_EXIT)
        return 0;
    runner->view->shadow.space = task->space;
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == TRACEFMT_EFFECT_WRITE)
            actor_release(runner->actor,
                          check_sync_clock(detector, event->effects[i].write.address));
    end_runner(detector, runner);
    return 0;
}

static int left(void *context, struct task *task, uint32_t process,
                const struct tracefmt_event *event) {
    (void)process;
    struct detector *detector = context;
    detector->task = task;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        bool has_room = true;
        if (effect->kind == TRACEFMT_EFFECT_IMAGE)
            has_room = start_program(detector, effect, event->number);
        if (detector->runner)
            detector->runner->view->shadow.space = task->space;
        if (detector->runner && effect->kind == TRACEFMT_EFFECT_SPAWN)
            has_room = spawn(detector, effect, event->number);
        if (detector->runner && replaces_memory(effect))
            change_mappings(detector, effect);
        if (!has_room)
            return error_set(ECANCELED, "there are too many threads");
    }
    if (detector->runner && event->kind == TRACEFMT_EVENT_SIGNAL &&
        event->result == TRACEFMT_SIGNAL_HANDLED) {
        actor_acquire(detector->runner->actor, &detector->kernel);
        library_enter_handler(detector->runner, task->registers.general[RSP]);
    }
    return 0;
}

int detector_follow(struct detector *detector, const struct replay_options *options,
                    const struct family *family) {
    struct replay_options observed = *options;
    struct access_reader reader = {detector, check_notes};
    observed.observer =
        &(struct replay_observer){detector, wants, arrived, left, .accesses = &reader};
    observed.family = family;
    detector->head_end = options->outline->head_end;
    AUTO_FREE struct read_filter *filter = detector->filter = alloc_zeroed(sizeof *filter);
    int verdict = replay_trace(&observed, (struct replay_part){0});
    for (size_t i = 0; i < detector->runners.capacity; i++)
        if (detector->runners.slots[i].value)
            free_runner((struct runner *)detector->runners.slots[i].value);
    map_free(&detector->runners);
    slots_free(&detector->slots);
    shadow_pool_free(&detector->pool);
    vec_free(&detector->kernel.of);
    map_free(&detector->raced_pairs);
    map_free(&detector->raced_words);
    return verdict == -ECANCELED ? REPLAY_MATCHED : verdict;
}
