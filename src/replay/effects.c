/* Does to the replayed program what the kernel did to the recorded one. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "engine/hot_places.h"
#include "engine/portable.h"
#include "replay/replayer.h"
#include "replay/spread/hand.h"
#include "syscall/effects.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/vacate.h"

enum { PIECE_BYTES = 256 << 10 };

typedef int apply_effect(struct replayer *, struct replayed_thread *,
                         const struct tracefmt_effect *);

static int write_memory(struct replayer *replayer, struct replayed_thread *thread,
                        const struct tracefmt_effect *effect) {
    if (effect->write.task)
        TRY(threads_find(replayer, effect->write.task, &thread));
    TRY(threads_check_image(thread));
    space_apply(thread->task->space, effect, NULL);
    struct tracefmt_piece piece = {0};
    int status;
    while ((status = effect_next_piece(effect, &piece)) > 0)
        if ((status = memory_write(thread->task, effect->write.address + piece.offset, piece.bytes,
                                   piece.size)) < 0)
            break;
    /* After EFAULT a call's whole buffer is recorded, also the parts that nothing can write. */
    const struct mapping *last = space_find(
        thread->task->space, effect->write.address + effect->size + effect->rest.size - 1);
    return status == -EFAULT && last && !(last->protection & PROT_WRITE) ? 0 : status;
}

static int set_registers(struct replayer *replayer, struct replayed_thread *thread,
                         const struct tracefmt_effect *effect) {
    (void)replayer;
    memcpy(&thread->task->registers, effect->data, sizeof thread->task->registers);
    return 0;
}

static int set_vector_state(struct replayer *replayer, struct replayed_thread *thread,
                            const struct tracefmt_effect *effect) {
    return portable_set_vector_state(&replayer->options->setup, thread->task, effect->data,
                                     effect->size);
}

/* The addresses that an effect changes. Only a REMAP has a second range. */
static struct range range_of(const struct tracefmt_effect *effect, bool second) {
    if (!second)
        return (struct range){effect->range.address, effect->range.address + effect->range.length};
    if (effect->kind != TRACEFMT_EFFECT_REMAP)
        return (struct range){0};
    return (struct range){effect->remap.new_address,
                          effect->remap.new_address + effect->remap.new_length};
}

static int check_range(struct range range) {
    return range.end < range.start
               ? error_set(EBADMSG, "the memory at %#lx has no end", range.start)
               : 0;
}

static bool meets_reserved(const struct space *space, const struct tracefmt_effect *effect) {
    struct range first = range_of(effect, false), second = range_of(effect, true);
    return space_is_reserved(space, first.start, first.end) ||
           space_is_reserved(space, second.start, second.end);
}

static int make_way(struct task *task, const struct tracefmt_effect *effect) {
    int is_stuck = vacate_range(task, range_of(effect, false));
    if (is_stuck == 0)
        is_stuck = vacate_range(task, range_of(effect, true));
    TRY(is_stuck);
    return meets_reserved(task->space, effect)
               ? error_set(EBADMSG, "the trace leaves no addresses free for reprise")
               : 0;
}

static int plan_map(const struct replayer *replayer, const struct tracefmt_effect *effect,
                    struct injected_call *call, struct object **object) {
    struct replayed_object *file = NULL;
    if (effect->map.object)
        TRY(backings_lookup(replayer, effect->map.object, &file));
    int flags = MAP_FIXED | MAP_NORESERVE | (file ? 0 : MAP_ANONYMOUS) |
                (effect->map.flags & TRACEFMT_MAP_SHARED ? MAP_SHARED : MAP_PRIVATE) |
                (effect->map.flags & TRACEFMT_MAP_GROWS_DOWN ? MAP_GROWSDOWN : 0);
    *call = (struct injected_call){SYS_mmap,
                                   {effect->map.address, effect->map.length, effect->map.protection,
                                    flags, file ? file->remote_fd : -1, effect->map.offset}};
    *object = file ? &file->object : NULL;
    return 0;
}

static int plan_remap(const struct tracefmt_effect *effect, struct injected_call *call) {
    int flags =
        effect->remap.new_address == effect->remap.address ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED;
    if (effect->remap.flags & TRACEFMT_REMAP_KEEP_OLD)
        flags |= MREMAP_DONTUNMAP;
    *call = (struct injected_call){SYS_mremap,
                                   {effect->remap.address, effect->remap.length,
                                    effect->remap.new_length, flags, effect->remap.new_address}};
    return check_range(range_of(effect, true));
}

bool effect_changes_mappings(const struct tracefmt_effect *effect) {
    return effect_layout(effect->kind)->role == EFFECT_CHANGES_MAPPINGS;
}

/* Finds the system call for an effect that changes mappings, and the object that it maps. */
static int plan_call(const struct replayer *replayer, const struct tracefmt_effect *effect,
                     struct injected_call *call, struct object **object) {
    static const int range_calls[TRACEFMT_EFFECT_KINDS] = {
        [TRACEFMT_EFFECT_UNMAP] = SYS_munmap,
        [TRACEFMT_EFFECT_PROTECT] = SYS_mprotect,
        [TRACEFMT_EFFECT_ADVISE] = SYS_madvise,
    };
    *object = NULL;
    TRY(check_range(range_of(effect, false)));
    if (effect->kind == TRACEFMT_EFFECT_MAP)
        return plan_map(replayer, effect, call, object);
    if (effect->kind == TRACEFMT_EFFECT_REMAP)
        return plan_remap(effect, call);
    *call =
        (struct injected_call){range_calls[effect->kind],
                               {effect->range.address, effect->range.length, effect->range.value}};
    return 0;
}

static int make_calls(struct replayer *replayer, struct replayed_thread *thread) {
    size_t count = replayer->call_count;
    ASSERT(count == 0 || thread);
    replayer->call_count = 0;
    int64_t result = count ? inject_calls(thread->task, replayer->calls, count) : 0;
    return result < 0 ? (int)result : 0;
}

/* The object that the effect maps, if the tasks have no descriptor for it. */
static struct replayed_object *find_unopened(const struct replayer *replayer,
                                             const struct tracefmt_effect *effect) {
    struct replayed_object *file = effect->kind == TRACEFMT_EFFECT_MAP && effect->map.object
                                       ? map_get_pointer(&replayer->objects, effect->map.object)
                                       : NULL;
    return file && file->remote_fd < 0 ? file : NULL;
}

/* The calls of one event are made together, as late as can be. Advice goes alone, since on a range
 * with holes it fails, but has been taken. */
static int add_call(struct replayer *replayer, struct replayed_thread *thread,
                    const struct tracefmt_effect *effect, struct injected_call call) {
    bool is_in_the_way = meets_reserved(thread->task->space, effect);
    bool advises = call.number == SYS_madvise;
    if (replayer->call_count == MOST_INJECTED_CALLS || is_in_the_way || advises)
        TRY(make_calls(replayer, thread));
    if (advises || (is_in_the_way && call.number == SYS_munmap)) {
        int result = (int)vacate_call_around(thread->task, call);
        return advises && result == -ENOMEM ? 0 : result;
    }
    if (is_in_the_way)
        TRY(make_way(thread->task, effect));
    replayer->calls[replayer->call_count++] = call;
    return 0;
}

static int change_mappings(struct replayer *replayer, struct replayed_thread *thread,
                           const struct tracefmt_effect *effect) {
    struct object *object;
    struct replayed_object *borrowed = find_unopened(replayer, effect);
    TRY(hot_places_close_windows(thread->task));
    if (borrowed)
        TRY(backings_lend(replayer, borrowed));
    struct injected_call call;
    TRY(plan_call(replayer, effect, &call, &object));
    TRY(add_call(replayer, thread, effect, call));
    space_apply(thread->task->space, effect, object);
    if (!borrowed)
        return 0;
    TRY(make_calls(replayer, thread));
    return backings_take_back(replayer, borrowed);
}

/* Our hard limit may not let the stack grow as far as it could when recorded. But a limit applies
 * only to growth, so a new program's stack is then mapped in full. */
static void deepen_stack(const struct space *space, struct tracefmt_effect *stack) {
    enum { MOST_BYTES = 1 << 30 };
    struct rlimit limit;
    uint64_t length = page_floor(space->stack_limit < MOST_BYTES ? space->stack_limit : MOST_BYTES);
    tracee_address end = stack->map.address + stack->map.length;
    if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_max >= length ||
        stack->map.length >= length || end < length ||
        !space_is_free(space, end - length, stack->map.address))
        return;
    stack->map.address = end - length;
    stack->map.length = length;
}

/* Checkpoints and snapshots need all shared memory to be objects. */
static bool needs_object(const struct replayer *replayer, const struct tracefmt_effect *effect) {
    return (!replayer->is_one_way || replayer->surveys) && effect->kind == TRACEFMT_EFFECT_MAP &&
           (effect->map.flags & TRACEFMT_MAP_SHARED) && !effect->map.object;
}

static int map_memory(struct replayer *replayer, struct replayed_thread *thread,
                      const struct tracefmt_effect *effect) {
    struct tracefmt_effect mapping = *effect;
    TRY(backings_need(replayer, effect->map.object));
    if ((effect->map.flags & TRACEFMT_MAP_GROWS_DOWN) &&
        thread->image_event == replayer->event_number)
        deepen_stack(thread->task->space, &mapping);
    if (needs_object(replayer, effect))
        TRY(backings_add_anonymous(replayer, effect->map.length, &mapping.map.object));
    return change_mappings(replayer, thread, &mapping);
}

static int limit_stack(struct replayer *replayer, struct replayed_thread *thread,
                       const struct tracefmt_effect *effect) {
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = effect->range.length < limit.rlim_max ? effect->range.length : limit.rlim_max;
    space_apply(thread->task->space, effect, NULL);
    bool is_set = prlimit(thread->task->tid, RLIMIT_STACK, &limit, NULL) == 0;
    /* Each thread is a process here, with limits of its own. */
    for (size_t i = 0; is_set && thread->task->space->users > 1 && i < replayer->threads.capacity;
         i++) {
        const struct replayed_thread *other = (void *)replayer->threads.slots[i].value;
        if (other && other->task && other->task->space == thread->task->space)
            is_set = prlimit(other->task->tid, RLIMIT_STACK, &limit, NULL) == 0;
    }
    return is_set ? 0 : error_from_errno("cannot set the stack limit");
}

static int show(struct replayer *replayer, const struct replayed_thread *thread, uint64_t stream,
                const char *bytes, size_t size, bool goes_on) {
    const struct replay_options *options = replayer->options;
    struct utterance utterance = {replayer->event_number, thread->process, size,
                                  stream == STDERR_FILENO ? STDERR_FILENO : STDOUT_FILENO, goes_on};
    if (options->quiet || utterance.event < options->quiet_before)
        return 0;
    if (!options->hand)
        return echo_show(&replayer->echo, options->shown, options->mark_output, utterance, bytes);
    if (hand_owns(options->hand, thread->id, utterance.event))
        hand_say(options->hand, utterance, bytes);
    return 0;
}

static int show_memory(struct replayer *replayer, struct replayed_thread *thread,
                       const struct tracefmt_effect *effect) {
    uint64_t address = effect->output.address, length = effect->output.length, done = 0;
    if (length > INT32_MAX)
        return error_set(EBADMSG, "no call can have written %lu bytes", length);
    AUTO_FREE char *bytes = alloc_checked(malloc(MIN(length, PIECE_BYTES) + 1));
    uint64_t hash;
    if (memory_hash(thread->task, address, length, &hash) != length || hash != effect->output.hash)
        return error_set(EDIVERGED, "its output, %lu bytes at %#lx, is not what was recorded",
                         length, address);
    replayer->output_stops++;
    do {
        size_t size = MIN(length - done, PIECE_BYTES);
        TRY(memory_read_all(thread->task, address + done, bytes, size));
        TRY(show(replayer, thread, effect->output.stream, bytes, size, done > 0));
    } while ((done += PIECE_BYTES) < length);
    return 0;
}

int effects_show_accepted(void *context, uint32_t thread, uint64_t number,
                          const struct tracefmt_effect *effect, const void *bytes) {
    struct replayer *replayer = context;
    if (!replayer->wrong_output_event &&
        XXH3_64bits(bytes, effect->output.length) != effect->output.hash)
        replayer->wrong_output_event = number;
    if (replayer->wrong_output_event)
        return 0;
    replayer->event_number = number;
    return show(replayer, map_get_pointer(&replayer->threads, thread), effect->output.stream, bytes,
                effect->output.length, false);
}

static int show_data(struct replayer *replayer, struct replayed_thread *thread,
                     const struct tracefmt_effect *effect) {
    struct tracefmt_piece piece = {0};
    int more;
    while ((more = effect_next_piece(effect, &piece)) > 0)
        TRY(show(replayer, thread, effect->output.stream, piece.bytes, piece.size,
                 piece.offset > 0));
    return more;
}

static apply_effect *const appliers[TRACEFMT_EFFECT_KINDS] = {
    [TRACEFMT_EFFECT_WRITE] = write_memory,
    [TRACEFMT_EFFECT_REGISTERS] = set_registers,
    [TRACEFMT_EFFECT_VECTOR_STATE] = set_vector_state,
    [TRACEFMT_EFFECT_MAP] = map_memory,
    [TRACEFMT_EFFECT_UNMAP] = change_mappings,
    [TRACEFMT_EFFECT_PROTECT] = change_mappings,
    [TRACEFMT_EFFECT_ADVISE] = change_mappings,
    [TRACEFMT_EFFECT_REMAP] = change_mappings,
    [TRACEFMT_EFFECT_OBJECT] = backings_apply,
    [TRACEFMT_EFFECT_OBJECT_WRITE] = backings_apply,
    [TRACEFMT_EFFECT_OBJECT_RESIZE] = backings_apply,
    [TRACEFMT_EFFECT_OBJECT_DROP] = backings_apply,
    [TRACEFMT_EFFECT_OBJECT_CLEAR] = backings_apply,
    [TRACEFMT_EFFECT_REBIND] = backings_apply,
    [TRACEFMT_EFFECT_OUTPUT] = show_memory,
    [TRACEFMT_EFFECT_OUTPUT_DATA] = show_data,
    [TRACEFMT_EFFECT_SPAWN] = threads_spawn,
    [TRACEFMT_EFFECT_IMAGE] = threads_start_image,
    [TRACEFMT_EFFECT_STACK_LIMIT] = limit_stack,
};

/* Whether to apply an effect although it is not the scope's. */
static bool is_exception(struct replayer *replayer, const struct tracefmt_effect *effect) {
    if (effect->kind == TRACEFMT_EFFECT_SPAWN && replayer->wants_any_child)
        return replayer->has_strays = true;
    return effect->kind == TRACEFMT_EFFECT_OBJECT_DROP &&
           map_get(&replayer->objects, effect->change.object);
}

static bool needs_task(const struct tracefmt_effect *effect) {
    return effect->kind == TRACEFMT_EFFECT_WRITE
               ? !effect->write.task
               : effect->kind != TRACEFMT_EFFECT_IMAGE && appliers[effect->kind] != backings_apply;
}

static bool has_operand(const struct tracefmt_event *event) {
    return event->kind == TRACEFMT_EVENT_INSTRUCTION && event->code == TRACEFMT_OPERAND;
}

int effects_apply(struct replayer *replayer, struct replayed_thread *thread,
                  const struct tracefmt_event *event) {
    replayer->event_number = event->number;
    if (effect_find(event, TRACEFMT_EFFECT_REBIND))
        shortcut_hold_back(replayer->engine, NULL);
    if (has_operand(event) && thread && thread->task) {
        struct operand operand;
        return operand_of_event(event, &operand)
                   ? operand_replay(replayer->engine, thread->task, operand)
                   : error_set(EBADMSG, "the operand makes no sense");
    }
    if (thread && thread->task &&
        (event->kind == TRACEFMT_EVENT_SYSCALL || event->kind == TRACEFMT_EVENT_SYSCALL_EXIT))
        thread->task->registers.general[RAX] = event->result;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (!appliers[effect->kind])
            continue;
        if (effect_changes_mappings(effect) && thread && thread->task)
            shortcut_hold_back(replayer->engine, thread->task);
        if (!effect_changes_mappings(effect) && effect->kind != TRACEFMT_EFFECT_OBJECT)
            TRY(make_calls(replayer, thread));
        if (scope_has_effect(&replayer->scope, event, effect) || is_exception(replayer, effect)) {
            if (needs_task(effect) || (!thread && effect->kind == TRACEFMT_EFFECT_IMAGE))
                TRY(threads_check_image(thread ?: &(struct replayed_thread){.id = event->task}));
            TRY(appliers[effect->kind](replayer, thread, effect));
        } else if (effect->kind == TRACEFMT_EFFECT_IMAGE && thread) {
            threads_end_task(replayer, thread);
        }
    }
    return make_calls(replayer, thread);
}

/* The model of the space changes at once, before the task gets there. The translator may consult it
 * meanwhile, so the change must leave code alone, or bring a file's. */
static bool can_be_early(struct space *space, const struct tracefmt_effect *effect) {
    tracee_address start = effect->range.address, end = start + effect->range.length;
    bool maps = effect->kind == TRACEFMT_EFFECT_MAP;
    uint64_t protection = maps || effect->kind == TRACEFMT_EFFECT_PROTECT ? effect->range.value : 0;
    if (effect->kind == TRACEFMT_EFFECT_REMAP &&
        !space_is_free(space, effect->remap.new_address,
                       effect->remap.new_address + effect->remap.new_length))
        return false;
    if (effect->kind == TRACEFMT_EFFECT_ADVISE && space_extent(space, start, end, 0) != end)
        return false;
    return !space_has_code(space, start, end) &&
           (!(protection & PROT_EXEC) || (maps && effect->map.object));
}

bool effects_offer(struct replayer *replayer, struct replayed_thread *thread,
                   const struct tracefmt_event *event) {
    struct task *task = thread->task;
    uint64_t ticks = thread->ticks + event->ticks;
    const struct tracefmt_effect *effect = event->effects;
    if (!replayer->is_one_way || event->effect_count != 1 || !effect_changes_mappings(effect))
        return shortcut_offer(replayer->engine, task, event, ticks, NULL);
    struct injected_call call;
    struct object *object;
    if (!can_be_early(task->space, effect) || meets_reserved(task->space, effect) ||
        find_unopened(replayer, effect) || needs_object(replayer, effect) ||
        plan_call(replayer, effect, &call, &object) < 0 ||
        !shortcut_offer(replayer->engine, task, event, ticks, &call))
        return false;
    space_apply(task->space, effect, object);
    return true;
}
