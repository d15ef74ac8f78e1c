/* The sanitizers' options under REPRISE_SANITIZE. In ASAN_OPTIONS they would also reach the
 * programs that tests record, and be lost where a test clears its environment. */
#ifdef SANITIZER_REPORTS
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

/* Reports go to files, since many tests expect reprise to fail, or do not look at what it says. */
#define OPTIONS "log_path='" SANITIZER_REPORTS "/report':exitcode=99:print_stacktrace=1"

const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
const char *__tsan_default_options(void);
int __lsan_is_turned_off(void);

const char *__asan_default_options(void) {
    return OPTIONS;
}

const char *__ubsan_default_options(void) {
    return OPTIONS;
}

const char *__tsan_default_options(void) {
    return OPTIONS;
}

/* LeakSanitizer stops our threads with ptrace, and fails in the tests that forbid it, or that
 * trace reprise itself. */
int __lsan_is_turned_off(void) {
    char status[1024] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    bool is_traced = read(fd, status, sizeof status - 1) > 0 && !strstr(status, "TracerPid:\t0");
    close(fd);
    return is_traced || (ptrace(PTRACE_CONT, getpid(), NULL, NULL) < 0 && errno == EPERM);
}
#endif
