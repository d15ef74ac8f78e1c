/* Attaching to running trees. Each test runs a function of this program in some lineages of a tree,
 * and counts its one branch with a breakpoint event. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "counter/x86/known_code.h"
#include "measure/stat/watch.h"
#include "tracee/procfs.h"

enum { POLL_US = 200 };

static struct {
    atomic_int round;    /* Each lineage answers a new round with one branch. */
    atomic_int answers;  /* The last to answer interrupts the test. */
    atomic_int lineages; /* How many have started. */
    atomic_int interrupts, signals, go, found;
    pid_t test;
} * shared;

static pid_t tree;
static struct event_list events;
static struct ledger ledger = {.events = &events};

/* Counts the blocks that reprise's code and the C library have allocated. */
static atomic_long live_blocks;
#ifdef __SANITIZE_ADDRESS__
void __sanitizer_malloc_hook(void *block, size_t size), __sanitizer_free_hook(void *block);

void __sanitizer_malloc_hook(void *block, size_t size) {
    live_blocks++;
}

void __sanitizer_free_hook(void *block) {
    live_blocks--;
}
#else
void *__libc_malloc(size_t size), *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size), __libc_free(void *ptr);

void *malloc(size_t size) {
    live_blocks++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    live_blocks++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    live_blocks += !ptr;
    return __libc_realloc(ptr, size);
}

void free(void *ptr) {
    live_blocks -= ptr != NULL;
    __libc_free(ptr);
}
#endif

static const char *chosen_point;
static int arrivals_left;
static bool (*chosen_action)(void);

static void begin_round(void) {
    shared->answers = 0;
    shared->round++;
}

bool failpoint(const char *name) {
    if (chosen_point && strcmp(name, chosen_point) == 0 && --arrivals_left == 0)
        return chosen_action();
    if (strcmp(name, "attached") == 0)
        begin_round();
    return false;
}

static void choose(const char *point, int nth, bool (*action)(void)) {
    chosen_point = point;
    arrivals_left = nth;
    chosen_action = action;
}

static void answer(int *last_round) {
    if (kill(shared->test, 0) != 0) /* The test has timed out, and must not leave a tree. */
        kill(0, SIGKILL);
    int round = shared->round;
    if (round == *last_round)
        return;
    *last_round = round;
    known_taken(1);
    if (++shared->answers == shared->lineages)
        kill(shared->test, SIGINT);
}

static _Noreturn void *keep_answering(void *unused) {
    shared->lineages++;
    for (int round = 0;; usleep(POLL_US))
        answer(&round);
}

static _Noreturn void *reap_orphans(void *unused) {
    for (;;)
        wait(NULL);
}

static void spawn(void *(*lineage)(void *)) {
    if (fork() == 0)
        lineage(NULL);
}

static void spawn_thread(void *(*lineage)(void *), void *argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, lineage, argument);
    pthread_detach(thread);
}

static void start_tree(void *(*root)(void *), int lineages) {
    tree = fork();
    if (tree == 0) {
        setpgid(0, 0);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        root(NULL);
    }
    while (shared->lineages < lineages)
        usleep(POLL_US);
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Returns the count, or the failure. Either way nothing may be left over. */
static int attach(void) {
    int descriptors = count_entries("/proc/self/fd"), tasks = count_entries("/proc/self/task");
    long blocks = live_blocks;
    struct run_outcome outcome;
    int status = watch_process(tree, true, &ledger, &outcome);
    vec_each (thread, &ledger.threads)
        assert_true(kernel_status_number((*thread)->tid, "TracerPid") <= 0);
    int total = (int)ledger_total(&ledger, &events.columns.items[0]);
    assert_int_equal(ledger.misses, 0);
    ledger_clear(&ledger);
    assert_int_equal(live_blocks, blocks);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    assert_int_equal(count_entries("/proc/self/task"), tasks);
    return status < 0 ? status : total;
}

static void assert_attach_counts(int expected) {
    int total = attach();
    if (total < 0)
        fail_msg("%s", error_message());
    assert_int_equal(total, expected);
}

static void assert_tree_runs_on(void) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    begin_round();
    assert_int_equal(sigwaitinfo(&interrupt, NULL), SIGINT);
}

/* Each of these hands on to a successor and exits, so one that is missed takes its line along. */
static void *relay_processes(void *unused) {
    shared->lineages++;
    for (int round = 0;;) {
        answer(&round);
        if (fork() > 0)
            _exit(0);
    }
}

static void *relay_threads(void *round) {
    answer(round);
    spawn_thread(relay_threads, round);
    return NULL;
}

static void *relay_threads_without_leader(void *unused) {
    static int round;
    shared->lineages++;
    spawn_thread(relay_threads, &round);
    pthread_exit(NULL);
}

static _Noreturn void *keep_spawning_programs(void *unused) {
    shared->lineages++;
    for (int round = 0;; wait(NULL)) {
        answer(&round);
        if (vfork() == 0) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
            execl("/bin/true", "true", NULL);
    }
}

static void *churn(void *unused) {
    spawn(relay_processes);
    spawn(relay_threads_without_leader);
    spawn(keep_spawning_programs);
    return reap_orphans(NULL);
}

static void churn_is_counted_once_every_time(void **state) {
    start_tree(churn, 3);
    for (int i = 0; i < 200; i++)
        assert_attach_counts(3);
}

static void *family(void *unused) {
    spawn(keep_answering);
    spawn(keep_answering);
    spawn_thread(keep_answering, NULL);
    return keep_answering(NULL);
}

static bool refuse(void) {
    errno = EPERM;
    return true;
}

static void a_failure_at_any_step_undoes_everything(void **state) {
    enum { THREADS = 4, OPENS_PER_THREAD = 3 };
    start_tree(family, THREADS);
    for (int step = 0; step < THREADS * (1 + OPENS_PER_THREAD); step++) {
        if (step < THREADS)
            choose("seize", step + 1, refuse);
        else
            choose("perf_open", step - THREADS + 1, refuse);
        assert_int_equal(attach(), -EPERM);
        assert_tree_runs_on();
    }
    choose("perf_open", THREADS * OPENS_PER_THREAD + 1, refuse);
    assert_attach_counts(THREADS);
}

static void *fork_when_told(void *unused) {
    shared->lineages++;
    while (!shared->go)
        usleep(POLL_US);
    spawn(keep_answering);
    pthread_exit(NULL);
}

static void *two_threads_that_change(void *unused) {
    spawn_thread(fork_when_told, NULL);
    return keep_answering(NULL);
}

static bool let_it_fork_and_exit(void) {
    shared->go = true;
    while (shared->lineages < 3 || kernel_status_number(tree, "Threads") > 1)
        usleep(POLL_US);
    shared->lineages--;
    return false;
}

static void a_thread_may_fork_and_exit_in_mid_attach(void **state) {
    start_tree(two_threads_that_change, 2);
    choose("attach_thread", 2, let_it_fork_and_exit);
    assert_attach_counts(2);
}

static void *exec_when_told(void *unused) {
    shared->lineages++;
    while (!shared->go)
        usleep(POLL_US);
    execl("/bin/sleep", "sleep", "100", NULL);
    return NULL;
}

static void *two_threads_of_which_one_execs(void *unused) {
    spawn_thread(exec_when_told, NULL);
    return keep_answering(NULL);
}

static bool interrupt_at_once(void) {
    return kill(getpid(), SIGINT);
}

static bool let_it_exec(void) {
    shared->go = true;
    for (char state[32] = ""; state[0] != 't' && state[0] != 'Z'; usleep(POLL_US))
        kernel_status_text(tree, "State", state, sizeof state);
    return interrupt_at_once();
}

/* The exec waits for the leader that we hold, and the next seize waits for the exec. */
static void a_thread_may_exec_in_mid_attach(void **state) {
    start_tree(two_threads_of_which_one_execs, 2);
    choose("attach_thread", 2, let_it_exec);
    assert_attach_counts(0);
}

/* Or -1. Until its news of a fork is read, that fork sleeps with no child yet. */
static int hold_up_forks(void) {
    int fd = (int)syscall(SYS_userfaultfd, O_NONBLOCK);
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register range = {{(uintptr_t)page, 4096}, UFFDIO_REGISTER_MODE_MISSING};
    return ioctl(fd, UFFDIO_API, &(struct uffdio_api){UFFD_API, UFFD_FEATURE_EVENT_FORK}) == 0 &&
                   ioctl(fd, UFFDIO_REGISTER, &range) == 0
               ? fd
               : -1;
}

static _Noreturn void *fork_slowly(void *unused) {
    shared->found = hold_up_forks();
    shared->lineages++;
    syscall(SYS_fork);
    for (;;)
        pause();
}

static bool count_threads_and_interrupt(void) {
    shared->found = (int)ledger.live.count;
    return interrupt_at_once();
}

static void a_fork_may_be_asleep_in_mid_attach(void **state) {
    start_tree(fork_slowly, 1);
    if (shared->found < 0) {
        print_message("userfaultfd's news of forks needs CAP_SYS_PTRACE\n");
        skip();
    }
    AUTO_CLOSE int news = procfs_take_descriptor(tree, shared->found);
    assert_int_equal(poll(&(struct pollfd){news, POLLIN, 0}, 1, -1), 1);
    if (fork() == 0) { /* Outside the tree, so that it is not held. */
        usleep(50000);
        _exit(read(news, &(struct uffd_msg){0}, sizeof(struct uffd_msg)) < 0);
    }
    choose("attached", 1, count_threads_and_interrupt);
    assert_attach_counts(0);
    assert_int_equal(shared->found, 2);
}

static _Noreturn void *sleep_in_epoll(void *unused) {
    int epoll = epoll_create1(0);
    for (shared->go = gettid();; shared->interrupts++)
        epoll_wait(epoll, &(struct epoll_event){0}, 1, -1);
}

static void count_signal(int number) {
    shared->signals++;
}

static _Noreturn void *raise_signals(void *unused) {
    signal(SIGUSR1, count_signal);
    shared->lineages++;
    for (int round = 0, raised = 1;; raised++) {
        raise(SIGUSR1);
        shared->interrupts += shared->signals != raised;
        answer(&round);
    }
}

static void *sleeper_and_signaller(void *unused) {
    spawn(raise_signals);
    return sleep_in_epoll(NULL);
}

static void no_sleeper_is_woken_and_no_signal_lost(void **state) {
    start_tree(sleeper_and_signaller, 1);
    for (char letter[32] = ""; !shared->go || letter[0] != 'S'; usleep(POLL_US))
        kernel_status_text(tree, "State", letter, sizeof letter);
    for (int i = 0; i < 20; i++)
        assert_attach_counts(1);
    assert_tree_runs_on();
    assert_int_equal(shared->interrupts, 0);
}

static void a_stopped_tree_stays_stopped(void **state) {
    start_tree(keep_answering, 1);
    kill(tree, SIGSTOP);
    assert_int_equal(waitpid(tree, NULL, WUNTRACED), tree);
    choose("attached", 1, interrupt_at_once);
    assert_attach_counts(0);
    char letter[32] = "R";
    while (letter[0] == 'R')
        kernel_status_text(tree, "State", letter, sizeof letter);
    assert_int_equal(letter[0], 'T');
}

static int reset(void **state) {
    memset(shared, 0, sizeof *shared);
    shared->test = getpid();
    choose(NULL, 0, NULL);
    return 0;
}

static int end_tree(void **state) {
    kill(-tree, SIGKILL);
    while (wait(NULL) > 0) {
    }
    return 0;
}

static void *do_nothing(void *unused) {
    return NULL;
}

static bool can_count(void) {
    struct counter *group;
    if (counter_open_group(events.group, events.group_size, getpid(), &group) < 0)
        return false;
    counter_close(group);
    return true;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, reset, end_tree)

int main(void) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    AUTO_FREE char *names = alloc_printf("mem:%p:x,task-clock", (const void *)known_taken_branch);
    if (event_list_parse(&events, names) < 0 || !can_count()) {
        printf("skipped: %s\n", error_message());
        return 77;
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, NULL);
    pthread_t first; /* The C library keeps the memory of its first thread for the next. */
    pthread_create(&first, NULL, do_nothing, NULL);
    pthread_join(first, NULL);

    const struct CMUnitTest tests[] = {
        TEST(churn_is_counted_once_every_time),
        TEST(a_failure_at_any_step_undoes_everything),
        TEST(a_thread_may_fork_and_exit_in_mid_attach),
        TEST(a_thread_may_exec_in_mid_attach),
        TEST(a_fork_may_be_asleep_in_mid_attach),
        TEST(no_sleeper_is_woken_and_no_signal_lost),
        TEST(a_stopped_tree_stays_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
