#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "tracee/registers.h"
#include "translate/operands.h"
#include "translate/zydis.h"

#define PC 0x7f0000001000

static struct instruction decode(const char *hex) {
    uint8_t bytes[2 * INSTRUCTION_MAX_LENGTH];
    size_t size = 0;
    for (char *end; *hex; hex = end)
        bytes[size++] = strtoul(hex, &end, 16);
    struct instruction instruction;
    instruction_decode(&instruction, PC, bytes, size);
    return instruction;
}

#define EXPECT(hex, condition)                                                                     \
    do                                                                                             \
        if (!(condition))                                                                          \
            fail_msg("for %s: %s", hex, #condition);                                               \
    while (0)

static void instructions_are_sorted_by_kind(void **state) {
    static const struct {
        const char *hex;
        enum instruction_kind kind;
    } cases[] = {
        {"48 01 d8", INSTRUCTION_PLAIN},               // add
        {"48 0f 44 c3", INSTRUCTION_PLAIN},            // cmovz
        {"f3 a4", INSTRUCTION_PLAIN},                  // rep movsb
        {"49 90", INSTRUCTION_PLAIN},                  // xchg %r8, %rax, which looks like a nop
        {"0f 1f 40 00", INSTRUCTION_NOP},              // nopl
        {"0f ae 20", INSTRUCTION_SAVE_STATE},          // xsave
        {"d9 30", INSTRUCTION_SAVE_STATE},             // fnstenv
        {"74 00", INSTRUCTION_BRANCH},                 // jz
        {"3e 0f 8f 00 00 00 00", INSTRUCTION_BRANCH},  // jg, with a hint
        {"e2 00", INSTRUCTION_COUNT_BRANCH},           // loop
        {"e0 00", INSTRUCTION_COUNT_BRANCH},           // loopne
        {"67 e3 00", INSTRUCTION_COUNT_BRANCH},        // jecxz
        {"eb 00", INSTRUCTION_JUMP},                   // jmp
        {"e8 00 00 00 00", INSTRUCTION_CALL},          // call
        {"3e ff e0", INSTRUCTION_INDIRECT_JUMP},       // notrack jmp *%rax
        {"41 ff 14 24", INSTRUCTION_INDIRECT_CALL},    // call *(%r12)
        {"f3 c3", INSTRUCTION_RETURN},                 // rep ret
        {"0f 05", INSTRUCTION_SYSCALL},                // syscall
        {"cd 80", INSTRUCTION_LEGACY_CALL},            // int $0x80
        {"0f 31", INSTRUCTION_INTERCEPTED},            // rdtsc
        {"cd 03", INSTRUCTION_UNUSUAL},                // int $3
        {"0f 0b", INSTRUCTION_UNUSUAL},                // ud2
        {"ff 28", INSTRUCTION_UNUSUAL},                // ljmp
        {"48 cb", INSTRUCTION_UNUSUAL},                // lretq
        {"67 8b 05 00 00 00 00", INSTRUCTION_UNUSUAL}, // mov 0(%eip), %eax
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        const char *hex = cases[i].hex;
        struct instruction instruction = decode(hex);
        bool ticks =
            cases[i].kind == INSTRUCTION_BRANCH || cases[i].kind == INSTRUCTION_COUNT_BRANCH;
        EXPECT(hex, instruction.kind == cases[i].kind);
        EXPECT(hex, instruction.length == (strlen(hex) + 1) / 3);
        EXPECT(hex, instruction_ticks(&instruction) == ticks);
    }
}

static void broken_bytes_are_left_to_the_cpu(void **state) {
    static const char *const cases[] = {
        "",
        "06",
        "e8 00 00",
        "66 66 66 66 66 66 66 66 66 66 66 66 66 66 66 90",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        EXPECT(cases[i], decode(cases[i]).kind == INSTRUCTION_UNUSUAL);
}

static void targets_count_from_the_end_of_the_instruction(void **state) {
    assert_int_equal(decode("75 fe").target, PC);
    assert_int_equal(decode("e9 00 00 00 80").target, PC + 5 - 0x80000000);
    assert_int_equal(decode("c7 05 10 00 00 00 01 00 00 00").target, PC + 10 + 0x10);
    assert_true(decode("c5 fe 6f 05 00 00 00 00").rip_relative);
    assert_true(decode("49 8b 05 00 00 00 00").rip_relative); // REX.B does not make it r13.
    assert_false(decode("8b 04 25 00 00 00 00").rip_relative);
    assert_int_equal(decode("c2 f8 ff").popped, 0xfff8);
}

static void intercepted_instructions_are_named(void **state) {
    static const char *const encodings[] = {
        [TRACEFMT_RDTSC] = "0f 31",     [TRACEFMT_RDTSCP] = "0f 01 f9",
        [TRACEFMT_CPUID] = "0f a2",     [TRACEFMT_RDRAND] = "0f c7 f0",
        [TRACEFMT_RDSEED] = "0f c7 f8", [TRACEFMT_RDPID] = "f3 0f c7 f8",
        [TRACEFMT_LSL] = "0f 03 c1",    [TRACEFMT_XGETBV] = "0f 01 d0",
    };
    for (unsigned name = 0; name < sizeof encodings / sizeof *encodings; name++) {
        struct instruction instruction = decode(encodings[name]);
        assert_int_equal(instruction.kind, INSTRUCTION_INTERCEPTED);
        assert_int_equal(instruction.intercepted, name);
    }
}

static void flags_are_dead_only_before_what_sets_them_all_and_cannot_fault(void **state) {
    assert_true(decode("48 01 d8").replaces_flags);  // add %rbx, %rax
    assert_false(decode("48 03 03").replaces_flags); // add (%rbx), %rax
    assert_false(decode("48 11 d8").replaces_flags); // adc
    assert_false(decode("48 ff c0").replaces_flags); // inc keeps the carry.
    assert_false(decode("48 d3 e0").replaces_flags); // shl %cl may keep them all.
    assert_true(decode("48 3b 03").only_compares);   // cmp (%rbx), %rax
    assert_false(decode("48 29 d8").only_compares);  // sub
    assert_false(decode("a6").only_compares);        // cmpsb moves its pointers.
}

static void stepping_hazards_are_marked(void **state) {
    assert_true(decode("f2 ae").repeats);
    assert_false(decode("f3 0f b8 c0").repeats); // popcnt
    assert_false(decode("f3 90").repeats);       // pause
    assert_true(decode("9c").pushes_flags && decode("66 9c").pushes_flags);
}

static void hidden_registers_count_as_used(void **state) {
    static const struct {
        const char *hex;
        unsigned used;
    } cases[] = {
        {"4a 8b 04 cb", 1 << RAX | 1 << RBX | 1 << R9},                         // mov (%rbx,%r9,8)
        {"88 25 00 00 00 00", 1 << RAX},                                        // mov %ah, 0(%rip)
        {"48 f7 25 00 00 00 00", 1 << RAX | 1 << RDX},                          // mulq
        {"48 0f c7 0d 00 00 00 00", 1 << RAX | 1 << RBX | 1 << RCX | 1 << RDX}, // cmpxchg16b
        {"f3 a4", 1 << RCX | 1 << RSI | 1 << RDI},                              // rep movsb
        {"66 0f ef c0", 0},                                                     // pxor
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct instruction instruction = decode(cases[i].hex);
        EXPECT(cases[i].hex, (instruction.reads | instruction.writes) == cases[i].used);
    }
}

static void only_certain_and_whole_writes_replace_a_register(void **state) {
    static const struct {
        const char *hex;
        bool replaces;
    } cases[] = {
        {"89 c1", true},           // mov %eax, %ecx
        {"31 c9", true},           // xor %ecx, %ecx
        {"59", true},              // pop %rcx
        {"48 8d 08", true},        // lea (%rax), %rcx
        {"88 c1", false},          // mov %al, %cl
        {"66 31 c9", false},       // xor %cx, %cx
        {"48 8b 09", false},       // mov (%rcx), %rcx
        {"48 0f bc c8", false},    // bsf %rax, %rcx
        {"48 0f 44 c8", false},    // cmove %rax, %rcx
        {"48 91", false},          // xchg %rax, %rcx
        {"f3 48 0f 1e c9", false}, // rdsspq %rcx
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct instruction instruction = decode(cases[i].hex);
        EXPECT(cases[i].hex,
               (instruction.writes & ~instruction.reads) == (cases[i].replaces ? 1 << RCX : 0));
    }
}

static void stores_are_found_with_their_address_and_size(void **state) {
    static const struct tracefmt_registers registers = {
        .general = {[RBX] = 0x100001000, [RCX] = 3, [RSP] = 0x8000, [RDI] = 0x9000},
        .fs_base = 0x50000,
    };
    static const struct {
        const char *hex;
        size_t size;
        uint64_t address;
        bool on_stack;
    } cases[] = {
        {"48 89 44 cb f8", 8, 0x100001010},      // mov %rax, -8(%rbx,%rcx,8)
        {"67 89 03", 4, 0x1000},                 // mov %eax, (%ebx)
        {"64 88 04 25 10 00 00 00", 1, 0x50010}, // mov %al, %fs:0x10
        {"48 ff 05 09 00 00 00", 8, PC + 0x10},  // incq 9(%rip)
        {"c5 fe 7f 03", 32, 0x100001000},        // vmovdqu %ymm0, (%rbx)
        {"aa", 1, 0x9000},                       // stosb
        {"50", 8, 0x7ff8, true},                 // push
        {"e8 00 00 00 00", 8, 0x7ff8, true},     // call
        {"89 44 24 08", 4, 0x8008, true},        // mov %eax, 8(%rsp)
        {"48 39 03"},                            // cmp
        {"48 8d 03"},                            // lea
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        const char *hex = cases[i].hex;
        struct instruction instruction = decode(hex);
        uint64_t address = 0;
        EXPECT(hex, operands_written(&instruction, &registers, &address) == cases[i].size);
        EXPECT(hex, address == cases[i].address);
        EXPECT(hex, operands_store(&instruction, false) == (cases[i].size > 0));
        EXPECT(hex, operands_store(&instruction, true) == (cases[i].size && !cases[i].on_stack));
    }
}

static void instructions_need_the_level_of_their_feature(void **state) {
    static const struct {
        const char *hex;
        unsigned needs;
    } cases[] = {
        {"db f1"},                                  // fcomi
        {"df e9"},                                  // fucomip
        {"da c1"},                                  // fcmovb
        {"48 0f c7 08"},                            // cmpxchg16b
        {"f3 0f b8 c1"},                            // popcnt
        {"0f 0d 08"},                               // prefetchw
        {"c5 f8 77", VARIANCE_NEEDS_V3},            // vzeroupper
        {"f3 0f bd c1", VARIANCE_NEEDS_V3},         // lzcnt
        {"c4 e1 fb 92 c8", VARIANCE_NEEDS_V4},      // kmovq
        {"62 f1 7c 48 58 c1", VARIANCE_NEEDS_V4},   // vaddps of zmm
        {"62 f5 7c 48 58 c1", VARIANCE_NEEDS_MORE}, // vaddph
        {"62 f2 7d 48 8d c1", VARIANCE_NEEDS_MORE}, // vpermb
        {"66 0f 38 dc c1", VARIANCE_NEEDS_MORE},    // aesenc
        {"0f c7 20", VARIANCE_NEEDS_MORE},          // xsavec
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct instruction instruction = decode(cases[i].hex);
        EXPECT(cases[i].hex, instruction.length > 0);
        EXPECT(cases[i].hex, (instruction.variances & VARIANCE_NEEDS_ANY) == cases[i].needs);
    }
}

static void instructions_name_their_features_above_v3(void **state) {
    const cpu_features f = FEATURE(AVX512F), vl = f | FEATURE(AVX512VL);
    const struct {
        const char *hex;
        cpu_features features;
    } cases[] = {
        {"c5 f8 77"},                                    // vzeroupper
        {"0f c7 20"},                                    // xsavec
        {"f3 0f 1e fa"},                                 // endbr64
        {"0f c7 f0"},                                    // rdrand
        {"62 f1 7c 48 58 c1", f},                        // vaddps of zmm
        {"62 f1 7c 28 58 c1", vl},                       // vaddps of ymm
        {"62 f1 7e 08 58 c1", f},                        // vaddss
        {"c4 e1 fb 92 c8", f | FEATURE(AVX512BW)},       // kmovq
        {"62 f2 7d 08 8d c1", vl | FEATURE(AVX512VBMI)}, // vpermb
        {"62 f2 7d 48 50 c1", f | FEATURE(AVX512VNNI)},  // vpdpbusd
        {"c4 e2 79 50 c1", FEATURE(AVXVNNI)},            // the same, with VEX
        {"c4 e2 79 dc c1", FEATURE(AES)},                // vaesenc of xmm
        {"c4 e2 7d dc c1", FEATURE(VAES)},               // vaesenc of ymm
        {"c4 e3 79 44 c1 00", FEATURE(PCLMULQDQ)},       // vpclmulqdq of xmm
        {"c4 e3 7d 44 c1 00", FEATURE(VPCLMULQDQ)},      // vpclmulqdq of ymm
        {"0f 38 cb c1", FEATURE(SHA)},                   // sha256rnds2
        {"66 0f 38 f6 c1", FEATURE(ADX)},                // adcx
        {"66 0f 79 c1", FEATURE(SSE4A)},                 // extrq
        {"0f 01 ee", FEATURE(PKU)},                      // rdpkru
        {"0f 53 c1", FEATURE(APPROXIMATIONS)},           // rcpps
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct instruction instruction = decode(cases[i].hex);
        EXPECT(cases[i].hex, instruction.length > 0 && instruction.features == cases[i].features);
    }
}

/* Stands for a later Zydis, which moves fcomi to a set that this table has never heard of. */
static void a_new_set_has_the_level_of_its_extension(void **state) {
    ZydisDecodedInstruction decoded = {
        .mnemonic = ZYDIS_MNEMONIC_FCOMI,
        .meta = {.isa_set = ZYDIS_ISA_SET_INVALID, .isa_ext = ZYDIS_ISA_EXT_X87}};
    assert_int_equal(variance_of(&decoded), 0);
}

static void only_old_traces_mark_amx_as_in_use(void **state) {
    enum { AMX_XCR0 = 0x602e7 };
    static const struct {
        const char *hex;
        unsigned variances;
        uint32_t marked;
    } cases[] = {
        {"0f ae 20", VARIANCE_COMPONENTS, 0x2e7},    // xsave
        {"48 0f ae 30", VARIANCE_COMPONENTS, 0x2e7}, // xsaveopt64
        {"0f c7 20", VARIANCE_COMPONENTS, 0x2e7},    // xsavec
        {"0f ae 28", VARIANCE_COMPONENTS, 0},        // xrstor
        {"0f ae 20", VARIANCE_ALL_IN_USE, AMX_XCR0},
        {"0f c7 20", VARIANCE_ALL_IN_USE, 0},
        {"0f ae 20", 0, 0},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct instruction save = decode(cases[i].hex);
        variance_restrict(&save, cases[i].variances);
        EXPECT(cases[i].hex, save.kind == INSTRUCTION_SAVE_STATE);
        EXPECT(cases[i].hex, (instruction_marked_states(&save) & AMX_XCR0) == cases[i].marked);
    }
}

static void any_bytes_decode_within_their_size(void **state) {
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 100000; round++) {
        uint8_t bytes[INSTRUCTION_MAX_LENGTH];
        size_t size = 1 + nrand48(seed) % sizeof bytes;
        for (size_t i = 0; i < size; i++)
            bytes[i] = nrand48(seed) >> 8;
        struct instruction instruction;
        instruction_decode(&instruction, PC, bytes, size);
        assert_in_range(instruction.length, instruction.kind != INSTRUCTION_UNUSUAL, size);
        assert_memory_equal(instruction.bytes, bytes, instruction.length);
        if (instruction.rip_relative)
            assert_true(instruction.modrm + 1 + sizeof(int32_t) <= instruction.length);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_are_sorted_by_kind),
        cmocka_unit_test(broken_bytes_are_left_to_the_cpu),
        cmocka_unit_test(targets_count_from_the_end_of_the_instruction),
        cmocka_unit_test(intercepted_instructions_are_named),
        cmocka_unit_test(flags_are_dead_only_before_what_sets_them_all_and_cannot_fault),
        cmocka_unit_test(stepping_hazards_are_marked),
        cmocka_unit_test(hidden_registers_count_as_used),
        cmocka_unit_test(only_certain_and_whole_writes_replace_a_register),
        cmocka_unit_test(stores_are_found_with_their_address_and_size),
        cmocka_unit_test(instructions_need_the_level_of_their_feature),
        cmocka_unit_test(instructions_name_their_features_above_v3),
        cmocka_unit_test(a_new_set_has_the_level_of_its_extension),
        cmocka_unit_test(only_old_traces_mark_amx_as_in_use),
        cmocka_unit_test(any_bytes_decode_within_their_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
