#include "record/life/image.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/prctl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/shortcut.h"
#include "record/events/draft.h"
#include "record/files/excuses.h"
#include "record/files/objects.h"
#include "record/files/served.h"
#include "record/life/privileges.h"
#include "record/life/unrecorded.h"
#include "record/state/scratch.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"
#include "tracee/vacate.h"

enum { CODE_SEGMENT_64 = 0x33 };

struct image {
    struct thread *thread;
    char *maps_text, *executable;
    VEC(struct procfs_mapping) mappings;
    uint64_t *stack; /* A copy, from the stack pointer up. */
    size_t stack_bytes;
    Elf64_auxv_t *auxv;                              /* Inside `stack`. */
    struct injected_call calls[MOST_INJECTED_CALLS]; /* Still to be made. */
    size_t call_count;
    VEC(uint64_t) dirty_pages;
};

void image_record_stack_limit(struct thread *thread) {
    struct rlimit limit;
    if (prlimit(thread->task->tid, RLIMIT_STACK, NULL, &limit) != 0) /* It may be another user's. */
        limit = procfs_limit(thread->task->tid, "Max stack size");
    DRAFT(thread->recorder, STACK_LIMIT, .range = {.length = limit.rlim_cur});
}

static int make_calls(struct image *image) {
    int64_t result = inject_calls(image->thread->task, image->calls, image->call_count);
    image->call_count = 0;
    return result < 0 ? (int)result : 0;
}

static int plan_call(struct image *image, struct injected_call call) {
    image->calls[image->call_count++] = call;
    return image->call_count == MOST_INJECTED_CALLS ? make_calls(image) : 0;
}

static int read_image(struct image *image) {
    struct task *task = image->thread->task;
    uint64_t sp = task->registers.general[RSP];
    if (!(image->maps_text = procfs_read(task->tid, "maps", NULL)))
        return -EIO;
    struct procfs_mapping mapping;
    for (char *rest = image->maps_text, *line; (line = strsep(&rest, "\n"));) {
        if (!procfs_parse_mapping(line, &mapping))
            continue;
        vec_push(&image->mappings, mapping);
        if (sp >= mapping.start && sp < mapping.end)
            image->stack_bytes = mapping.end - sp;
    }
    image->stack = alloc_zeroed(image->stack_bytes + sizeof(Elf64_auxv_t));
    TRY(memory_read_all(task, sp, image->stack, image->stack_bytes));
    /* The count of arguments, their pointers, and those of the environment. */
    uint64_t *word = image->stack + 1 + image->stack[0] + 1;
    while (*word++)
        continue;
    image->auxv = (Elf64_auxv_t *)word;
    return 0;
}

static void draft_command(const struct image *image) {
    const struct thread *thread = image->thread;
    VEC(char) text = {0};
    for (uint64_t i = 0; i <= image->stack[0]; i++) {
        const char *word = i == 0 ? image->executable
                                  : (char *)image->stack +
                                        (image->stack[i] - thread->task->registers.general[RSP]);
        memcpy(vec_extend(&text, strlen(word) + 1), word, strlen(word) + 1);
    }
    DRAFT(thread->recorder, IMAGE, .image.task = thread->task->tid, .data = text.items,
          .size = text.count);
    vec_free(&text);
}

static void start_space(struct thread *thread) {
    scratch_release(thread);
    space_release(thread->task->space);
    thread->task->space = space_create();
    thread->task->space->lane = thread->lane->number;
}

/* The kernel shows the arguments even of a program whose file it hides. */
char *image_record_empty(struct thread *thread, unsigned flags) {
    pid_t tid = thread->task->tid;
    size_t size = 0;
    AUTO_FREE char *arguments = procfs_read(tid, "cmdline", &size);
    AUTO_FREE char *executable = procfs_link(tid, -1);
    const char *path = *executable || !arguments ? executable : arguments;
    VEC(char) text = {0};
    memcpy(vec_extend(&text, strlen(path) + 1), path, strlen(path) + 1);
    if (arguments)
        memcpy(vec_extend(&text, size), arguments, size);
    start_space(thread);
    DRAFT(thread->recorder, IMAGE, .image = {tid, flags}, .data = text.items, .size = text.count);
    vec_free(&text);
    thread->id = tid;
    return alloc_printf("%s", path);
}

static void relocate_pointers(struct image *image, uint64_t start, uint64_t end, uint64_t shift) {
    uint64_t *pc = &image->thread->task->registers.pc;
    if (*pc >= start && *pc < end)
        *pc += shift;
    for (Elf64_auxv_t *entry = image->auxv; entry->a_type != AT_NULL; entry++)
        if ((entry->a_type == AT_PHDR || entry->a_type == AT_ENTRY || entry->a_type == AT_BASE) &&
            entry->a_un.a_val >= start && entry->a_un.a_val < end)
            entry->a_un.a_val += shift;
}

/* The maps file gives paths from the top of the mount namespace, not from the task's own root. */
static int open_module(const struct image *image, const struct procfs_mapping *mapping) {
    pid_t tid = image->thread->task->tid;
    int copy = served_open_copy(image->thread, mapping->start);
    if (copy >= 0)
        return copy;
    if (strcmp(mapping->name, image->executable) == 0 || strstr(mapping->name, "\\012"))
        return procfs_open(tid, O_RDONLY, "exe");
    AUTO_FREE char *link = alloc_printf("/proc/%d/root", tid);
    char root[PATH_MAX];
    ssize_t length = readlink(link, root, sizeof root);
    bool is_inside = length > 1 && strncmp(mapping->name, root, length) == 0;
    return procfs_open(tid, O_RDONLY, "root%s", mapping->name + (is_inside ? length : 0));
}

static void draft_mapping(struct thread *thread, const struct procfs_mapping *mapping,
                          struct object *object, unsigned flags) {
    DRAFT_MAP(thread->recorder, object, mapping->start, mapping->end - mapping->start,
              mapping->protection, flags, object ? object->id : 0, object ? mapping->offset : 0);
}

/* The `count` mappings are a file's segments and their zero-filled ends. */
static int record_module(struct image *image, struct procfs_mapping *mappings, size_t count) {
    struct thread *thread = image->thread;
    uint64_t start = mappings->start, end = mappings[count - 1].end;
    AUTO_CLOSE int fd = open_module(image, mappings);
    TRY(fd);
    struct object *object;
    excuses_note_openings(thread->recorder, fd);
    TRY(objects_for_file(thread->recorder, fd, mappings->name, false, &object));
    Elf64_Ehdr header = {0};
    bool movable = pread(fd, &header, sizeof header, 0) == sizeof header && header.e_type == ET_DYN;
    uint64_t address = movable ? objects_stable_address(thread->task->space, fd, end - start) : 0;
    uint64_t shift = address ? address - start : 0;
    relocate_pointers(image, start, end, shift);
    for (struct procfs_mapping *mapping = mappings; mapping < mappings + count; mapping++) {
        uint64_t length = mapping->end - mapping->start;
        if (shift)
            TRY(plan_call(image, (struct injected_call){SYS_mremap,
                                                        {mapping->start, length, length,
                                                         MREMAP_MAYMOVE | MREMAP_FIXED,
                                                         mapping->start + shift}}));
        mapping->start += shift;
        mapping->end += shift;
        draft_mapping(thread, mapping, mapping->inode ? object : NULL, 0);
        /* Exec zeroes what lies past a segment's data in its last page. */
        if (mapping->inode && (mapping->protection & PROT_WRITE))
            vec_push(&image->dirty_pages, mapping->end - PAGE_BYTES);
    }
    return 0;
}

static int hide_vdso(struct image *image, const struct procfs_mapping *mappings, size_t count) {
    enum { MOST_PARTS = 4 };
    struct range parts[MOST_PARTS];
    struct injected_call moves[MOST_PARTS];
    tracee_address code = 0;
    for (size_t i = 0; count <= MOST_PARTS && i < count; i++) {
        parts[i] = (struct range){mappings[i].start, mappings[i].end};
        code = mappings[i].protection & PROT_EXEC ? mappings[i].start : code;
    }
    const struct thread *thread = image->thread;
    int planned =
        code ? shortcut_keep_vdso(thread->lane->engine, thread->task, code, parts, count, moves)
             : 0;
    for (int i = 0; i < planned; i++)
        TRY(plan_call(image, moves[i]));
    struct injected_call unmap = {SYS_munmap,
                                  {mappings->start, mappings[count - 1].end - mappings->start}};
    return planned ? 0 : plan_call(image, unmap);
}

/* How many mappings from `first` belong together. */
static size_t group_length(const struct procfs_mapping *first, const struct procfs_mapping *end) {
    const struct procfs_mapping *next = first + 1;
    for (; next < end; next++) {
        bool adjoins = next->start == next[-1].end;
        if (procfs_is_vdso_part(first)
                ? !adjoins || !procfs_is_vdso_part(next)
                : !first->inode || (*next->name && next->inode != first->inode) ||
                      (!*next->name && next->start - next[-1].end > ZONE_STRIDE))
            break;
    }
    return next - first;
}

static int record_mappings(struct image *image) {
    struct thread *thread = image->thread;
    struct procfs_mapping *end = image->mappings.items + image->mappings.count;
    size_t count;
    for (struct procfs_mapping *mapping = image->mappings.items; mapping < end; mapping += count) {
        count = group_length(mapping, end);
        if (procfs_is_vdso_part(mapping))
            TRY(hide_vdso(image, mapping, count));
        else if (mapping->inode)
            TRY(record_module(image, mapping, count));
        else if (strcmp(mapping->name, "[stack]") == 0)
            draft_mapping(thread, mapping, NULL, TRACEFMT_MAP_GROWS_DOWN);
        else if ((int64_t)mapping->start >= 0 && strcmp(mapping->name, "[uprobes]") != 0)
            draft_mapping(thread, mapping, NULL, 0);
    }
    return 0;
}

/* The kernel keeps its own copy of the auxiliary vector, for /proc, PR_GET_AUXV and core files.
 * It can be replaced only along with all these addresses. That ends the planned calls. */
static int publish_auxv(struct image *image, size_t auxv_bytes) {
    struct task *task = image->thread->task;
    AUTO_FREE char *stat = procfs_read(task->tid, "stat", NULL);
    uint64_t auxv = task->registers.general[RSP] + ((char *)image->auxv - (char *)image->stack);
    struct prctl_mm_map map = {
        .start_code = procfs_stat_field(stat, 26),
        .end_code = procfs_stat_field(stat, 27),
        .start_stack = procfs_stat_field(stat, 28),
        .start_data = procfs_stat_field(stat, 45),
        .end_data = procfs_stat_field(stat, 46),
        .start_brk = procfs_stat_field(stat, 47),
        .brk = procfs_stat_field(stat, 47),
        .arg_start = procfs_stat_field(stat, 48),
        .arg_end = procfs_stat_field(stat, 49),
        .env_start = procfs_stat_field(stat, 50),
        .env_end = procfs_stat_field(stat, 51),
        .auxv = (void *)auxv,
        .auxv_size = auxv_bytes,
        .exe_fd = -1,
    };
    task->space->break_end = page_ceiling(map.brk);
    tracee_address spare = task_low(task, LOW_SPARE);
    TRY(memory_write(task, spare, &map, sizeof map));
    size_t others = image->call_count, done;
    image->calls[others] =
        (struct injected_call){SYS_prctl, {PR_SET_MM, PR_SET_MM_MAP, spare, sizeof map}};
    int status = (int)inject_counted_calls(task, image->calls, others + 1, &done);
    if (status == -ESRCH || done < others)
        return status;
    if (status < 0)
        draft_warn(image->thread->recorder,
                   "/proc/self/auxv will show addresses that have moved, since the kernel refuses "
                   "PR_SET_MM_MAP: %s",
                   strerror(-status));
    return 0;
}

/* With no vdso, libraries make system calls for the time and for random bytes. */
static int record_stack(struct image *image) {
    struct task *task = image->thread->task;
    Elf64_auxv_t *entry = image->auxv;
    for (; entry->a_type != AT_NULL; entry++) {
        if (entry->a_type == AT_SYSINFO_EHDR)
            *entry = (Elf64_auxv_t){.a_type = AT_IGNORE};
        /* No level has what it offers. AT_MINSIGSTKSZ stays, since this kernel builds the frames.
         */
        if (entry->a_type == AT_HWCAP2 && image->thread->recorder->options->setup.level)
            entry->a_un.a_val = 0;
    }
    size_t auxv_bytes = (char *)(entry + 1) - (char *)image->auxv;
    uint64_t sp = task->registers.general[RSP];
    TRY(memory_write(task, sp, image->stack, (char *)(entry + 1) - (char *)image->stack));
    DRAFT(image->thread->recorder, WRITE, .write.address = sp, .data = image->stack,
          .size = image->stack_bytes);
    return publish_auxv(image, auxv_bytes);
}

/* A run cannot start outside the recording, and an observer's counts would lack what ran there. */
static bool can_let_go(const struct recorder *recorder) {
    return recorder->draft.event.kind != TRACEFMT_EVENT_START && !recorder->options->observer;
}

static int decline_32_bit(const struct image *image) {
    if (can_let_go(image->thread->recorder))
        return unrecorded_let_go(image->thread, "is a 32-bit program");
    return error_set(ENOEXEC,
                     "%s is a 32-bit program, and reprise records only x86-64 ones; "
                     "build it without -m32",
                     image->executable);
}

static int decline_hidden(const struct image *image) {
    if (can_let_go(image->thread->recorder))
        return unrecorded_let_go(image->thread, "is not readable, and only root can record that");
    return error_set(EACCES,
                     "cannot read the memory of %s: only root can record a program that is "
                     "set-user-id or not readable",
                     *image->executable ? image->executable : "the program");
}

static int choose_layout(const struct image *image) {
    struct space *taken = space_create();
    vec_each (mapping, &image->mappings) {
        struct tracefmt_effect map = {
            TRACEFMT_EFFECT_MAP,
            .map = {.address = mapping->start, .length = mapping->end - mapping->start}};
        space_apply(taken, &map, NULL);
    }
    int status = vacate_choose_layout(taken, &image->thread->task->space->layout);
    space_release(taken);
    return status;
}

static int prepare(struct image *image) {
    struct thread *thread = image->thread;
    struct task *task = thread->task;
    if (task->kernel.cs != CODE_SEGMENT_64 || task->kernel.rsp <= UINT32_MAX)
        return decline_32_bit(image);
    start_space(thread);
    registers_from_kernel(&task->registers, &task->kernel);
    int status = read_image(image);
    if (status < 0 && status != -ESRCH && procfs_state(task->tid) == 't')
        return decline_hidden(image);
    if (status < 0)
        return error_set(ESRCH, "thread %d was killed", task->tid);
    TRY(choose_layout(image));
    TRY(inject_prepare_image(task));
    draft_command(image);
    if (!thread->call.fetch)
        privileges_check(thread, image->executable);
    image_record_stack_limit(thread);
    TRY(record_mappings(image));
    TRY(record_stack(image));
    vec_each (page, &image->dirty_pages)
        draft_memory(thread, *page, PAGE_BYTES);
    draft_registers(thread);
    return engine_start_image(thread->lane->engine, task);
}

int image_record(struct thread *thread) {
    struct image image = {.thread = thread, .executable = procfs_link(thread->task->tid, -1)};
    int status = prepare(&image);
    free(image.executable);
    free(image.maps_text);
    free(image.stack);
    vec_free(&image.mappings);
    vec_free(&image.dirty_pages);
    return status;
}
