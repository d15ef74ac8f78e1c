/* support.h: threads, children and memory for test programs. Any failure ends the program. */
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { PAGE = 4096, READ_WRITE = PROT_READ | PROT_WRITE };

static inline pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static inline void *join_thread(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

/* The child exits with status 0 when `run` returns. */
static inline pid_t start_child(void (*run)(void)) {
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        run();
        exit(0);
    }
    return child;
}

static inline int wait_status(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, __WALL) == child);
    return status;
}

static inline void run_in_child(void (*run)(void)) {
    int status = wait_status(start_child(run));
    if (status == W_EXITCODE(77, 0))
        exit(77);
    CHECK(status == 0);
}

/* Waits until /proc shows the thread in that state: 'S' when it is asleep in a call, for example.
 */
static inline void await_state(pid_t tid, char state) {
    char path[64], text[256];
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", tid, tid);
    for (;; sched_yield()) {
        int fd = open(path, O_RDONLY);
        ssize_t size = read(fd, text, sizeof text - 1);
        CHECK(size > 0 && close(fd) == 0);
        text[size] = 0;
        if (strrchr(text, ')')[2] == state)
            return;
    }
}

static inline void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaction(number, &action, NULL) == 0);
}

static inline sigset_t mask_signal(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
    return set;
}

/* Anonymous memory if `fd` is -1. */
static inline void *map(size_t size, int protection, int flags, int fd) {
    void *start = mmap(NULL, size, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* Returns a descriptor to read and write it. */
static inline int create_file(const char *path, char filler, size_t size) {
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
    char *bytes = memset(malloc(size), filler, size);
    CHECK(fd >= 0 && write(fd, bytes, size) == (ssize_t)size);
    free(bytes);
    return fd;
}

static inline void write_text(const char *path, const char *text) {
    int fd = open(path, O_WRONLY);
    CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text) && close(fd) == 0);
}

/* Becomes root in a new user namespace, and enters the others that `flags` names. */
static inline void enter_namespaces(int flags) {
    char users[32], groups[32];
    snprintf(users, sizeof users, "0 %u 1", geteuid());
    snprintf(groups, sizeof groups, "0 %u 1", getegid());
    if (unshare(CLONE_NEWUSER | flags) != 0)
        skip("this machine does not allow user namespaces");
    write_text("/proc/self/setgroups", "deny");
    write_text("/proc/self/uid_map", users);
    write_text("/proc/self/gid_map", groups);
}

/* Runs code that is new to this process, which a translator must first make room for. */
static inline void run_new_code(void) {
    static const uint8_t return_seven[] = {0xb8, 7, 0, 0, 0, 0xc3};
    void *page = map(PAGE, READ_WRITE | PROT_EXEC, MAP_PRIVATE, -1);
    memcpy(page, return_seven, sizeof return_seven);
    CHECK(((int (*)(void))page)() == 7);
}

/* The number that follows `key` in a file such as /proc/self/status, read afresh through `fd`. */
static inline long number_in(int fd, const char *key, int base) {
    char text[4 * PAGE];
    ssize_t size = pread(fd, text, sizeof text - 1, 0);
    CHECK(size > 0);
    text[size] = 0;
    const char *line = strstr(text, key);
    CHECK(line);
    return strtol(line + strlen(key), NULL, base);
}
