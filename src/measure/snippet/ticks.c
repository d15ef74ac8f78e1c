/* Runs an image under an engine. `soft` needs pages of its own at fixed addresses. `step` needs
 * none, so it takes over wherever those could be in the snippet's way. */
#include <sys/syscall.h>

#include "base/alloc.h"
#include "measure/snippet/run.h"

enum walk_end { WALK_GOING, WALK_FINISHED, WALK_CRASHED, WALK_NEEDS_STEP, WALK_LATE };

struct walk {
    enum walk_end end;
    uint64_t ticks;
    tracee_address last_pc; /* Under `step`, the last instruction of the snippet that began. */
};

/* Such a call could take the translator's pages, or change code behind its back. */
static bool changes_mappings(const struct task *child, const struct stop *stop) {
    static const int calls[] = {SYS_mmap,          SYS_munmap,  SYS_mremap, SYS_mprotect,
                                SYS_pkey_mprotect, SYS_madvise, SYS_brk,    SYS_shmat};
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        if ((int)child->registers.general[RAX] == calls[i])
            return true;
    return stop->legacy_call;
}

static int make_call(struct task *child, const struct stop *stop) {
    if (stop->kind == STOP_SYSCALL)
        child->registers.pc -= SYSCALL_LENGTH;
    TRY(snippet_child_call(child, &child->registers));
    registers_from_kernel(&child->registers, &child->kernel);
    return 0;
}

static int advance(struct engine *engine, bool translates, struct task *child,
                   const struct snippet_image *image, struct walk *walk) {
    struct stop stop = {0};
    if (snippet_image_contains(image, child->registers.pc))
        walk->last_pc = child->registers.pc;
    TRY(translates ? engine_run(engine, child, NO_TICK_LIMIT, &stop)
                   : engine_step(engine, child, &stop));
    if (stop.kind == STOP_FAULT) {
        bool at_end = stop.signal.si_signo == SIGTRAP && child->registers.pc == image->end_pc;
        walk->end = at_end ? WALK_FINISHED : WALK_CRASHED;
    } else if (stop.kind == STOP_SYSCALL || stop.kind == STOP_BEFORE_SYSCALL) {
        if (!translates || !changes_mappings(child, &stop))
            return make_call(child, &stop);
        walk->end = WALK_NEEDS_STEP;
    }
    return 0;
}

static int walk_image(struct snippet_bench *bench, const struct snippet_image *image,
                      struct engine_setup setup, struct walk *walk) {
    bool translates = setup.counter == COUNTER_SOFT;
    *walk = (struct walk){0};
    struct task *child;
    TRY(snippet_child_start(bench, image, translates, &child));
    setup.intercepts = 0; /* cpuid and its like must answer as they do in the native run. */
    struct engine *engine = engine_create(&setup, &bench->tracer);
    int status = engine_add_task(engine, child, NULL);
    if (status == 0)
        status = engine_start_image(engine, child);
    while (status == 0 && walk->end == WALK_GOING) {
        status = advance(engine, translates, child, image, walk);
        if (walk->end == WALK_GOING && snippet_bench_is_late(bench))
            walk->end = WALK_LATE;
    }
    walk->ticks = child->ticks;
    engine_remove_task(engine, child);
    tracer_remove(child);
    engine_destroy(engine);
    return status;
}

int snippet_count_ticks(struct snippet_bench *bench, const struct snippet_image *image,
                        struct engine_setup *setup, uint64_t *ticks) {
    struct walk walk = {.end = WALK_NEEDS_STEP};
    bool wanted_soft = setup->counter == COUNTER_SOFT;
    if (wanted_soft && !snippet_image_uses_reserved(image))
        TRY(walk_image(bench, image, *setup, &walk));
    if (walk.end == WALK_NEEDS_STEP) {
        setup->counter = COUNTER_STEP;
        TRY(walk_image(bench, image, *setup, &walk));
    }
    const char *name = image->source->name;
    if (walk.end == WALK_LATE)
        return error_hint(error_set(ETIMEDOUT,
                                    "%s finished, but counting its ticks with '%s' timed out", name,
                                    counter_names[setup->counter]),
                          "raise --timeout or lower -n%s",
                          wanted_soft && setup->counter == COUNTER_STEP
                              ? "\n'soft' is much faster, but cannot serve a snippet that changes "
                                "its mappings or declares one of the translator's addresses"
                              : "");
    if (walk.end != WALK_FINISHED)
        return error_hint(
            error_set(EFAULT, "%s did not reach its end in the run that counts ticks", name),
            "make it do the same every time");
    *ticks = walk.ticks;
    return 0;
}

uint64_t snippet_find_departure(struct snippet_bench *bench, const struct snippet_image *image,
                                const struct engine_setup *setup) {
    struct engine_setup stepping = *setup;
    stepping.counter = COUNTER_STEP;
    struct walk walk;
    return walk_image(bench, image, stepping, &walk) == 0 && walk.end == WALK_CRASHED ? walk.last_pc
                                                                                      : 0;
}
