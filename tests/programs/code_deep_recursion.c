// Grows the main stack by recursion, then further by a system call and a signal on new pages.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static char *volatile deepest;
static volatile sig_atomic_t signals;
static unsigned long noise;

// Makes a three-argument system call with the stack pointer moved 128 KB into untouched stack.
long far_syscall(long a, long b, long c, long number);
// Moves the stack pointer down 64 KB and has getrandom be the first to touch that page.
unsigned long far_random(void);
asm(".text\n"
    "far_syscall: mov %rcx, %rax; sub $0x20000, %rsp; syscall; add $0x20000, %rsp; ret\n"
    "far_random: sub $0x10000, %rsp; mov %rsp, %rdi; mov $8, %esi; xor %edx, %edx\n"
    "    mov $318, %eax; syscall; mov (%rsp), %rax; add $0x10000, %rsp; ret");

static void on_signal(int number) {
    deepest = __builtin_frame_address(0);
    signals++;
}

static __attribute__((noinline)) unsigned long descend(unsigned long level) {
    volatile unsigned long frame[4] = {level, 0, 0, ~level};
    if (level == 0) {
        noise = far_random();
        CHECK(far_syscall(getpid(), gettid(), SIGUSR1, SYS_tgkill) == 0);
        return 0;
    }
    unsigned long below = descend(level - 1);
    CHECK(frame[0] == level && frame[3] == ~level);
    return below + level;
}

int main(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_STACK, &limit) == 0 && signal(SIGUSR1, on_signal) != SIG_ERR);
    unsigned long budget = limit.rlim_cur < 8 << 20 ? limit.rlim_cur : 8 << 20;
    unsigned long levels = budget / 160 + getpid() % 1000;
    CHECK(descend(levels) == levels * (levels + 1) / 2);
    long used = (char *)__builtin_frame_address(0) - deepest;
    CHECK(signals == 1 && noise != 0 && used > (long)levels * 32 + 0x20000);
    printf("%lu levels used %ld bytes down to %p, noise %016lx\n", levels, used, deepest, noise);
    return 0;
}
