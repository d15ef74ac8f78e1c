// Makes many short system calls in competing processes, so that the supervisor's timer often fires
// just as one enters the kernel. No register may show it, and no call may be cut short.
// flags: -static
// counters: soft none pmu
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { CHILDREN = 3, CALLS = 8000 };

static void make_calls(void) {
    uint64_t digest = 0, group = getpgid(0);
    for (int i = 0; i < CALLS; i++) {
        uint64_t rax = SYS_getpgid, rcx, r11, pc, rdx = i;
        asm volatile("syscall; 1: mov %%r11, %2; lea 1b(%%rip), %3"
                     : "+a"(rax), "=&c"(rcx), "=r"(r11), "=r"(pc), "+d"(rdx)
                     : "D"(0)
                     : "r11");
        CHECK(rax == group && rcx == pc && rdx == (uint64_t)i);
        digest = digest * 31 + r11;
    }
    dprintf(STDOUT_FILENO, "%d: %lx\n", getpid(), digest);
}

int main(void) {
    for (int i = 0; i < CHILDREN; i++)
        if (fork() == 0) {
            make_calls();
            return 0;
        }
    for (int i = 0, status; i < CHILDREN; i++)
        CHECK(wait(&status) > 0 && status == 0);
}
