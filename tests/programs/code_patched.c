// Rewrites the immediates of moves, arithmetic, calls and jumps again and again, as a JIT does with
// its inline caches, and then the instructions around them.
#include "support.h"

enum { ROUNDS = 2000 };

extern unsigned char template[], template_end[], wide_end[], extended_end[], compared_end[],
    byte_end[], narrow_end[], call_end[], jump_end[], callees[], endings[];
__asm__(".pushsection .rodata\n"
        "template: movabs $0x1111111111, %r11\n"
        "wide_end: mov $-0x11111, %r10\n"
        "extended_end: mov %rdi, %rcx; add %r11, %rcx; cmp $0x11111, %rcx\n"
        "compared_end: adc %r10, %rcx; sub $1, %rcx\n"
        "byte_end: mov %rcx, %rax; xor $0x11111, %eax\n"
        "narrow_end: call callees\n"
        "call_end: {disp32} jmp endings\n"
        "jump_end: callees: inc %rax; ret; dec %rax; ret\n"
        "endings: not %rax; ret; neg %rax; ret\n"
        "template_end: .popsection");
enum { ALTERNATIVE_BYTES = 4 };

static unsigned char *code;

static void patch(const unsigned char *end, int64_t value, size_t size) {
    memcpy(code + (end - template) - size, &value, size);
}

int main(void) {
    unsigned seed;
    CHECK(getentropy(&seed, sizeof seed) == 0);
    code = (unsigned char *)map(4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE, -1) + 1;
    memcpy(code, template, template_end - template);
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t wide = (uint64_t)rand_r(&seed) << (round % 34);
        int32_t extended = -rand_r(&seed), compared = rand_r(&seed) - RAND_MAX / 2,
                narrow = rand_r(&seed);
        int callee = rand_r(&seed) % 2, ending = rand_r(&seed) % 2;
        bool adds = round > ROUNDS - 10 && round % 2;
        patch(wide_end, (int64_t)wide, 8);
        patch(extended_end, extended, 4);
        patch(compared_end, compared, 4);
        patch(byte_end, round, 1);
        patch(narrow_end, narrow, 4);
        patch(narrow_end - 4, adds ? 0x05 : 0x35, 1);
        patch(call_end, callees + callee * ALTERNATIVE_BYTES - call_end, 4);
        patch(jump_end, endings + ending * ALTERNATIVE_BYTES - jump_end, 4);
        uint64_t sum = round + wide;
        sum += extended + (int64_t)(sum < (uint64_t)(int64_t)compared) - (int8_t)round;
        sum = (uint32_t)(adds ? sum + narrow : sum ^ narrow) + (callee ? -1UL : 1);
        CHECK(((uint64_t(*)(long))code)(round) == (ending ? -sum : ~sum));
    }
    printf("%u\n", seed);
}
