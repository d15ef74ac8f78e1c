#include "report/calls/follow.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "replay/spread/hand.h"
#include "runtime/buffer.h"

/* More than the engine accepts at once. */
enum { RECENT_EVENTS = RUNTIME_BUFFER_BYTES / sizeof(struct buffer_record) + 8 };

/* A function that has been entered, and is still in its prologue. */
struct entry {
    const struct callee *callee;
    uint32_t thread;
    uint64_t slot, return_address;
    bool is_unwatched;
    struct tap_note *note; /* If that has the arguments. */
};

/* Of one address space. */
struct stacks {
    struct map open; /* The latest call that returns through each slot. */
    VEC(struct entry) entries;
    uint64_t next_id;
};

struct approach {
    uint64_t event, ticks;
    uint32_t thread;
    bool is_signal;
};

struct follower {
    const struct call_question *question;
    const struct call_watcher *watcher;
    const struct hand *hand;
    const struct piece *piece;
    struct approach recent[RECENT_EVENTS];
    uint64_t latest_event;
    struct map stacks;   /* By the outline's space. */
    struct map arrivals; /* At each pc, since the tick of `window`. */
    struct place window;
    size_t open_count;
    int status;
    struct error *error;
    bool is_done;
};

/* Where a note was made. */
struct scene {
    const struct approach *approach;
    const struct outline_process *process;
    struct stacks *stacks;
};

static void keep_status(struct follower *follower, int status) {
    if (status >= 0 || follower->status < 0)
        return;
    follower->status = status;
    follower->error = error_save();
}

static void forget_stacks(struct follower *follower) {
    for (size_t i = 0; i < follower->stacks.capacity; i++) {
        struct stacks *stacks = (void *)follower->stacks.slots[i].value;
        for (size_t j = 0; stacks && j < stacks->open.capacity; j++) {
            for (struct call *call = (void *)stacks->open.slots[j].value, *outer; call;
                 call = outer) {
                outer = call->outer;
                free(call);
            }
        }
        if (stacks) {
            vec_each (entry, &stacks->entries)
                free(entry->note);
            map_free(&stacks->open);
            vec_free(&stacks->entries);
        }
        free(stacks);
    }
    map_free(&follower->stacks);
    follower->open_count = 0;
}

static void approaches(void *context, const struct tracefmt_event *event, uint64_t ticks) {
    struct follower *follower = context;
    if (follower->hand && hand_piece(follower->hand) != follower->piece) {
        follower->piece = hand_piece(follower->hand);
        follower->window.event = 0;
        forget_stacks(follower);
    }
    follower->latest_event = event->number;
    follower->recent[event->number % RECENT_EVENTS] =
        (struct approach){event->number, ticks, event->task, event->kind == TRACEFMT_EVENT_SIGNAL};
}

static bool is_wanted(const struct call_question *question, const struct outline_process *process,
                      uint64_t event) {
    if (outline_is_chosen(process, question->process))
        return true;
    const struct outline_process *child =
        question->has_ancestors ? outline_process_at(question->replay.outline, question->process.id,
                                                     question->process.first_event ?: UINT64_MAX)
                                : NULL;
    while (child && child->parent != process)
        child = child->parent;
    return child && event <= child->first_event;
}

static bool find_scene(struct follower *follower, const struct tap_note *note,
                       struct scene *scene) {
    uint64_t event = note->event ?: follower->latest_event;
    scene->approach = &follower->recent[event % RECENT_EVENTS];
    const struct outline_thread *thread =
        outline_thread_at(follower->question->replay.outline, scene->approach->thread, event - 1);
    if (follower->status < 0 || !thread || !is_wanted(follower->question, thread->process, event))
        return false;
    const struct outline_space *space = outline_thread_space(thread, event - 1);
    scene->process = thread->process;
    scene->stacks = map_get_pointer(&follower->stacks, (uintptr_t)space);
    if (!scene->stacks) {
        scene->stacks = alloc_zeroed(sizeof *scene->stacks);
        scene->stacks->next_id = space->first_event * 0x9e3779b97f4a7c15; /* Far from all others. */
        map_put_pointer(&follower->stacks, (uintptr_t)space, scene->stacks);
    }
    return true;
}

static uint64_t return_address_of(const struct tap_note *note) {
    uint64_t address;
    memcpy(&address, ((const struct tap_copy *)(note + 1))->bytes, sizeof address);
    return address;
}

static bool capture_the_same(const struct tap_captures *a, const struct tap_captures *b) {
    return a->list.count == b->list.count &&
           memcmp(a->list.items, b->list.items, a->list.count * sizeof *a->list.items) == 0;
}

/* `note` is NULL for those that have not returned. It is as the innermost has planned it. */
static void end_calls(struct follower *follower, const struct scene *scene, uint64_t slot,
                      const struct tap_note *note) {
    struct call *call = map_get_pointer(&scene->stacks->open, slot);
    const struct callee *innermost = call->callee;
    map_remove(&scene->stacks->open, slot);
    for (struct call *outer; call; call = outer) {
        const struct callee *callee = call->callee;
        struct call_end end = {scene->approach->event, note, sizeof *note, true};
        if (note && note->size == sizeof *note + callee->on_return.bytes &&
            capture_the_same(&callee->on_return, &innermost->on_return))
            end.size = note->size;
        if (callee->may_drop_result)
            end.has_result = code_may_use_result(callee->binary, call->return_address - call->bias);
        if (follower->status == 0 && call->is_listed &&
            hand_owns(follower->hand, scene->approach->thread, end.event))
            keep_status(follower, follower->watcher->end(follower->watcher->context, call, &end));
        outer = call->outer;
        follower->open_count -= call->is_listed;
        free(call);
    }
}

static void drop_entry(struct stacks *stacks, size_t index) {
    free(stacks->entries.items[index].note);
    vec_remove(&stacks->entries, index, 1);
}

static void ended(void *context, tracee_address slot, const struct tap_note *note) {
    struct follower *follower = context;
    struct scene scene;
    if (!find_scene(follower, note, &scene))
        return;
    for (size_t i = scene.stacks->entries.count; i-- > 0;)
        if (scene.stacks->entries.items[i].slot == slot)
            drop_entry(scene.stacks, i);
    const struct call *call = map_get_pointer(&scene.stacks->open, slot);
    if (!call)
        return;
    bool returns = note->kind == TAP_RETURNED && call->return_address == return_address_of(note);
    end_calls(follower, &scene, slot, returns && call->process == scene.process ? note : NULL);
}

/* The thread's latest for that callee, or NULL. */
static const struct entry *find_entry(const struct scene *scene, const struct callee *callee) {
    for (size_t i = scene->stacks->entries.count; i-- > 0;) {
        const struct entry *entry = &scene->stacks->entries.items[i];
        if (entry->callee == callee && entry->thread == scene->approach->thread)
            return entry;
    }
    return NULL;
}

/* The kernel makes a handler's frame with no call, perhaps where a longjmp has left an earlier one.
 */
static bool starts_handler(const struct follower *follower, const struct scene *scene,
                           const struct call *open, const struct tap_note *note) {
    const struct approach *now = scene->approach;
    const struct approach *last = &follower->recent[(now->event - 1) % RECENT_EVENTS];
    return last->is_signal && last->event == now->event - 1 && last->thread == now->thread &&
           note->ticks == now->ticks && open->place.event < last->event && !open->has_faulted;
}

/* A call would have ended what was open in the slot, so any that is has come here by a jump. */
static void enter(struct follower *follower, const struct scene *scene, const struct callee *callee,
                  const struct tap_note *note) {
    struct entry entry = {callee,
                          scene->approach->thread,
                          note->general[RSP],
                          return_address_of(note),
                          note->is_unwatched || callee->has_moving_stack,
                          NULL};
    struct call *open = map_get_pointer(&scene->stacks->open, entry.slot);
    if (open && (open->return_address != entry.return_address ||
                 starts_handler(follower, scene, open, note))) {
        end_calls(follower, scene, entry.slot, NULL);
    } else if (open && open->callee == callee && (callee->loops_to_entry || open->has_faulted)) {
        open->has_faulted = false;
        return;
    }
    const struct entry *earlier = callee->loops_to_entry ? find_entry(scene, callee) : NULL;
    if (earlier) /* As in Go, once it has grown its stack. */
        drop_entry(scene->stacks, earlier - scene->stacks->entries.items);
    if (callee->has_early_arguments)
        entry.note = alloc_copy(note, note->size);
    vec_push(&scene->stacks->entries, entry);
}

static struct place find_place(struct follower *follower, const struct approach *approach,
                               const struct tap_note *note, uint64_t pc) {
    struct place place = {PLACE_EXACT, approach->event - 1, .ticks = note->ticks - approach->ticks,
                          .thread = approach->thread, .pc = pc};
    bool is_new = place.event != follower->window.event || place.ticks != follower->window.ticks;
    if (is_new)
        map_free(&follower->arrivals);
    else /* Few windows have a second, so the first is entered only now. */
        map_put(&follower->arrivals, follower->window.pc, follower->window.steps + 1);
    place.steps = map_get(&follower->arrivals, pc);
    return follower->window = place;
}

static bool is_within(const struct call_question *question, const struct place *place) {
    return bound_compare(&question->from, place) >= 0 &&
           (!question->to.place.event || bound_compare(&question->to, place) <= 0);
}

static void begin_call(struct follower *follower, const struct scene *scene, struct call call,
                       const struct tap_note *note) {
    const struct entry *entry = find_entry(scene, call.callee);
    if (!entry && !call.callee->inlined)
        return; /* A loop has its head here. */
    bool may_end = entry && !entry->is_unwatched;
    call.is_listed = is_within(follower->question, &call.place);
    call.id = scene->stacks->next_id++;
    call.return_address = entry ? entry->return_address : 0;
    if (call.is_listed && hand_owns(follower->hand, call.place.thread, scene->approach->event))
        keep_status(follower,
                    follower->watcher->begin(follower->watcher->context, &call,
                                             entry && entry->note ? entry->note : note, may_end));
    if (may_end) {
        call.outer = map_get_pointer(&scene->stacks->open, entry->slot);
        map_put_pointer(&scene->stacks->open, entry->slot, alloc_copy(&call, sizeof call));
        follower->open_count += call.is_listed;
    }
    if (entry)
        drop_entry(scene->stacks, entry - scene->stacks->entries.items);
}

static void reached(void *context, struct tap *tap, const struct tap_note *note, bool has_faulted) {
    struct follower *follower = context;
    const struct site *site = (const struct site *)tap;
    struct scene scene;
    if (!find_scene(follower, note, &scene))
        return;
    if (site->entered)
        enter(follower, &scene, site->entered, note);
    if (site->stopped.count == 0)
        return;
    const uint64_t *general = note->general;
    struct call call = {
        .place = find_place(follower, scene.approach, note, site->address + note->base),
        .process = scene.process,
        .words = {general[RDI], general[RSI], general[RDX], general[RCX]},
        .bias = note->base,
        .has_faulted = has_faulted,
    };
    vec_each (callee, &site->stopped) {
        call.callee = *callee;
        call.place.inlined = call.callee->inlined;
        begin_call(follower, &scene, call, note);
    }
}

static const struct map *find_taps(void *context, const struct mapping *mapping, uint64_t *bias) {
    const struct follower *follower = context;
    const struct searched_file *file =
        callees_in(follower->question->callees, mapping->object->content, mapping->object->name);
    return searched_file_bias(file, mapping, bias) ? &file->sites : NULL;
}

/* Past the last place, it goes on only for the results. */
static bool is_over(const struct follower *follower, uint64_t event) {
    uint64_t last = follower->question->to.place.event;
    return last && event > last && follower->open_count == 0;
}

static bool wants(void *context, uint32_t process, const struct tracefmt_event *event) {
    (void)process;
    const struct follower *follower = context;
    return follower->status < 0 || is_over(follower, event->number);
}

static int arrived(void *context, struct task *task, uint32_t process,
                   const struct tracefmt_event *event) {
    (void)task, (void)process;
    struct follower *follower = context;
    follower->is_done = follower->status < 0 || is_over(follower, event->number);
    return follower->is_done ? error_set(ECANCELED, "no later call is wanted") : 0;
}

int calls_follow(const struct call_question *question, const struct replay_options *replay,
                 const struct call_watcher *watcher) {
    AUTO_FREE struct follower *follower = alloc_zeroed(sizeof *follower);
    follower->question = question;
    follower->watcher = watcher;
    follower->hand = replay->hand;
    struct replay_options options = *replay;
    options.taps = &(struct replay_taps){{follower, find_taps, reached, ended}, approaches};
    options.observer = &(struct replay_observer){follower, wants, .arrived = arrived};
    options.unbuffered = !options.setup.checks_ticks; /* Only a stop then tells an event's ticks. */
    struct replay_part part = {question->process, .first_event = question->from.place.event,
                               .has_ancestors = question->has_ancestors};
    int verdict = replay_trace(&options, part);
    forget_stacks(follower);
    map_free(&follower->arrivals);
    if (follower->status < 0)
        error_restore(&follower->error);
    return follower->status ?: follower->is_done ? REPLAY_MATCHED : verdict;
}
