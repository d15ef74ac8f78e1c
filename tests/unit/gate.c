/* The gate, with each side held back in turn, and with each way that a start can fail. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "counter/counter.h"
#include "tracee/gate.h"

static const char *const points[] = {"gate_child_ready", "gate_child_wait",   "gate_child_exec",
                                     "gate_parent_wait", "gate_parent_seize", "gate_parent_release",
                                     "gate_parent_exec"};

static struct gate gate;
static pid_t supervisor;
static const char *chosen_point;
static void (*chosen_action)(void);
static int *points_reached; /* Shared with the children. */

bool failpoint(const char *name) {
    if (chosen_point && strcmp(name, chosen_point) == 0) {
        ++*points_reached;
        chosen_action();
    }
    return false;
}

static void choose(const char *point, void (*action)(void)) {
    chosen_point = point;
    chosen_action = action;
    *points_reached = 0;
    supervisor = getpid();
}

/* Waits until the other side has gone as far as it can by itself. */
static void hold_back(void) {
    char state[32];
    while (kernel_status_text(getpid() == supervisor ? gate.pid : supervisor, "State", state,
                              sizeof state) &&
           (state[0] == 'R' || state[0] == 'D'))
        sched_yield();
}

static void write_file(const char *path, const void *bytes, size_t size, mode_t mode) {
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    assert_int_equal(write(fd, bytes, size), size);
}

static void write_script(const char *path, const char *text, mode_t mode) {
    write_file(path, text, strlen(text), mode);
}

enum { LOAD_ADDRESS = 0x400000, TINY_STATUS = 7 };

struct tiny_program {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    uint8_t code[12];
};

static const struct tiny_program tiny = {
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_EXEC,
               .e_machine = EM_X86_64,
               .e_entry = LOAD_ADDRESS + offsetof(struct tiny_program, code),
               .e_phoff = offsetof(struct tiny_program, segment),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 1},
    .segment = {.p_type = PT_LOAD,
                .p_flags = PF_R | PF_X,
                .p_vaddr = LOAD_ADDRESS,
                .p_filesz = sizeof tiny,
                .p_memsz = sizeof tiny},
    /* mov $SYS_exit, %eax; mov $TINY_STATUS, %edi; syscall */
    .code = {0xb8, SYS_exit, 0, 0, 0, 0xbf, TINY_STATUS, 0, 0, 0, 0x0f, 0x05},
};

#define PLAN(...)                                                                                  \
    (&(struct gate_plan){.path = ((const char *[]){__VA_ARGS__})[0],                               \
                         .argv = (char *const *)(const char *[]){__VA_ARGS__, NULL}})

static int start(const struct gate_plan *plan) {
    TRY(gate_open(&gate, plan));
    return gate_release(&gate);
}

static int run_to_exit(void) {
    int status;
    do {
        ptrace(PTRACE_CONT, gate.pid, NULL, NULL);
        assert_int_equal(TEMP_FAILURE_RETRY(waitpid(gate.pid, &status, 0)), gate.pid);
    } while (WIFSTOPPED(status));
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void assert_no_child(void) {
    assert_int_equal(waitpid(-1, NULL, WNOHANG | __WALL), -1);
}

static void assert_refused(const struct gate_plan *plan, int exit_status, const char *reason) {
    assert_true(start(plan) < 0);
    if (!strstr(error_message(), reason))
        fail_msg("'%s' lacks '%s'", error_message(), reason);
    assert_int_equal(gate.exit_status, exit_status);
    assert_no_child();
}

static void no_order_lets_an_instruction_run_uncounted(void **state) {
    struct counter_event event;
    struct counter *counter;
    AUTO_FREE char *name = alloc_printf("mem:%#lx:x", tiny.header.e_entry);
    assert_int_equal(counter_event_parse(name, &event), 0);
    if (counter_open(&event, getpid(), &counter) < 0) {
        print_message("%s\n", error_message());
        skip();
    }
    counter_close(counter);
    const struct gate_plan *plan = PLAN("./tiny");
    for (size_t i = 0; i < ARRAY_LENGTH(points); i++) {
        choose(points[i], hold_back);
        assert_int_equal(gate_open(&gate, plan), 0);
        assert_int_equal(counter_open(&event, gate.pid, &counter), 0);
        assert_int_equal(gate_release(&gate), 0);
        uint64_t count;
        assert_int_equal(counter_read(counter, &count), 0);
        assert_int_equal(count, 0);
        assert_int_equal(run_to_exit(), TINY_STATUS);
        assert_int_equal(counter_read(counter, &count), 0);
        assert_int_equal(count, 1);
        assert_int_equal(*points_reached, 1);
        counter_close(counter);
    }
}

static void kill_supervisor(void) {
    hold_back();
    kill(supervisor, SIGKILL);
}

static void the_child_dies_with_the_supervisor(void **state) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (size_t i = 0; i < ARRAY_LENGTH(points); i++) {
        if (fork() == 0) {
            choose(points[i], kill_supervisor);
            _exit(start(PLAN("./tiny")));
        }
        int ended = 0;
        for (int status; wait(&status) > 0; ended++)
            assert_true(WIFSIGNALED(status) || WEXITSTATUS(status) == EXIT_REPRISE_FAILED);
        assert_int_equal(ended, 2);
        assert_int_equal(*points_reached, 1);
    }
}

static int signal_for_child;

static void signal_child(void) {
    kill(getpid() == supervisor ? gate.pid : getpid(), signal_for_child);
}

static void do_nothing(int number) {
}

static void a_signal_before_exec_reaches_the_child(void **state) {
    signal(SIGTERM, do_nothing); /* The child must not keep the supervisor's handler. */
    for (size_t i = 0; i < 2 * ARRAY_LENGTH(points); i++) {
        signal_for_child = i % 2 ? SIGTERM : SIGKILL;
        choose(points[i / 2], signal_child);
        if (strcmp(chosen_point, "gate_parent_exec") != 0) /* It may be past exec by then. */
            assert_refused(PLAN("./tiny"), EXIT_REPRISE_FAILED, i % 2 ? "by signal 15" : "");
    }
    signal(SIGTERM, SIG_DFL);
}

static void stop_until_continued(void) {
    pid_t child = getpid();
    if (fork() == 0) {
        char state[32] = "";
        while (state[0] != 't')
            kernel_status_text(child, "State", state, sizeof state);
        _exit(kill(child, SIGCONT));
    }
    raise(SIGSTOP);
}

static void a_stopped_child_goes_on_when_continued(void **state) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    choose("gate_child_exec", stop_until_continued);
    assert_int_equal(start(PLAN("./tiny")), 0);
    assert_int_equal(run_to_exit(), TINY_STATUS);
    assert_true(wait(NULL) > 0);
}

static void interrupted_waits_are_resumed(void **state) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int i = 0; i < 50; i++) {
        assert_int_equal(start(PLAN("./tiny")), 0);
        assert_int_equal(run_to_exit(), TINY_STATUS);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

/* Describes the stopped child, or the caller, by what it can inherit. */
static char *inheritance(pid_t pid) {
    char blocked[32], ignored[32], limits[4096], open_fds[65] = "", path[64];
    kernel_status_text(pid, "SigBlk", blocked, sizeof blocked);
    kernel_status_text(pid, "SigIgn", ignored, sizeof ignored);
    kernel_file_read(limits, sizeof limits, "/proc/%d/limits", pid);
    for (size_t fd = 0; fd < sizeof open_fds - 1; fd++) {
        snprintf(path, sizeof path, "/proc/%d/fd/%zu", pid, fd);
        open_fds[fd] = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? 'x' : '-';
    }
    return alloc_printf("%s %s %s %s", blocked, ignored, open_fds, limits);
}

/* For checks that leave the process unfit for other tests. */
static void assert_true_in_fork(bool (*check)(void)) {
    pid_t pid = fork();
    if (pid == 0)
        _exit(check() ? 0 : 1);
    int status;
    waitpid(pid, &status, 0);
    assert_int_equal(status, 0);
}

static bool inherits_exactly(void) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    signal(SIGPIPE, SIG_IGN);
    dup2(STDOUT_FILENO, 9);
    closefrom(10);
    close_range(0, 8, 0);
    AUTO_FREE char *before = inheritance(getpid());
    if (start(PLAN("./tiny")) < 0)
        return false;
    AUTO_FREE char *child = inheritance(gate.pid), *after = inheritance(getpid());
    return strcmp(before, child) == 0 && strcmp(before, after) == 0 && run_to_exit() == TINY_STATUS;
}

static void the_child_inherits_everything_and_no_pipe(void **state) {
    assert_true_in_fork(inherits_exactly);
}

static void programs_are_found_like_execvp_does(void **state) {
    mkdir("first", 0700);
    write_script("first/script", "not executable", 0600);
    write_script("script", "#!/bin/sh\nexit $1\n", 0700);
    AUTO_FREE char *path = strdup(getenv("PATH"));
    setenv("PATH", "/nowhere:first:", 1);
    assert_int_equal(start(PLAN("script", "42")), 0);
    assert_int_equal(run_to_exit(), 42);
    setenv("PATH", "first", 1);
    assert_refused(PLAN("script"), EXIT_CANNOT_EXECUTE, "chmod +x");
    assert_refused(PLAN("tiny"), EXIT_NOT_FOUND, "did you mean './tiny'");
    setenv("PATH", path, 1);
}

static void a_failed_exec_says_why(void **state) {
    write_script("orphan", "#! /no/such/shell -e\n", 0700);
    write_script("dos", "#!/bin/sh\r\n", 0700);
    write_script("bare", "echo\n", 0700);
    write_script("old", ELFMAG "\1\1\1", 0700);
    assert_refused(PLAN("./missing"), EXIT_NOT_FOUND, "No such file");
    assert_refused(PLAN(""), EXIT_NOT_FOUND, "not found");
    assert_refused(PLAN("./orphan"), EXIT_NOT_FOUND, "interpreter '/no/such/shell' does not exist");
    assert_refused(PLAN("./dos"), EXIT_NOT_FOUND, "CRLF");
    assert_refused(PLAN("./bare"), EXIT_CANNOT_EXECUTE, "#!/bin/sh");
    assert_refused(PLAN("/tmp"), EXIT_CANNOT_EXECUTE, "a directory");
    assert_refused(PLAN("./old"), EXIT_REPRISE_FAILED, "32-bit");
}

static int succeed(void *context) {
    return 0;
}

static int refuse(void *context) {
    return -EROFS;
}

static void a_failed_step_is_named(void **state) {
    struct gate_plan *plan = PLAN("./tiny");
    plan->steps = (struct gate_step[]){{"warm up", succeed}, {"write", refuse}};
    plan->step_count = 2;
    plan->ptrace_options = PTRACE_O_TRACEEXIT;
    assert_refused(plan, EXIT_REPRISE_FAILED, "\"write\" failed: Read-only file system");
    assert_int_equal(gate_open(&gate, plan), 0);
    gate_abandon(&gate);
    assert_no_child();
}

static bool names_seccomp(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_LENGTH(filter), filter});
    return start(PLAN("./tiny")) == -EPERM && gate.exit_status == EXIT_REPRISE_FAILED &&
           strstr(error_message(), "seccomp") && wait(NULL) < 0;
}

static void trace_first(void) {
    ptrace(PTRACE_SEIZE, gate.pid, NULL, NULL);
}

static void refused_ptrace_says_why(void **state) {
    assert_true_in_fork(names_seccomp);
    choose("gate_parent_seize", trace_first);
    assert_refused(PLAN("./tiny"), EXIT_REPRISE_FAILED, "already traced by process");
}

static char folder[] = "/tmp/reprise-gate-XXXXXX";

static int enter_folder(void **state) {
    points_reached = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return -1;
    write_file("tiny", &tiny, sizeof tiny, 0700);
    return 0;
}

static int remove_folder(void **state) {
    const char *const made[] = {"tiny",   "first/script", "first", "script",
                                "orphan", "dos",          "bare",  "old"};
    for (size_t i = 0; i < ARRAY_LENGTH(made); i++)
        remove(made[i]);
    return rmdir(folder);
}

static int choose_nothing(void **state) {
    choose(NULL, NULL);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup(name, choose_nothing)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(no_order_lets_an_instruction_run_uncounted),
        TEST(the_child_dies_with_the_supervisor),
        TEST(a_signal_before_exec_reaches_the_child),
        TEST(a_stopped_child_goes_on_when_continued),
        TEST(interrupted_waits_are_resumed),
        TEST(the_child_inherits_everything_and_no_pipe),
        TEST(programs_are_found_like_execvp_does),
        TEST(a_failed_exec_says_why),
        TEST(a_failed_step_is_named),
        TEST(refused_ptrace_says_why),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
