#include "cli/dump_threads.h"

#include <string.h>

#include "base/alloc.h"

static void forget_arguments(struct dump_thread *thread) {
    vec_each (effect, &thread->displayed)
        free((void *)effect->data);
    thread->displayed.count = 0;
}

/* A thread that no event created is the first of its process. */
static struct dump_thread *find_thread(struct dump_threads *threads, uint32_t tid) {
    struct dump_thread *thread = map_get_pointer(&threads->by_tid, tid);
    if (!thread) {
        thread = alloc_zeroed(sizeof *thread);
        thread->pid = tid;
        map_put_pointer(&threads->by_tid, tid, thread);
    }
    return thread;
}

static void set_program(struct dump_thread *thread, const char *path, size_t size) {
    AUTO_FREE char *whole = alloc_checked(strndup(size ? path : "", size));
    free(thread->program);
    thread->program = alloc_checked(strdup(basename(whole)));
}

static void follow_effect(struct dump_threads *threads, struct dump_thread *thread,
                          const struct tracefmt_effect *effect) {
    if (effect->kind == TRACEFMT_EFFECT_SPAWN) {
        struct dump_thread *child = find_thread(threads, (uint32_t)effect->spawn.task);
        child->pid = (uint32_t)effect->spawn.process;
        forget_arguments(child);
        set_program(child, thread->program, thread->program ? strlen(thread->program) : 0);
    } else if (effect->kind == TRACEFMT_EFFECT_IMAGE) {
        /* A thread that calls exec carries on under its process's id. */
        set_program(thread, effect->data, effect->size);
        set_program(find_thread(threads, thread->pid), effect->data, effect->size);
    }
}

static void keep_arguments(struct dump_thread *thread, const struct tracefmt_event *event) {
    forget_arguments(thread);
    for (size_t i = 0; i < event->effect_count; i++) {
        struct tracefmt_effect copy = event->effects[i];
        if (copy.kind != TRACEFMT_EFFECT_ARGUMENT)
            continue;
        copy.data = copy.size ? alloc_copy(copy.data, copy.size) : NULL;
        vec_push(&thread->displayed, copy);
    }
}

static void join_arguments(struct dump_threads *threads, const struct dump_thread *thread,
                           struct tracefmt_event *event) {
    threads->joined.count = 0;
    for (size_t i = 0; i < event->effect_count; i++)
        vec_push(&threads->joined, event->effects[i]);
    vec_each (effect, &thread->displayed)
        vec_push(&threads->joined, *effect);
    event->effects = threads->joined.items;
    event->effect_count = threads->joined.count;
}

const struct dump_thread *dump_threads_follow(struct dump_threads *threads,
                                              struct tracefmt_event *event) {
    struct dump_thread *thread = find_thread(threads, event->task);
    for (size_t i = 0; i < event->effect_count; i++)
        follow_effect(threads, thread, &event->effects[i]);
    if (event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY)
        keep_arguments(thread, event);
    else if (event->kind == TRACEFMT_EVENT_SYSCALL_EXIT)
        join_arguments(threads, thread, event);
    return thread;
}

void dump_threads_free(struct dump_threads *threads) {
    for (size_t i = 0; i < threads->by_tid.capacity; i++) {
        struct dump_thread *thread = (void *)(uintptr_t)threads->by_tid.slots[i].value;
        if (!thread)
            continue;
        forget_arguments(thread);
        vec_free(&thread->displayed);
        free(thread->program);
        free(thread);
    }
    map_free(&threads->by_tid);
    vec_free(&threads->joined);
}
