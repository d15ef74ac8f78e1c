/* Unwinds real crashes of the stacks_* fixtures, held at their SIGSEGV by ptrace. */
#include <fcntl.h>
#include <inttypes.h>
#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/vec.h"
#include "unwind/backtrace.h"

/* Pieces of extended regular expressions. */
#define FRAME(text) "reprise:   #[0-9]+ 0x[0-9a-f]{12,} in " text "\n"
#define IN(function) FRAME(function " at stacks.h:[0-9]+")
#define ANY_FRAMES "(" FRAME("[^\n]*") ")+"
#define FROM_MAIN IN("main") ANY_FRAMES "$"

typedef int open_function(void *context, const struct backtrace_mapping *mapping);

static int open_by_name(void *context, const struct backtrace_mapping *mapping) {
    return open(mapping->name, O_RDONLY);
}

static int open_nothing(void *context, const struct backtrace_mapping *mapping) {
    return -1;
}

static int open_other_file(void *context, const struct backtrace_mapping *mapping) {
    return open("/dev/zero", O_RDONLY);
}

static size_t read_memory(void *context, uint64_t address, void *bytes, size_t size) {
    ssize_t got = process_vm_readv(*(pid_t *)context, &(struct iovec){bytes, size}, 1,
                                   &(struct iovec){(void *)address, size}, 1, 0);
    return got < 0 ? 0 : got;
}

/* Returns the thread that faulted. */
static pid_t run_to_crash(const char *build, const char *kind) {
    AUTO_FREE char *path = alloc_printf("%s/stacks_%s", getenv("PROGRAMS"), build);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        _exit(execl(path, path, kind, NULL));
    }
    for (;;) {
        int status;
        pid_t thread = waitpid(-1, &status, __WALL);
        assert_true(WIFSTOPPED(status));
        if (WSTOPSIG(status) == SIGSEGV)
            return thread;
        ptrace(PTRACE_SETOPTIONS, thread, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
        ptrace(PTRACE_CONT, thread, 0, WSTOPSIG(status) == SIGILL ? SIGILL : 0);
    }
}

static char *capture_backtrace(pid_t thread, open_function *open_file) {
    struct user_regs_struct r;
    assert_int_equal(ptrace(PTRACE_GETREGS, thread, 0, &r), 0);
    struct tracefmt_registers registers = {{r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi,
                                            r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
                                           .pc = r.rip};

    AUTO_FREE char *path = alloc_printf("/proc/%d/maps", thread);
    AUTO_FREE char *maps = NULL;
    assert_int_equal(file_read_all(path, &maps, NULL), 0);
    VEC(struct backtrace_mapping) mappings = {0};
    for (char *line = strtok(maps, "\n"); line; line = strtok(NULL, "\n")) {
        struct backtrace_mapping mapping = {.name = strchr(line, '/')};
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64, &mapping.start, &mapping.end,
               &mapping.offset);
        if (mapping.name)
            vec_push(&mappings, mapping);
    }

    char *text;
    size_t size;
    FILE *original = stderr;
    stderr = open_memstream(&text, &size);
    backtrace_log(&(struct backtrace_thread){&registers, mappings.items, mappings.count,
                                             read_memory, open_file, &thread, .trace = "."});
    fclose(stderr);
    stderr = original;
    vec_free(&mappings);
    return text;
}

static int lowest_free_descriptor(void) {
    AUTO_CLOSE int fd = dup(STDERR_FILENO);
    return fd;
}

static void expect_backtrace(const char *build, const char *kind, open_function *open_file,
                             const char *pattern) {
    int free_descriptor = lowest_free_descriptor();
    pid_t thread = run_to_crash(build, kind);
    AUTO_FREE char *text = capture_backtrace(thread, open_file);
    kill(thread, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
    assert_int_equal(lowest_free_descriptor(), free_descriptor);

    regex_t expression;
    assert_int_equal(regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB), 0);
    int mismatch = regexec(&expression, text, 0, NULL, 0);
    regfree(&expression);
    printf("%s, built %s:\n%s", kind, build, text);
    if (mismatch)
        fail_msg("that does not match:\n%s", pattern);
}

static void expect_in_every_build(const char *kind, const char *pattern) {
    expect_backtrace("pie", kind, open_by_name, pattern);
    expect_backtrace("fixed", kind, open_by_name, pattern);
    expect_backtrace("static", kind, open_by_name, pattern);
}

static void frames_have_function_file_and_line(void **state) {
    expect_in_every_build("plain",
                          "^reprise:   #0 0x[0-9a-f]{12} in crash_here at stacks.h:101\n"
                          "reprise:   #1 [^ ]+ in inlined_caller at stacks.h:105 .inlined.\n"
                          "reprise:   #2 [^ ]+ in plain at stacks.h:110\n" FROM_MAIN);
}

static void libraries_are_crossed(void **state) {
    expect_in_every_build("in_library",
                          "^" IN("crash_here") IN("compare") ANY_FRAMES IN("in_library") FROM_MAIN);
}

static void a_bad_pointer_shows_its_callers(void **state) {
    expect_in_every_build("bad_pointer", "^" FRAME("unmapped memory") IN("bad_pointer") FROM_MAIN);
}

static void signal_frames_are_crossed(void **state) {
    expect_in_every_build("in_handler", "^" IN("crash_here") IN("handler")
                                            FRAME("the return from a signal handler") IN("trap")
                                                IN("in_handler") FROM_MAIN);
}

static void a_thread_ends_at_its_start(void **state) {
    expect_in_every_build("in_thread", "^" IN("crash_here") IN("thread_main") ANY_FRAMES "$");
}

static void generated_code_is_crossed_by_its_frame_pointer(void **state) {
    expect_in_every_build("generated",
                          "^" IN("crash_here") FRAME("anonymous memory") IN("generated") FROM_MAIN);
}

static void a_smashed_stack_ends_with_a_note(void **state) {
    expect_in_every_build("smashed", "^" IN("crash_here") IN("smashed") FRAME(
                                         "unmapped memory") "[^\n]*cannot be followed[^\n]*\n$");
}

static void endless_recursion_is_cut_short(void **state) {
    expect_in_every_build(
        "recursion",
        "^(" IN("recursion") "){1,2}"
                             "[^\n]*the same call [0-9]+ more times\n[^\n]*more frames\n$");
    expect_in_every_build("mutual_recursion", "^(reprise:   #[^\n]*\n){64}[^\n]*more frames\n$");
}

static void less_information_gives_less_detail(void **state) {
    expect_backtrace("no_lines", "plain", open_by_name,
                     "^" FRAME("crash_here .stacks_no_lines\\+0x[0-9a-f]{4}.") FRAME("plain .*"));
    expect_backtrace("stripped", "plain", open_by_name,
                     "^(" FRAME("stacks_stripped\\+0x[0-9a-f]{4}") "){3}" ANY_FRAMES "$");
}

static void memory_is_enough_to_unwind(void **state) {
    expect_backtrace("pie", "plain", open_nothing,
                     "^(" FRAME("stacks_pie\\+0x[0-9a-f]{4}") "){3}" FRAME("libc.so.6\\+0x.*"));
    expect_backtrace("pie", "plain", open_other_file, "^" FRAME("stacks_pie\\+0x[0-9a-f]{4}"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_have_function_file_and_line),
        cmocka_unit_test(libraries_are_crossed),
        cmocka_unit_test(a_bad_pointer_shows_its_callers),
        cmocka_unit_test(signal_frames_are_crossed),
        cmocka_unit_test(a_thread_ends_at_its_start),
        cmocka_unit_test(generated_code_is_crossed_by_its_frame_pointer),
        cmocka_unit_test(a_smashed_stack_ends_with_a_note),
        cmocka_unit_test(endless_recursion_is_cut_short),
        cmocka_unit_test(less_information_gives_less_detail),
        cmocka_unit_test(memory_is_enough_to_unwind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
