#include "translate/watch.h"

#include "translate/emitter.h"

enum { CONDITION_CARRY = 2, CONDITION_NO_CARRY = 3, CONDITION_EQUAL = 4, CONDITION_ABOVE = 7 };

/* The code's own words. Only one task of a space runs, and it never stops half way through. */
#define WORD(offset) LOW(USUAL_WATCH + WATCH_FILTER_BYTES + 2 * WATCH_LIST_BYTES + (offset))
enum { ADDRESS = 0, RETURN = 8, FLAGS = 16, ARITHMETIC_FLAGS = 24 };

/* Where a unit has its routines, or 0: by whether the access only reads, and whether it repeats. */
struct routines {
    uint32_t offsets[2][2];
};

static const struct attachment_kind routines_kind = {.size = sizeof(struct routines)};

static void put_low_address(struct code code, enum general_register target,
                            struct low_address address) {
    PUT(code, target >= R8 ? 0x4c : 0x48, OPCODE_LEA);
    put_low_operand(code, target, address, 0);
}

/* Jumps if the direction flag is clear. Only a push shows it, and the stack is the program's. */
static uint32_t put_jump_if_upwards(struct code code) {
    put_move(code, RDX, RSP);
    put_low_address(code, RSP, WORD(FLAGS + sizeof(uint64_t)));
    PUT(code, 0x9c, 0x59); /* pushf; pop %rcx */
    put_move(code, RSP, RDX);
    put_load(code, RDX, WORD(ADDRESS));
    PUT(code, 0xf6, 0xc5, 4); /* test $4, %ch */
    return put_jump(code, CONDITION_EQUAL);
}

static void put_return(struct code code, uint8_t answer) {
    put_load(code, RAX, WORD(ARITHMETIC_FLAGS));
    put_flags_from_ax(code);
    put_reloads(code, 1 << RAX | 1 << RDX);
    PUT(code, 0xb9, answer, 0, 0, 0); /* mov $answer, %ecx */
    PUT(code, 0xff);                  /* jmp *RETURN */
    put_low_operand(code, 4, WORD(RETURN), 0);
}

static void put_halving(struct code code, uint32_t when_done) {
    PUT(code, 0xd1, 0xe8);                               /* shr %eax */
    PUT(code, 0x83, 0xf8, sizeof(struct runtime_range)); /* cmp $size, %eax */
    unit_patch(code.unit, put_jump(code, CONDITION_CARRY), when_done);
}

/* For the bytes from rdx to before r11. rcx is at a range, and rax the last stride. */
static void put_search(struct code code, struct low_address list, uint32_t overlap,
                       uint32_t apart) {
    struct unit *unit = code.unit;
    put_low_address(code, RCX, list);
    PUT(code, 0x8b, 0x01); /* mov (%rcx), %eax */
    uint32_t higher = *code.end;
    put_halving(code, apart);
    PUT(code, 0x48, 0x01, 0xc1); /* add %rax, %rcx */
    uint32_t compare = *code.end;
    PUT(code, 0x48, 0x3b, 0x51, 8); /* cmp 8(%rcx), %rdx */
    unit_patch(unit, put_jump(code, CONDITION_NO_CARRY), higher);
    PUT(code, 0x4c, 0x3b, 0x19); /* cmp (%rcx), %r11 */
    unit_patch(unit, put_jump(code, CONDITION_ABOVE), overlap);
    put_halving(code, apart);
    PUT(code, 0x48, 0x29, 0xc1); /* sub %rax, %rcx */
    unit_patch(unit, put_jump(code, CONDITION_ALWAYS), compare);
}

/* Compares the r11 bytes at ADDRESS with a list, and returns to rcx. That is then 0 for an overlap,
 * or for a length that wraps round. */
static uint32_t put_routine(struct code code, bool only_reads, bool repeats) {
    struct unit *unit = code.unit;
    uint32_t overlap = *code.end;
    put_return(code, 0);
    uint32_t apart = *code.end;
    put_return(code, 1);

    uint32_t start = *code.end;
    put_store(code, RCX, WORD(RETURN));
    put_spills(code, 1 << RAX | 1 << RDX);
    put_flags_to_ax(code);
    put_store(code, RAX, WORD(ARITHMETIC_FLAGS));
    if (repeats) {
        uint32_t upwards = put_jump_if_upwards(code);
        PUT(code, 0x4c, 0x29, 0xda); /* sub %r11, %rdx */
        unit_patch(unit, put_jump(code, CONDITION_CARRY), overlap);
        put_addition(code, R11, sizeof(uint64_t)); /* The first element lies above. */
        unit_patch(unit, upwards, *code.end);
    } else {
        put_load(code, RDX, WORD(ADDRESS));
    }
    PUT(code, 0x49, 0x01, 0xd3); /* add %rdx, %r11 */
    unit_patch(unit, put_jump(code, CONDITION_CARRY), overlap);
    put_search(code, WATCH_LIST(only_reads), overlap, apart);
    return start;
}

static uint32_t need_routine(struct emitter *emitter, bool only_reads, bool repeats) {
    struct routines *routines = unit_attachment(emitter->unit, &routines_kind);
    uint32_t *offset = &routines->offsets[only_reads][repeats];
    if (!*offset)
        *offset = put_routine(emitter->cold, only_reads, repeats);
    return *offset;
}

/* Jumps if the filter marks ADDRESS. It is read by bytes, in case the program checks alignment. */
static uint32_t put_filter(struct code code) {
    _Static_assert(WATCH_GRANULE_BITS == 8 && WATCH_FILTER_BYTES == 1 << 16, "two bytes pick it");
    PUT(code, 0x0f, 0xb6); /* movzbl ADDRESS+1, %ecx */
    put_low_operand(code, RCX, WORD(ADDRESS + 1), 0);
    PUT(code, 0x8a); /* mov ADDRESS+2, %ch */
    put_low_operand(code, 5, WORD(ADDRESS + 2), 0);
    put_low_address(code, R11, WATCH_FILTER);
    PUT(code, 0x41, 0x0f, 0xb6, 0x0c, 0x0b); /* movzbl (%r11,%rcx), %ecx */
    PUT(code, OPCODE_LEA, 0x49, 0xff);       /* lea -1(%rcx), %ecx */
    return put_jump_if_rcx_zero(code);
}

static void put_length_to_r11(struct code code, const struct memory_access *access, bool repeats) {
    if (repeats) {
        put_load(code, RCX, RUNTIME_SPILL(RCX));
        /* lea (,%rcx,size), %r11 */
        PUT(code, 0x4c, OPCODE_LEA, 0x1c, __builtin_ctz(access->size) << 6 | 0x0d, 0, 0, 0, 0);
    } else {
        PUT(code, 0x41, 0xbb); /* mov $span, %r11d */
        put_32(code, access->span);
    }
}

static void emit_check(struct emitter *emitter, const struct instruction *instruction,
                       const struct memory_access *access) {
    struct code hot = emitter->hot, cold = emitter->cold;
    struct unit *unit = emitter->unit;
    bool repeats = instruction->repeats;
    emit_address(emitter, instruction, access);
    uint32_t place = *hot.end;
    put_store(hot, R11, WORD(ADDRESS));
    uint32_t site = repeats || access->span > WATCH_FILTER_REACH || access_is_strewn(access)
                        ? put_jump(hot, CONDITION_ALWAYS)
                        : put_filter(hot);
    uint32_t routine = need_routine(emitter, !access->writes, repeats);
    unit_patch(unit, site, *cold.end);
    if (!access_is_strewn(access)) {
        put_length_to_r11(cold, access, repeats);
        PUT(cold, 0x48, OPCODE_LEA, 0x0d, JUMP_BYTES, 0, 0, 0); /* lea past_the_jump(%rip), %rcx */
        unit_patch(unit, put_jump(cold, CONDITION_ALWAYS), routine);
        PUT(cold, 0xe3, JUMP_BYTES); /* jrcxz over the jump */
        unit_patch(unit, put_jump(cold, CONDITION_ALWAYS), *hot.end);
    }
    put_exit(cold, emitter->parking, EXIT_IN_PLACE, place);
}

void watch_emit_for_writes(struct emitter *emitter, const struct instruction *instruction,
                           const struct memory_accesses *accesses) {
    vec_each (access, accesses)
        if (access->writes && access->span)
            emit_check(emitter, instruction, access);
}

void watch_emit_for_all(struct emitter *emitter, const struct instruction *instruction,
                        const struct memory_accesses *accesses) {
    vec_each (access, accesses)
        if (access->span)
            emit_check(emitter, instruction, access);
}
