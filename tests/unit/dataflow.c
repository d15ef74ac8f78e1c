/* Holds the rules to the CPU: each sample runs on random bytes, and must do what they say. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "tracee/registers.h"
#include "translate/dataflow.h"

enum { VECTORS = 4, VECTOR_BYTES = 32, ROUNDS = 50 };

/* What a sample may use. rsi and rdi point into `memory`. */
static struct __attribute__((aligned(32))) state {
    uint64_t general[8], flags;
    uint8_t vectors[VECTORS][VECTOR_BYTES], gap[24], memory[160];
} live __attribute__((used));

/* run_sample(code) loads `live`, calls it and stores that. */
__asm__(".macro exchange load, op, reg, at\n .if \\load\n \\op live+\\at(%rip), %\\reg\n .else\n"
        " \\op %\\reg, live+\\at(%rip)\n .endif\n .endm\n"
        ".macro all load\n exchange \\load, mov, rax, 0; exchange \\load, mov, rcx, 8\n"
        " exchange \\load, mov, rdx, 16; exchange \\load, mov, rsi, 48\n"
        " exchange \\load, mov, rdi, 56\n .irp n, 0, 1, 2, 3\n"
        " exchange \\load, vmovdqu, ymm\\n, 72+32*\\n\n .endr\n .endm\n"
        ".text\n run_sample: mov %rdi, %r11; all 1; push live+64(%rip); popf; call *%r11; cld\n"
        " all 0; vzeroupper; ret\n"
        "samples:\n"
        "mov %ecx,%eax; mov %cl,%ah; mov %dx,3(%rsi); movzbl %ch,%eax; movswq (%rsi),%rdx\n"
        "cltq; cwtl; bswap %eax; movbe (%rsi),%rcx; xchg %eax,%edx; xchg %rcx,(%rsi)\n"
        "xadd %ecx,(%rsi); cmpxchg %cl,(%rsi); lea (%rcx),%rax; cmovl %ecx,%eax\n"
        "cmovbe (%rsi),%rdx; cmovno %cx,%dx; cmovp %rcx,%rax; cmovg %rcx,%rax\n"
        "cmovns %rcx,%rax; shr $32,%rax; shl $8,%ecx; sar $16,%rdx; rol $8,%ax\n"
        "rorx $16,%ecx,%eax; and $0xff00,%ecx; or %rcx,%rax; movsq; lodsl; stosw\n"
        "rep movsb; rep movsl; rep stosq; movups (%rsi),%xmm1; vmovdqu %ymm1,(%rdi)\n"
        "vmovaps %xmm1,%xmm2; movd %ecx,%xmm1; vmovq %xmm2,%rax; movq %xmm2,%xmm1\n"
        "movss %xmm1,%xmm2; movss (%rsi),%xmm2; movsd %xmm1,(%rdi)\n"
        "vmovsd %xmm1,%xmm2,%xmm3; movlps (%rsi),%xmm1; movhps (%rsi),%xmm1\n"
        "movhpd %xmm1,(%rdi); vmovlhps %xmm1,%xmm2,%xmm3; movhlps %xmm1,%xmm2\n"
        "vmaskmovps %ymm1,%ymm2,(%rdi); vpmaskmovq (%rsi),%ymm2,%ymm1\n"
        "vmovddup %ymm1,%ymm2; movddup (%rsi),%xmm2; movsldup %xmm1,%xmm2\n"
        "movshdup %xmm1,%xmm2; vpbroadcastb %xmm1,%ymm2; vbroadcastsd (%rsi),%ymm2\n"
        "vbroadcasti128 (%rsi),%ymm0; pinsrb $5,%ecx,%xmm1; vpinsrq $1,(%rsi),%xmm1,%xmm2\n"
        "insertps $0x91,%xmm1,%xmm2; insertps $0xe0,(%rsi),%xmm2\n"
        "vinserti128 $1,%xmm1,%ymm2,%ymm3; pextrw $6,%xmm1,%eax; pextrb $9,%xmm1,(%rdi)\n"
        "extractps $2,%xmm1,%ecx; vextracti128 $1,%ymm1,%xmm2; punpcklbw %xmm1,%xmm2\n"
        "vpunpckhwd %ymm1,%ymm2,%ymm3; punpckldq (%rsi),%xmm2; punpckhqdq %xmm1,%xmm2\n"
        "unpcklps %xmm1,%xmm2; unpckhpd %xmm1,%xmm2; vpshufd $0x9c,%ymm1,%ymm2\n"
        "pshuflw $0x1b,%xmm1,%xmm2; pshufhw $0x72,%xmm1,%xmm2\n"
        "vshufps $0x4d,%ymm1,%ymm2,%ymm3; vshufpd $6,%ymm1,%ymm2,%ymm3\n"
        "vpshufb %ymm1,%ymm2,%ymm3; pshufb %xmm1,%xmm2; vpermilps $0x1b,%ymm1,%ymm2\n"
        "vpermilpd $5,%ymm1,%ymm2; vpermd %ymm1,%ymm2,%ymm3; vpermq $0x93,%ymm1,%ymm2\n"
        "vperm2i128 $0x21,%ymm1,%ymm2,%ymm3; vperm2f128 $0x83,%ymm1,%ymm2,%ymm3\n"
        "palignr $5,%xmm1,%xmm2; vpalignr $19,%ymm1,%ymm2,%ymm3; pslldq $3,%xmm1\n"
        "vpsrldq $9,%ymm1,%ymm2; vpblendw $0x35,%ymm1,%ymm2,%ymm3\n"
        "vpblendd $0xa6,%ymm1,%ymm2,%ymm3; blendpd $1,%xmm1,%xmm2; pblendvb %xmm1,%xmm2\n"
        "vblendvps %ymm0,%ymm1,%ymm2,%ymm3; vpmovzxbd %xmm1,%ymm2; pmovsxwq (%rsi),%xmm2\n"
        "vzeroupper\n"
        "samples_end:\n");

void run_sample(const void *code);
extern const uint8_t samples[], samples_end[];

static uint8_t *find(struct state *state, struct spot spot) {
    if (spot.kind == SPOT_MEMORY)
        return state->memory + (spot.offset - (uintptr_t)live.memory);
    return spot.offset + (spot.kind == SPOT_VECTOR ? state->vectors[spot.number]
                                                   : (uint8_t *)&state->general[spot.number]);
}

static void read_state(void *state, struct spot spot, void *bytes) {
    memcpy(bytes, find(state, spot), spot.size);
}

/* Half of the words are small, and the strings overlap in either direction. */
static void scramble(const struct instruction *sample) {
    enum { ARITHMETIC_FLAGS = 0x8c5, DIRECTION_FLAG = 0x400 };
    for (size_t i = 0; i < sizeof live; i++)
        ((uint8_t *)&live)[i] = random();
    live.general[RAX] = random() % 2 ? live.general[RAX] : live.memory[64];
    live.general[RCX] = sample->repeats ? 1 + (uint64_t)random() % 4 : live.general[RCX];
    live.general[RSI] = (uintptr_t)live.memory + 64;
    live.general[RDI] = (uintptr_t)live.memory + 56 + random() % 16;
    live.flags &= ARITHMETIC_FLAGS | DIRECTION_FLAG;
}

/* Returns how many of the spot's bytes are copies or padding. */
static unsigned check_bytes(const struct instruction *sample, struct state *before,
                            struct spot whole) {
    struct tracefmt_registers registers = {.flags = before->flags};
    struct machine machine = {&registers, read_state, before};
    unsigned moved = 0;
    memcpy(registers.general, before->general, sizeof before->general);
    for (uint64_t i = 0; i < whole.size; i++) {
        struct spot byte = {whole.kind, whole.number, whole.offset + i, 1};
        struct derivation derived = dataflow_derive(sample, &machine, byte);
        uint8_t actual = *find(&live, byte);
        const uint8_t expected[] = {
            [DERIVED_NOT] = *find(before, byte),
            [DERIVED_PADDING] = 0,
            [DERIVED_SIGN] = actual ? 0xff : 0,
            [DERIVED_CONSTANT] = actual,
            [DERIVED_COMPUTED] = actual,
            [DERIVED_COPY] = derived.kind == DERIVED_COPY ? *find(before, derived.source) : 0};
        if (actual != expected[derived.kind])
            fail_msg("%s: byte %lu of kind %d, number %u is not of derivation %d",
                     dataflow_disassemble(sample), i, whole.kind, whole.number, derived.kind);
        moved += derived.kind != DERIVED_NOT && derived.kind != DERIVED_COMPUTED;
    }
    return moved;
}

static unsigned check_sample(const struct instruction *sample, const void *code) {
    scramble(sample);
    struct state before = live;
    run_sample(code);
    unsigned moved = check_bytes(
        sample, &before, (struct spot){SPOT_MEMORY, 0, (uintptr_t)live.memory, sizeof live.memory});
    for (unsigned number = RAX; number <= RDX; number++)
        moved += check_bytes(sample, &before, (struct spot){SPOT_GENERAL, number, 0, 8});
    for (unsigned number = 0; number < VECTORS; number++)
        moved += check_bytes(sample, &before, (struct spot){SPOT_VECTOR, number, 0, VECTOR_BYTES});
    return moved;
}

static void agrees_with_the_cpu(void **state) {
    enum { RETURN = 0xc3 };
    (void)state;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
        skip();
    uint8_t *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(code, MAP_FAILED);
    struct instruction sample;
    for (const uint8_t *at = samples; at < samples_end; at += sample.length) {
        instruction_decode(&sample, (uintptr_t)code, at, samples_end - at);
        *(uint8_t *)mempcpy(code, at, sample.length) = RETURN;
        unsigned moved = 0;
        for (int round = 0; round < ROUNDS; round++)
            moved += check_sample(&sample, code);
        if (!moved)
            fail_msg("%s moves nothing", dataflow_disassemble(&sample));
    }
    munmap(code, 4096);
}

static void read_mask(void *context, struct spot spot, void *bytes) {
    (void)context;
    *(uint8_t *)bytes = spot.kind == SPOT_MASK && spot.number == 1 && spot.offset == 1 ? 0x0c : 0;
}

/* rsi and rdi are 0x1000 and 0x2000, and k1 has bits 10 and 11. */
static struct derivation derive(const char *bytes, size_t size, struct spot spot) {
    struct tracefmt_registers registers = {.general[RSI] = 0x1000, .general[RDI] = 0x2000};
    struct instruction instruction;
    instruction_decode(&instruction, 0, (const uint8_t *)bytes, size);
    return dataflow_derive(&instruction, &(struct machine){&registers, read_mask, NULL}, spot);
}

#define DERIVE(bytes, ...) derive(bytes, sizeof(bytes) - 1, (struct spot){__VA_ARGS__})

static void expect_copy(struct derivation derived, struct spot source) {
    assert_int_equal(derived.kind, DERIVED_COPY);
    assert_memory_equal(&derived.source, &source, sizeof source);
}

/* These need no CPU that has them. */
static void knows_evex(void **state) {
    (void)state;
    /* vmovdqu64 0x40(%rsi),%zmm17; vmovdqu64 %ymm16,0x20(%rdi); vmovntdq %zmm16,(%rdi) */
    expect_copy(DERIVE("\x62\xe1\xfe\x48\x6f\x4e\x01", SPOT_VECTOR, 17, 56, 8),
                (struct spot){SPOT_MEMORY, 0, 0x1078, 8});
    expect_copy(DERIVE("\x62\xe1\xfe\x28\x7f\x47\x01", SPOT_MEMORY, 0, 0x203e, 4),
                (struct spot){SPOT_VECTOR, 16, 30, 2});
    expect_copy(DERIVE("\x62\xe1\x7d\x48\xe7\x07", SPOT_MEMORY, 0, 0x2021, 4),
                (struct spot){SPOT_VECTOR, 16, 33, 4});
    /* vmovdqu8 %ymm16,(%rdi){%k1}; vmovdqu8 (%rsi),%ymm16{%k1}{z}; vpbroadcastb %esi,%ymm16 */
    expect_copy(DERIVE("\x62\xe1\x7f\x29\x7f\x07", SPOT_MEMORY, 0, 0x2008, 8),
                (struct spot){SPOT_VECTOR, 16, 10, 2});
    assert_int_equal(DERIVE("\x62\xe1\x7f\x29\x7f\x07", SPOT_MEMORY, 0, 0x2000, 8).kind,
                     DERIVED_NOT);
    assert_int_equal(DERIVE("\x62\xe1\x7f\xa9\x6f\x06", SPOT_VECTOR, 16, 0, 8).kind,
                     DERIVED_PADDING);
    expect_copy(DERIVE("\x62\xe2\x7d\x28\x7a\xc6", SPOT_VECTOR, 16, 20, 1),
                (struct spot){SPOT_GENERAL, RSI, 0, 1});
}

static void tells_packing_from_arithmetic(void **state) {
    (void)state;
    /* shr $32,%rax; shr $8,%eax; cltq; bswap %eax */
    expect_copy(DERIVE("\x48\xc1\xe8\x20", SPOT_GENERAL, RAX, 0, 4),
                (struct spot){SPOT_GENERAL, RAX, 4, 4});
    assert_int_equal(DERIVE("\xc1\xe8\x08", SPOT_GENERAL, RAX, 0, 4).kind, DERIVED_COMPUTED);
    expect_copy(DERIVE("\x48\x98", SPOT_GENERAL, RAX, 0, 8),
                (struct spot){SPOT_GENERAL, RAX, 0, 4});
    assert_true(DERIVE("\x0f\xc8", SPOT_GENERAL, RAX, 0, 4).is_reversed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_cpu),
        cmocka_unit_test(knows_evex),
        cmocka_unit_test(tells_packing_from_arithmetic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
