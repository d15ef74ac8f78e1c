// Queries cpuid and xgetbv and checks that the answers agree with each other.
#include <cpuid.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

int main(void) {
    unsigned top, a, b, c, d, vendor[4] = {0};
    __cpuid(0, top, vendor[0], vendor[2], vendor[1]);
    CHECK(top >= 1 && strlen((char *)vendor) == 12);
    printf("pid %d, vendor %s, top leaf %u\n", getpid(), (char *)vendor, top);

    uint64_t rax = 0xffffffff00000001, rbx = -1, rcx = 0xffffffff00000000, rdx = -1;
    asm volatile("cpuid" : "+a"(rax), "+b"(rbx), "+c"(rcx), "+d"(rdx));
    CHECK((rax | rbx | rcx | rdx) >> 32 == 0);
    CHECK(rdx & bit_SSE2);
    CHECK(!(rcx & bit_SSE4_2) == !__builtin_cpu_supports("sse4.2"));
    printf("signature %#lx, features %#lx %#lx\n", rax, rcx, rdx);

    if (rcx & bit_OSXSAVE) {
        unsigned enabled, enabled_high;
        asm volatile("xgetbv" : "=a"(enabled), "=d"(enabled_high) : "c"(0));
        __cpuid_count(0xd, 0, a, b, c, d);
        CHECK((enabled & 3) == 3 && (enabled & ~a) == 0 && b >= 576 && c >= b);
        printf("xcr0 %#x, save area %u bytes\n", enabled, b);
    }
    for (unsigned subleaf = 0; top >= 7 && subleaf < 2; subleaf++) {
        __cpuid_count(7, subleaf, a, b, c, d);
        printf("leaf 7.%u: %08x %08x %08x %08x\n", subleaf, a, b, c, d);
    }

    // The APIC id names whichever core is running, so it may change after each sleep.
    printf("apic ids:");
    for (int i = 0; i < 16; i++) {
        usleep(200);
        __cpuid(1, a, b, c, d);
        CHECK(a == rax);
        printf(" %u", b >> 24);
    }
    printf("\n");
    return 0;
}
