/* The address space is built by system calls from a spare page, whose last one unmaps that page.
 * inject.h cannot do it: its stubs lie at a fixed address, which a snippet may declare. */
#include "measure/snippet/child.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/failpoint.h"
#include "tracee/blank.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

bool snippet_bench_is_late(const struct snippet_bench *bench) {
    return clock_now_ns() >= bench->deadline_ns;
}

static bool should_interrupt(void *bench) {
    return snippet_bench_is_late(bench);
}

int snippet_bench_start(struct snippet_bench *bench, unsigned cpu, uint64_t timeout_ns) {
    *bench = (struct snippet_bench){
        .tracer = {.should_interrupt = should_interrupt, .context = bench},
        .cpu = cpu,
        .timeout_ns = timeout_ns,
    };
    return tracer_start(&bench->tracer, cpu);
}

void snippet_bench_finish(struct snippet_bench *bench) {
    tracer_finish(&bench->tracer);
}

static int forbid_core_dumps(void *context) {
    (void)context;
    return setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0 ? -errno : 0;
}

/* Standard output is for the report. Every run must read the same, and one showing is enough. */
static int redirect_streams(void *context) {
    const struct snippet_bench *bench = context;
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return -errno;
    if (bench->children == 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    else
        dup2(null, STDERR_FILENO);
    if (null > STDERR_FILENO)
        close(null);
    return 0;
}

static int launch(struct snippet_bench *bench, struct task **child) {
    static const struct gate_step steps[] = {
        {"turning core dumps off", forbid_core_dumps},
        {"redirecting its input and output", redirect_streams},
    };
    const struct gate_plan extras = {
        .steps = steps,
        .step_count = ARRAY_LENGTH(steps),
        .context = bench,
        .ptrace_options = PTRACE_O_TRACEEXIT,
    };
    TRY(blank_launch(&bench->tracer, "reprise-snippet", extras, child));
    bench->children++;
    return 0;
}

int snippet_child_call(struct task *child, const struct tracefmt_registers *registers) {
    do /* The run before this one has dealt with the signals that count. */
        TRY(task_run(child, registers, RUN_TO_CALL, false));
    while (child->stop == TASK_SIGNALLED && !signal_is_fault(&child->signal));
    if (child->stop != TASK_CALL_ENTRY)
        return error_set(EFAULT, "the system call at %#lx raised signal %d", registers->pc,
                         child->signal.si_signo);
    TRY(task_resume(child, RUN_TO_CALL, 0));
    while (child->stop == TASK_RUNNING) {
        if (tracer_wants_interrupt(child->tracer))
            TRY(task_ptrace(child, PTRACE_INTERRUPT, 0, NULL));
        TRY(tracer_wait(child->tracer, child));
    }
    return task_fetch_registers(child);
}

struct builder {
    struct task *child;
    const struct snippet_image *image;
    unsigned cpu;
    bool with_low_range;
};

static int call(struct task *child, int number, const uint64_t arguments[CALL_ARGUMENTS]) {
    struct tracefmt_registers registers = child->registers;
    registers.general[RAX] = number;
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        registers.general[argument_registers[i]] = arguments[i];
    TRY(snippet_child_call(child, &registers));
    int code = (int64_t)child->kernel.rax < 0 ? (int)-child->kernel.rax : 0;
    if (code == 0)
        return 0;
    int status = error_set(code, "%s", strerror(code));
    bool is_too_low = number == SYS_mmap && (code == EPERM || code == EACCES);
    return is_too_low ? error_hint(status, "use an address of at least vm.mmap_min_addr") : status;
}
#define CALL(child, number, ...) call(child, number, (const uint64_t[CALL_ARGUMENTS]){__VA_ARGS__})

static void note_mapping(struct task *child, struct range range, int protection) {
    struct tracefmt_effect effect = {.kind = TRACEFMT_EFFECT_MAP,
                                     .map = {.address = range.start,
                                             .length = range.end - range.start,
                                             .protection = protection}};
    space_apply(child->space, &effect, NULL);
}

/* Populated, so that the snippet is not charged for the first touch. */
static int map_zeros(struct task *child, struct range range, int protection, int sharing) {
    return CALL(child, SYS_mmap, range.start, range.end - range.start, protection,
                sharing | MAP_FIXED | MAP_ANONYMOUS | MAP_POPULATE, -1);
}

static int call_from(struct task *child, tracee_address address) {
    static const uint8_t syscall_instruction[SYSCALL_LENGTH] = {0x0f, 0x05};
    child->registers.pc = address;
    return memory_write(child, address, syscall_instruction, sizeof syscall_instruction);
}

static int finish_exec(const struct builder *builder) {
    TRY(tracer_finish_launch(builder->child, builder->cpu));
    registers_from_kernel(&builder->child->registers, &builder->child->kernel);
    return 0;
}

static int empty_address_space(const struct builder *builder) {
    struct task *child = builder->child;
    struct range spare = {builder->image->spare_page, builder->image->spare_page + PAGE_BYTES};
    TRY(call_from(child, child->registers.pc));
    TRY(map_zeros(child, spare, PROT_READ | PROT_EXEC, MAP_PRIVATE));
    TRY(call_from(child, spare.start));
    TRY(CALL(child, SYS_munmap, 0, spare.start));
    return CALL(child, SYS_munmap, spare.end, SNIPPET_ADDRESS_END - spare.end);
}

static int map_code(const struct builder *builder) {
    const struct snippet_image *image = builder->image;
    TRY(map_zeros(builder->child, image->text, PROT_READ | PROT_EXEC, MAP_PRIVATE));
    note_mapping(builder->child, image->text, PROT_READ | PROT_EXEC);
    return memory_write(builder->child, image->text.start, image->bytes,
                        image->text.end - image->text.start);
}

/* Writes every page of the map, which also enters an alias in the page tables. */
static int fill(struct task *child, const struct memory_map *map,
                const struct memory_definition *definition) {
    enum { CHUNK_BYTES = 1 << 16 };
    size_t period = definition->pattern_size;
    size_t chunk = MIN(roundup(CHUNK_BYTES, period), definition->size);
    AUTO_FREE uint8_t *bytes = alloc_zeroed(chunk);
    for (size_t i = 0; i < chunk; i++)
        bytes[i] = definition->pattern[i % period];
    for (uint64_t done = 0; done < definition->size; done += chunk)
        TRY(memory_write(child, map->start + done, bytes, MIN(chunk, definition->size - done)));
    return 0;
}

/* The maps of one definition show the same pages, as in llvm-exegesis. */
static int map_one(struct task *child, const struct snippet_source *source,
                   const struct memory_map *map) {
    struct range range = {map->start, map->end};
    const struct memory_map *first = source->maps.items;
    while (first->definition != map->definition)
        first++;
    if (first == map)
        TRY(map_zeros(child, range, PROT_READ | PROT_WRITE, MAP_SHARED));
    else
        TRY(CALL(child, SYS_mremap, first->start, 0, map->end - map->start,
                 MREMAP_MAYMOVE | MREMAP_FIXED, map->start));
    note_mapping(child, range, PROT_READ | PROT_WRITE);
    return fill(child, map, &source->definitions.items[map->definition]);
}

static int map_declared_memory(const struct builder *builder) {
    const struct snippet_source *source = builder->image->source;
    vec_each (map, &source->maps)
        if (map_one(builder->child, source, map) < 0)
            return error_prepend(-EINVAL, "%s:%u: cannot map 0x%lx-0x%lx", source->name, map->line,
                                 map->start, map->end);
    return 0;
}

static int map_blocks(const struct builder *builder) {
    vec_each (block, &builder->image->blocks) {
        TRY(map_zeros(builder->child, *block, PROT_READ | PROT_WRITE, MAP_PRIVATE));
        note_mapping(builder->child, *block, PROT_READ | PROT_WRITE);
    }
    return 0;
}

static int map_low_range(const struct builder *builder) {
    return builder->with_low_range ? inject_prepare_image(builder->child) : 0;
}

static int unmap_spare_page(const struct builder *builder) {
    return CALL(builder->child, SYS_munmap, builder->image->spare_page, PAGE_BYTES);
}

static int set_registers(const struct builder *builder) {
    const struct start_state *start = &builder->image->start;
    builder->child->registers = start->registers;
    return task_set_vector_state(builder->child, start->vector, sizeof start->vector);
}

static int build(const struct builder *builder) {
    static const struct {
        const char *name;
        int (*run)(const struct builder *builder);
    } steps[] = {
        {"finishing its exec", finish_exec},
        {"emptying its address space", empty_address_space},
        {"mapping the code", map_code},
        {"mapping the declared memory", map_declared_memory},
        {"mapping the LIVEIN blocks", map_blocks},
        {"mapping the translator's pages", map_low_range},
        {"unmapping the set-up code", unmap_spare_page},
        {"setting the registers", set_registers},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
        int status = failpoint("snippet_step") ? error_set(errno, "%s", strerror(errno))
                                               : steps[i].run(builder);
        TRY(error_prepend(status, "cannot set up the snippet's process: the step \"%s\" failed",
                          steps[i].name));
    }
    return 0;
}

int snippet_child_start(struct snippet_bench *bench, const struct snippet_image *image,
                        bool with_low_range, struct task **child) {
    bench->deadline_ns = UINT64_MAX;
    TRY(launch(bench, child));
    int status = build(&(struct builder){*child, image, bench->cpu, with_low_range});
    if (status < 0)
        tracer_remove(*child);
    bench->deadline_ns = clock_now_ns() + bench->timeout_ns;
    return status;
}
