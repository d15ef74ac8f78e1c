#include "engine/access_log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/client.h"
#include "engine/excursion.h"
#include "tracee/inject.h"
#include "translate/trail.h"

/* It lies where a trail would, and ends in a page that faults. It fits in a CPU's own cache. */
enum { LOG_BYTES = 1 << 19, LOG_ROOM = LOG_BYTES - PAGE_BYTES };

struct access_log {
    struct client client;
    const struct access_reader *reader;
    uint8_t *memory; /* All tasks share it, since one runs at a time. */
    uint64_t tick_base;
    int status; /* Of a step's notes, which cannot fail by themselves. */
};

static void destroy(struct client *client) {
    struct access_log *log = (struct access_log *)client;
    if (log->memory)
        munmap(log->memory, LOG_BYTES);
    free(log);
}

static tracee_address start_in(const struct task *task) {
    return task_low(task, LOW(TRAIL_IDS));
}

static int start_image(struct client *client, struct task *task) {
    struct access_log *log = (struct access_log *)client;
    AUTO_CLOSE int fd = memfd_create("reprise-accesses", MFD_CLOEXEC);
    void *memory = fd < 0 || ftruncate(fd, LOG_BYTES)
                       ? MAP_FAILED
                       : mmap(NULL, LOG_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return error_from_errno("cannot make room for the log of accesses");
    log->memory = memory;
    int remote = inject_descriptor(task, fd, O_RDWR);
    TRY(remote);
    struct injected_call calls[] = {
        {SYS_mmap,
         {start_in(task), LOG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, remote}},
        {SYS_mprotect, {start_in(task) + LOG_ROOM, PAGE_BYTES, PROT_NONE}},
        {SYS_close, {remote}},
    };
    return (int)inject_calls(task, calls, ARRAY_LENGTH(calls));
}

static int hand_over(struct access_log *log, struct task *task, tracee_address cursor) {
    uint64_t used = cursor - start_in(task);
    TRY(log->status);
    if (used > LOG_ROOM)
        return error_set(EFAULT, "the program has overwritten reprise's memory at %#lx",
                         start_in(task));
    return log->reader->follow(
        log->reader->context,
        &(struct access_notes){task, log->memory, log->memory + used, log->tick_base});
}

static void set_out(struct client *client, struct task *task, struct excursion *excursion) {
    ((struct access_log *)client)->tick_base = task->ticks + excursion->budgets[1];
    excursion->cursor = start_in(task);
}

static int come_back(struct client *client, struct task *task, const struct excursion *excursion) {
    return hand_over((struct access_log *)client, task, excursion->cursor);
}

static bool is_full(const struct task *task) {
    tracee_address end = start_in(task) + LOG_ROOM;
    return task->stop == TASK_SIGNALLED && task->signal.si_signo == SIGSEGV &&
           signal_is_fault(&task->signal) &&
           (uintptr_t)task->signal.si_addr - end < sizeof(struct access_note) &&
           end - task->kernel.r10 < sizeof(struct access_note);
}

static int run_on(struct client *client, struct task *task, enum task_run_mode mode,
                  bool interruptible) {
    while (is_full(task)) {
        TRY(hand_over((struct access_log *)client, task, task->kernel.r10));
        struct tracefmt_registers reached;
        registers_from_kernel(&reached, &task->kernel);
        reached.general[R10] = start_in(task);
        TRY(task_run(task, &reached, mode, interruptible));
        task->moved = true;
    }
    return 0;
}

static void hand_over_one(struct access_log *log, struct task *task,
                          const struct access_note *note) {
    const uint8_t *start = (const uint8_t *)note;
    struct access_notes notes = {task, start, start + note_bytes(note->kind), task->ticks};
    if (log->status == 0)
        log->status = log->reader->follow(log->reader->context, &notes);
}

static void note_step(struct client *client, struct task *task,
                      const struct tracefmt_registers *before, const struct stop *stop) {
    struct access_log *log = (struct access_log *)client;
    const struct instruction *instruction = &stop->instruction;
    const uint64_t *general = before->general;
    bool failed = stop->kind == STOP_FAULT || stop->kind == STOP_SIGNAL;
    if (instruction->length == 0 || (failed && task->registers.pc == instruction->pc))
        return;
    struct memory_accesses accesses;
    operands_find_accesses(instruction, &accesses);
    int condition = operands_move_condition(instruction);
    if (condition >= 0 && !operands_condition_holds(condition, before->flags))
        return;
    vec_each (access, &accesses) {
        struct access_note note = {access_address(*access, before), .count = general[RCX]};
        if (note_describe_access(&note, instruction, access))
            hand_over_one(log, task, &note);
    }
    struct access_note note = {general[RAX], .stack = general[RSP],
                               .arguments = {general[RDI], general[RSI], general[RDX]}};
    if (!note_describe_transfer(&note, instruction))
        return;
    if (note.kind == NOTE_CALL || note.kind == NOTE_JUMP)
        note.value = task->registers.pc;
    hand_over_one(log, task, &note);
}

void engine_log_accesses(struct engine *engine, const struct access_reader *reader) {
    struct access_log *log = alloc_zeroed(sizeof *log);
    log->client =
        (struct client){&access_log_instrument, start_image,       set_out, come_back, run_on,
                        .stepped = note_step,   .destroy = destroy};
    log->reader = reader;
    engine_set_client(engine, &log->client);
}
