// xsavec skips state that is not in use, which varies from run to run. Each area ends at a guard
// page, where cpuid says that it does.
// flags: -static
// counters: soft step>soft soft>step
// slow: soft>step
#include <cpuid.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

enum { ROOM = 16384, XSTATE_BV = 512, XCOMP_BV = 520, HEADER_END = 576, FILLER = 0xa5 };
enum { SSE = 2, AMX = 3 << 17, ALIGNED = 2, ROUNDS_UP = 0x5f80, ROUNDS_TO_NEAREST = 0x1f80 };

static uint8_t *pages;
static uint64_t xcr0;

static uint64_t word_at(const uint8_t *area, size_t offset) {
    uint64_t word;
    memcpy(&word, area + offset, sizeof word);
    return word;
}

static size_t compacted_size(uint64_t states) {
    unsigned end = HEADER_END, size, offset, flags, unused;
    for (states &= ~3UL; states; states &= states - 1) {
        __cpuid_count(0xd, __builtin_ctzl(states), size, offset, flags, unused);
        end = (flags & ALIGNED ? (end + 63) & -64 : end) + size;
    }
    return end;
}

// With no branch, so that `step` is quick.
static void print_hash(const uint8_t *area, size_t size) {
    static uint64_t hash;
    asm("1: imul $31, %0; add -8(%2,%1,8), %0; loop 1b"
        : "+&r"(hash), "+c"((size_t){size / 8})
        : "r"(area)
        : "memory");
    printf("%lx\n", hash);
}

static uint8_t *prepare_area(size_t size) {
    uint8_t *area = pages + ((ROOM - size) & -64);
    memset(area, FILLER, pages + ROOM - area);
    memset(area + XSTATE_BV, 0, HEADER_END - XSTATE_BV);
    return area;
}

// Loading an empty area makes the state unused.
static void save_and_restore(uint64_t mask, int is_unused, uint32_t mxcsr) {
    static _Alignas(64) uint32_t empty[ROOM / 4];
    size_t size = compacted_size(mask & xcr0);
    uint8_t *area = prepare_area(size), carry;
    uint64_t marker = is_unused ? 0 : getpid(), kept, rax = mask, rdx = mask >> 32;
    empty[6] = mxcsr;
    if (is_unused)
        asm volatile("xrstor %0" : : "m"(empty), "a"(0xff), "d"(0) : "memory");
    else
        asm volatile("fldpi; fstp %%st; ldmxcsr %0; movq %1, %%xmm9" : : "m"(mxcsr), "r"(marker));
    asm volatile("stc; xsavec (%4); pcmpeqb %%xmm9, %%xmm9; xrstor (%4); movq %%xmm9, %0"
                 : "=r"(kept), "=@ccc"(carry), "+a"(rax), "+d"(rdx)
                 : "r"(area)
                 : "xmm9", "memory");
    CHECK(carry && rax == mask && rdx == mask >> 32);
    CHECK(kept == (mask & SSE ? marker : UINT64_MAX));
    CHECK(word_at(area, XCOMP_BV) == (1UL << 63 | (mask & xcr0)));
    CHECK(!(word_at(area, XSTATE_BV) & (AMX | ~(mask & xcr0))));
    CHECK(size % 64 == 0 || area[size] == FILLER);
    print_hash(area, compacted_size(mask & xcr0 & ~AMX));
}

static void use_standard_form(void) {
    unsigned size, unused;
    __cpuid_count(0xd, 0, unused, size, unused, unused);
    uint8_t *area = prepare_area(size);
    asm volatile("xsave (%0); xrstor (%0); xsaveopt64 (%0); xrstor64 (%0)"
                 :
                 : "r"(area), "a"(-1), "d"(-1)
                 : "memory");
    CHECK(!(word_at(area, XSTATE_BV) & AMX));
}

static void open_guard(int signal) {
    mprotect(pages + ROOM, ROOM, PROT_READ | PROT_WRITE);
}

// The instruction starts again after a fault, with the program's own registers and flags.
static void save_across_guard(void) {
    uint8_t *area = pages + ROOM - HEADER_END, carry;
    memset(area, 0, HEADER_END);
    signal(SIGSEGV, open_guard);
    asm volatile("vzeroall; stc; xsavec64 (%1)"
                 : "=@ccc"(carry)
                 : "r"(area), "a"(7), "d"(0)
                 : "memory");
    CHECK(carry && word_at(area, XCOMP_BV) == (1UL << 63 | 7));
    print_hash(area, compacted_size(7));
}

int main(void) {
    unsigned features = 0, unused;
    __get_cpuid_count(0xd, 1, &features, &unused, &unused, &unused);
    if (!(features & bit_XSAVEC) || !__builtin_cpu_supports("avx"))
        skip("the CPU lacks xsavec or AVX");
    asm("xgetbv" : "=a"(xcr0) : "c"(0) : "rdx");
    pages = mmap(NULL, 2UL * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages, ROOM, PROT_READ | PROT_WRITE) == 0);
    static const uint64_t masks[] = {0, 1, SSE, 4, 0xee, 0x200, 0x600ee, UINT64_MAX};
    for (size_t i = 0; i < sizeof masks / sizeof *masks; i++) {
        save_and_restore(masks[i], 0, ROUNDS_UP);
        save_and_restore(masks[i], 1, ROUNDS_UP);
        save_and_restore(masks[i], 1, ROUNDS_TO_NEAREST);
    }
    use_standard_form();
    save_across_guard();
}
