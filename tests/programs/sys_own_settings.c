// Finds only its own filters, tracer, CPUs and limits, through prctl and through /proc.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "support.h"

static int status;

static long install_filter(unsigned flags) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){1, &allow});
}

static void check_confinement(int filters, int no_new_privs) {
    int fd = open("/proc/thread-self/status", O_RDONLY), mode = filters ? SECCOMP_MODE_FILTER : 0;
    CHECK(prctl(PR_GET_SECCOMP) == mode && number_in(fd, "Seccomp:", 10) == mode);
    CHECK(number_in(fd, "Seccomp_filters:", 10) == filters);
    CHECK(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == no_new_privs);
    CHECK(number_in(fd, "NoNewPrivs:", 10) == no_new_privs && close(fd) == 0);
}

static void *confine_all(void *unused) {
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    check_confinement(0, 1);
    CHECK(number_in(status, "NoNewPrivs:", 10) == 0);
    CHECK(install_filter(SECCOMP_FILTER_FLAG_TSYNC) == 0);
    return unused;
}

static void check_inherited(void) {
    check_confinement(1, 1);
    CHECK(dup2(status, STDIN_FILENO) == STDIN_FILENO);
    execl("/bin/sh", "sh", "-c",
          "grep -qx 'TracerPid:.0' && grep -qx 'Seccomp_filters:.1' /proc/self/status", NULL);
    abort();
}

static void read_in_pieces(void) {
    char text[4 * PAGE] = "";
    size_t size = 0;
    for (ssize_t got = 1; got; size += got)
        CHECK((got = readv(status, (struct iovec[]){{text + size, 3}, {text + size + 3, 4}}, 2)) >=
              0);
    CHECK(strstr(text, "\nTracerPid:\t0\nUid:") && strstr(text, "\nState:\tR"));
    CHECK(lseek(status, 0, SEEK_CUR) == (off_t)size && text[size - 1] == '\n');
    CHECK(lseek(status, 0, SEEK_SET) == 0);
}

static void visit_each_cpu(void) {
    cpu_set_t all, one;
    CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (CPU_ISSET(cpu, &all))
            CHECK(sched_setaffinity(0, sizeof one, &one) == 0 && sched_getcpu() == cpu &&
                  number_in(status, "Cpus_allowed_list:", 10) == cpu);
    }
}

int main(void) {
    status = open("/proc/self/status", O_RDONLY);
    /* The machine's own settings show in the first process, which is not recorded. */
    if (number_in(open("/proc/1/status", O_RDONLY), "Seccomp:", 10) != 0)
        skip("the tests run under a seccomp filter");
    check_confinement(0, 0);
    read_in_pieces();
    visit_each_cpu();
    mask_signal(SIG_BLOCK, SIGHUP);
    CHECK(number_in(status, "SigBlk:", 16) == 1);
    CHECK(setrlimit(RLIMIT_DATA, &(struct rlimit){1 << 30, 1 << 30}) == 0);
    CHECK(number_in(open("/proc/self/limits", O_RDONLY), "Max data size", 10) == 1 << 30);

    if (geteuid() != 0)
        CHECK_FAILS(install_filter(0), EACCES);
    join_thread(start_thread(confine_all, NULL));
    check_confinement(1, 1);
    run_in_child(check_inherited);
    printf("%d\n", getpid());
}
