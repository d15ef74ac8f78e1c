/* Watches a replay for the events that calls and returns do not explain: new threads and programs,
 * signals, and the bounds of what counts. */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "base/alloc.h"
#include "base/error.h"
#include "replay/spread/hand.h"
#include "report/profile/phrase.h"
#include "report/profile/profile.h"
#include "syscall/effects.h"
#include "tracee/memory.h"

struct follower {
    struct profile *profile;
    const struct hand *hand; /* Or NULL. */
    struct phrase_book *phrases;
    struct map stacks; /* By thread. */
    /* Of the latest event, whose thread is the one that runs. */
    uint32_t thread, process;
    struct call_stack *stack;
    tracee_address stack_on_arrival;
    uint64_t ticks;
    bool is_done;
};

struct call_node *profile_root_for(struct profile *profile, const char *program) {
    struct call_node *root = profile->tree.first_root;
    while (root && strcmp(root->function->symbol, program) != 0)
        root = root->next_sibling;
    if (root)
        return root;
    return call_tree_child(
        &profile->tree, NULL,
        functions_add(&profile->functions, NULL, 0, alloc_printf("%s", program)));
}

static struct call_stack *stack_of(struct follower *follower, uint32_t thread) {
    struct call_stack *stack = map_get_pointer(&follower->stacks, thread);
    if (!stack) {
        stack = alloc_zeroed(sizeof *stack);
        stack->tree = &follower->profile->tree;
        stack->counts_transfers = follower->profile->options->format->counts_transfers;
        call_stack_start(stack, profile_root_for(follower->profile, ""), NULL);
        map_put_pointer(&follower->stacks, thread, stack);
    }
    return stack;
}

static void forget_thread(struct follower *follower, uint32_t thread) {
    struct call_stack *stack = map_get_pointer(&follower->stacks, thread);
    if (stack)
        call_stack_free(stack);
    free(stack);
    map_remove(&follower->stacks, thread);
    follower->stack = NULL;
}

static void *describe(void *context, struct task *task, const struct stretch *stretch) {
    const struct follower *follower = context;
    return passage_for(follower->profile, task, follower->process, stretch);
}

static void follow(void *context, const struct trail_notes *notes) {
    const struct follower *follower = context;
    phrase_book_follow(follower->phrases, follower->stack, notes);
}

static struct passage *place_of(struct follower *follower, struct task *task, tracee_address pc) {
    return describe(follower, task, &(struct stretch){.pc = pc, .shapes = (const uint8_t[1]){0}});
}

static bool is_sigreturn(const struct tracefmt_event *event) {
    return event->code == SYS_rt_sigreturn &&
           (event->kind == TRACEFMT_EVENT_SYSCALL || event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY);
}

static bool interrupts(const struct tracefmt_event *event) {
    return event->kind == TRACEFMT_EVENT_SIGNAL || event->kind == TRACEFMT_EVENT_PREEMPTION;
}

static bool makes_task(const struct tracefmt_event *event) {
    return effect_find(event, TRACEFMT_EFFECT_SPAWN) || effect_find(event, TRACEFMT_EFFECT_IMAGE);
}

static bool wants(void *context, uint32_t process, const struct tracefmt_event *event) {
    struct follower *follower = context;
    const struct profile_options *options = follower->profile->options;
    if (!follower->stack || follower->thread != event->task)
        follower->stack = stack_of(follower, event->task);
    follower->thread = event->task;
    follower->process = process;
    const struct outline_thread *thread =
        outline_thread_at(options->outline, event->task, event->number);
    follower->stack->weight = event->number > options->from_event && thread &&
                              outline_is_chosen(thread->process, options->process) &&
                              hand_owns(follower->hand, event->task, event->number);
    follower->ticks += event->ticks * follower->stack->weight;
    return perf_maps_watch(follower->profile->perf_maps, process, event) || interrupts(event) ||
           is_sigreturn(event) || makes_task(event) || event->kind == TRACEFMT_EVENT_EXIT ||
           event->number == options->from_event || event->number == options->to_event;
}

static int arrived(void *context, struct task *task, uint32_t process,
                   const struct tracefmt_event *event) {
    struct follower *follower = context;
    if (follower->hand && follower->profile->perf_maps->has_any)
        return error_set(ENOTSUP, "a perf map may name code that another piece has run");
    follower->stack_on_arrival = task->registers.general[RSP];
    if (interrupts(event) && event->reach != TRACEFMT_REACH_NOWHERE)
        call_stack_arrive(follower->stack, place_of(follower, task, task->registers.pc));
    if (is_sigreturn(event))
        call_stack_leave_handler(follower->stack, follower->stack_on_arrival);
    perf_maps_take(follower->profile->perf_maps, task, process, event);
    return 0;
}

static int enter_handler(struct follower *follower, struct task *task) {
    struct {
        uint64_t restorer, flags, link;
        stack_t alternate;
    } frame;
    tracee_address rsp = task->registers.general[RSP];
    if (rsp == follower->stack_on_arrival) /* The frame did not fit. */
        return 0;
    TRY(memory_read_all(task, rsp, &frame, sizeof frame));
    struct handler_entry entry = {
        .interrupted_stack = follower->stack_on_arrival,
        .stack = rsp,
        .alternate_stack = (uintptr_t)frame.alternate.ss_sp,
        .handler = place_of(follower, task, task->registers.pc)->function,
        .restorer = place_of(follower, task, frame.restorer)->function,
    };
    call_stack_enter_handler(follower->stack, &entry);
    return 0;
}

static void start_child(struct follower *follower, const struct tracefmt_effect *effect) {
    const struct call_stack *parent = follower->stack;
    struct call_stack *child = stack_of(follower, effect->spawn.task);
    struct tracefmt_registers registers;
    memcpy(&registers, effect->data, sizeof registers);
    call_stack_start(child, parent->frames.items[0].node,
                     effect->spawn.flags & TRACEFMT_SPAWN_SHARES_MEMORY ? parent : NULL);
    if (registers.general[RSP] == follower->stack_on_arrival)
        call_stack_copy_frames(child, parent);
}

static void start_program(struct follower *follower, const struct tracefmt_effect *effect) {
    AUTO_FREE char *path = alloc_checked(strndup(effect->size ? effect->data : "", effect->size));
    forget_thread(follower, follower->thread);
    follower->thread = effect->image.task;
    follower->stack = stack_of(follower, follower->thread);
    call_stack_start(follower->stack, profile_root_for(follower->profile, basename(path)), NULL);
}

static int left(void *context, struct task *task, uint32_t process,
                const struct tracefmt_event *event) {
    (void)process;
    struct follower *follower = context;
    for (size_t i = 0; i < event->effect_count; i++) {
        if (event->effects[i].kind == TRACEFMT_EFFECT_SPAWN)
            start_child(follower, &event->effects[i]);
        if (event->effects[i].kind == TRACEFMT_EFFECT_IMAGE)
            start_program(follower, &event->effects[i]);
    }
    if (event->kind == TRACEFMT_EVENT_SIGNAL && event->result == TRACEFMT_SIGNAL_HANDLED)
        TRY(enter_handler(follower, task));
    if (event->kind == TRACEFMT_EVENT_EXIT)
        forget_thread(follower, follower->thread);
    follower->is_done = !follower->hand && event->number == follower->profile->options->to_event;
    return follower->is_done ? error_set(ECANCELED, "the profile is complete") : 0;
}

int profile_follow_replay(struct profile *profile, uint64_t *ticks) {
    struct follower follower = {
        .profile = profile,
        .hand = profile->options->replay.hand,
        .phrases = phrase_book_create(&profile->tree, profile->options->format->counts_transfers),
    };
    struct replay_options options = profile->options->replay;
    struct trail_reader trail = {&follower, describe, follow};
    options.observer = &(struct replay_observer){&follower, wants, arrived, left, .trail = &trail};
    const struct profile_options *wanted = profile->options;
    options.outline = wanted->outline;
    int verdict = replay_trace(&options, (struct replay_part){wanted->process, wanted->from_event,
                                                              wanted->to_event, false});
    phrase_book_close(follower.phrases);
    for (size_t i = 0; i < follower.stacks.capacity; i++) {
        struct call_stack *stack = (void *)follower.stacks.slots[i].value;
        if (stack)
            call_stack_free(stack);
        free(stack);
    }
    map_free(&follower.stacks);
    *ticks = follower.ticks;
    return follower.is_done ? REPLAY_MATCHED : verdict;
}
