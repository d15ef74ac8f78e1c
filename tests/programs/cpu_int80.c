// Makes a 32-bit system call, which keeps rcx and r11. It may be refused, as on some kernels.
// flags: -static
// counters: soft none pmu step>soft
#include <signal.h>
#include <unistd.h>

#include "check.h"

enum { LEGACY_GETPID = 20 };

static void on_fault(int number) {
    skip("this kernel has no 32-bit system calls");
}

int main(void) {
    CHECK(signal(SIGSEGV, on_fault) != SIG_ERR);
    long result = LEGACY_GETPID, rcx = 0x1111, r11;
    asm volatile("mov $0x2222, %%r11; int $0x80; mov %%r11, %2"
                 : "+a"(result), "+c"(rcx), "=d"(r11)
                 :
                 : "r8", "r9", "r10", "r11");
    CHECK(result == getpid() || result == -ENOSYS);
    CHECK(rcx == 0x1111 && r11 == 0x2222);
    printf("%ld in %d\n", result, getpid());
}
