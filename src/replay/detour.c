/* Lets a debugger call the program's functions. The replay itself becomes the copy: it is saved
 * first, and brought back afterwards. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "replay/session_state.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

int session_begin_detour(struct session *session) {
    return session->before_detour
               ? 0
               : checkpoint_take(&session->history.cursor, &session->before_detour);
}

bool session_is_on_detour(const struct session *session) {
    return session->before_detour;
}

int session_end_detour(struct session *session) {
    struct checkpoint *saved = session->before_detour;
    if (!saved)
        return 0;
    session->before_detour = NULL;
    int status = history_return_to(&session->history, saved);
    checkpoint_free(&session->history.cursor, saved);
    return status;
}

typedef int64_t detour_call(struct replayed_thread *thread, const uint64_t *arguments);

static int64_t write_output(struct replayed_thread *thread, const uint64_t *arguments) {
    char bytes[PAGE_BYTES];
    if (arguments[0] != STDOUT_FILENO && arguments[0] != STDERR_FILENO)
        return -EBADF;
    size_t size = memory_read(thread->task, arguments[1], bytes, MIN(arguments[2], sizeof bytes));
    ssize_t written = write((int)arguments[0], bytes, size);
    return size == 0 && arguments[2] > 0 ? -EFAULT : written < 0 ? -errno : written;
}

/* A short count is allowed, so the first piece that has any bytes is enough. */
static int64_t write_pieces(struct replayed_thread *thread, const uint64_t *arguments) {
    uint64_t piece[3] = {arguments[0]};
    for (uint64_t i = 0; i < arguments[2] && piece[2] == 0; i++)
        if (memory_read_all(thread->task, arguments[1] + i * 2 * sizeof *piece, piece + 1,
                            2 * sizeof *piece) < 0)
            return -EFAULT;
    return write_output(thread, piece);
}

static int64_t map_memory(struct replayed_thread *thread, const uint64_t *arguments) {
    struct task *task = thread->task;
    uint64_t length = page_ceiling(arguments[1]);
    tracee_address address = space_find_room(task->space, USUAL_END, ZONE_START, length);
    if ((arguments[3] & (MAP_TYPE | MAP_ANONYMOUS | MAP_FIXED)) != (MAP_PRIVATE | MAP_ANONYMOUS) ||
        !address)
        return -ENOMEM;
    struct tracefmt_effect effect = {
        TRACEFMT_EFFECT_MAP,
        .map = {.address = address, .length = length, .protection = arguments[2]}};
    int64_t result = INJECT(task, SYS_mmap, address, length, arguments[2],
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1);
    if (result >= 0)
        space_apply(task->space, &effect, NULL);
    return result;
}

static int64_t protect_memory(struct replayed_thread *thread, const uint64_t *arguments) {
    struct tracefmt_effect effect = {
        TRACEFMT_EFFECT_PROTECT, .range = {arguments[0], page_ceiling(arguments[1]), arguments[2]}};
    if (space_is_reserved(thread->task->space, arguments[0], arguments[0] + arguments[1]))
        return -ENOMEM;
    int64_t result = INJECT(thread->task, SYS_mprotect, arguments[0], arguments[1], arguments[2]);
    if (result == 0)
        space_apply(thread->task->space, &effect, NULL);
    return result;
}

static int64_t get_process(struct replayed_thread *thread, const uint64_t *arguments) {
    (void)arguments;
    return thread->process;
}

static int64_t get_thread(struct replayed_thread *thread, const uint64_t *arguments) {
    (void)arguments;
    return thread->id;
}

static int64_t do_nothing(struct replayed_thread *thread, const uint64_t *arguments) {
    (void)thread, (void)arguments;
    return 0;
}

/* A break of 0 reads as a refusal, and malloc turns to mmap. */
static detour_call *const calls[] = {
    [SYS_write] = write_output,      [SYS_writev] = write_pieces, [SYS_mmap] = map_memory,
    [SYS_mprotect] = protect_memory, [SYS_munmap] = do_nothing,   [SYS_brk] = do_nothing,
    [SYS_getpid] = get_process,      [SYS_gettid] = get_thread,   [SYS_futex] = do_nothing,
};

static void answer_call(struct replayed_thread *thread, const struct stop *stop) {
    uint64_t *general = thread->task->registers.general, number = general[RAX];
    uint64_t arguments[CALL_ARGUMENTS];
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        arguments[i] = general[argument_registers[i]];
    general[RAX] = !stop->legacy_call && number < ARRAY_LENGTH(calls) && calls[number]
                       ? calls[number](thread, arguments)
                       : -ENOSYS;
}

/* Returns 1 if there is a reason to stop. */
static int run_once(struct session *session, struct replayed_thread *thread, bool step,
                    struct session_stop *result) {
    struct engine *engine = session->history.cursor.replayer.engine;
    struct stop stop;
    engine_set_traps(engine, &session->traps);
    TRY(step ? engine_step(engine, thread->task, &stop)
             : engine_run(engine, thread->task, NO_TICK_LIMIT, &stop));
    if (stop.kind == STOP_BEFORE_SYSCALL)
        TRY(cursor_enter_call(&session->history.cursor, thread->task, &stop));
    if (stop.kind == STOP_SYSCALL)
        answer_call(thread, &stop);
    if (stop.kind == STOP_INSTRUCTION)
        TRY(engine_run_intercepted(engine, thread->task, &stop));
    const struct watchpoint *watched = traps_find_slot(&session->traps, stop.watched);
    if (stop.kind == STOP_FAULT)
        *result = (struct session_stop){.reason = SESSION_FAULT, .signal = stop.signal.si_signo};
    else if (stop.kind == STOP_BREAKPOINT)
        *result = (struct session_stop){.reason = SESSION_BREAKPOINT};
    else if (watched)
        *result = (struct session_stop){.reason = SESSION_WATCHPOINT, .watchpoint = *watched};
    else
        return 0;
    return 1;
}

int session_run_detour(struct session *session, uint32_t thread, bool step,
                       struct session_stop *stop) {
    struct history *history = &session->history;
    struct replayed_thread *running;
    TRY(session_begin_detour(session));
    TRY(threads_find(&history->cursor.replayer, thread, &running));
    history_resume(history);
    *stop = (struct session_stop){.reason = SESSION_ARRIVED};
    int status = run_once(session, running, true, stop);
    while (status == 0 && !step && !history_is_interrupted(history))
        status = run_once(session, running, false, stop);
    if (status == 0 && !step)
        stop->reason = SESSION_INTERRUPTED;
    stop->thread = thread;
    history_pause(history);
    return MIN(status, 0);
}
