/* Hides the vdso of a new image where the runtime can call it. */
#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "engine/backend.h"
#include "engine/buffer.h"

static const char *const names[VDSO_FUNCTIONS] = {
    [VDSO_CLOCK_GETTIME] = "__vdso_clock_gettime",
    [VDSO_CLOCK_GETRES] = "__vdso_clock_getres",
    [VDSO_GETTIMEOFDAY] = "__vdso_gettimeofday",
    [VDSO_TIME] = "__vdso_time",
    [VDSO_GETCPU] = "__vdso_getcpu",
};

/* Every 64-bit process has the same one, so our own tells where its functions are. */
void vdso_find_functions(uint32_t addresses[VDSO_FUNCTIONS]) {
    void *own = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!own)
        return;
    for (int i = 0; i < VDSO_FUNCTIONS; i++) {
        uint64_t offset = (uintptr_t)dlsym(own, names[i]) - getauxval(AT_SYSINFO_EHDR);
        addresses[i] = offset < VDSO_REACH ? USUAL_VDSO + offset : 0;
    }
    dlclose(own);
}

int shortcut_keep_vdso(struct engine *engine, struct task *task, tracee_address code,
                       const struct range *parts, size_t count, struct injected_call *calls) {
    if (engine->backend != &translated_backend || engine->vdso == VDSO_LOST)
        return 0;
    uint64_t shift = task_low(task, LOW(USUAL_VDSO)) - code;
    for (size_t i = 0; i < count; i++) {
        uint64_t length = parts[i].end - parts[i].start;
        calls[i] = (struct injected_call){SYS_mremap,
                                          {parts[i].start, length, length,
                                           MREMAP_MAYMOVE | MREMAP_FIXED, parts[i].start + shift}};
    }
    if (engine->vdso == VDSO_KEPT)
        return (int)count;
    /* The first image shows whether this kernel lets it move. */
    bool fits = code - parts->start <= VDSO_REACH && parts[count - 1].end - code <= VDSO_REACH;
    engine->vdso = fits && inject_calls(task, calls, count) >= 0 ? VDSO_KEPT : VDSO_LOST;
    return 0;
}
