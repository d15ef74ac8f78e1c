#include "translate/assemble.h"

#include <string.h>

#include "runtime/runtime.h"

enum { REX_W = 0x48, REX_R = 4, REX_X = 2, REX_B = 1 };

void put_bytes(struct code code, const void *bytes, size_t size) {
    memcpy(code.unit->memory + *code.end, bytes, size);
    *code.end += size;
}

void put_32(struct code code, uint32_t value) {
    put_bytes(code, &value, sizeof value);
}

static uint32_t put_site(struct code code) {
    put_32(code, 0);
    return *code.end - sizeof(uint32_t);
}

bool code_reaches(struct code code, uint64_t address) {
    int64_t distance = (int64_t)(address - code.unit->base.value);
    return distance <= INT32_MAX && distance >= (int64_t)INT32_MIN + code.unit->size;
}

/* The displacement of a rip-relative operand that ends its instruction. */
static void put_relative(struct code code, uint64_t address) {
    put_32(code, address - (code.unit->base.value + *code.end + sizeof(uint32_t)));
}

void put_low_operand(struct code code, unsigned field, struct low_address address,
                     unsigned immediate_bytes) {
    tracee_address block = layout_block_of(code.unit->base);
    if (block) {
        PUT(code, (field & 7) << 3 | 5);
        put_relative(code, block + address.usual - immediate_bytes);
    } else {
        PUT(code, (field & 7) << 3 | 4, 0x25);
        put_32(code, address.usual);
    }
}

static void put_access(struct code code, uint8_t opcode, enum general_register number,
                       struct low_address address) {
    PUT(code, REX_W | (number >= R8 ? REX_R : 0), opcode);
    put_low_operand(code, number, address, 0);
}

void put_store(struct code code, enum general_register source, struct low_address address) {
    put_access(code, 0x89, source, address);
}

void put_load(struct code code, enum general_register target, struct low_address address) {
    put_access(code, OPCODE_LOAD, target, address);
}

void put_move(struct code code, enum general_register target, enum general_register source) {
    PUT(code, REX_W | (target >= R8 ? REX_R : 0) | (source >= R8 ? REX_B : 0), OPCODE_LOAD,
        0xc0 | (target & 7) << 3 | (source & 7));
}

void put_constant(struct code code, enum general_register target, uint64_t value) {
    PUT(code, REX_W | (target >= R8 ? REX_B : 0), 0xb8 | (target & 7));
    put_bytes(code, &value, sizeof value);
}

void put_addition(struct code code, enum general_register target, int8_t value) {
    PUT(code, REX_W | (target >= R8 ? REX_R | REX_B : 0), OPCODE_LEA,
        0x40 | (target & 7) << 3 | (target & 7), value);
}

void put_address_to_rcx(struct code code, uint64_t address) {
    PUT(code, REX_W, OPCODE_LEA, 0x0d);
    put_relative(code, address);
}

void put_spills(struct code code, unsigned registers) {
    for (; registers; registers &= registers - 1)
        put_store(code, __builtin_ctz(registers), RUNTIME_SPILL(__builtin_ctz(registers)));
}

void put_reloads(struct code code, unsigned registers) {
    for (; registers; registers &= registers - 1)
        put_load(code, __builtin_ctz(registers), RUNTIME_SPILL(__builtin_ctz(registers)));
}

void put_flags_to_ax(struct code code) {
    PUT(code, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto %al */
}

void put_flags_from_ax(struct code code) {
    PUT(code, 0x04, 0x7f, 0x9e); /* add $127, %al; sahf */
}

uint32_t put_jump(struct code code, int condition) {
    if (condition == CONDITION_ALWAYS)
        PUT(code, 0xe9);
    else
        PUT(code, 0x0f, 0x80 | condition);
    return put_site(code);
}

/* jrcxz reaches only 127 bytes. It jumps into the middle of an eight-byte nop whose last five bytes
 * read as a near jump, so that the common way has no taken branch. */
uint32_t put_jump_if_rcx_zero(struct code code) {
    PUT(code, 0xe3, 3, 0x0f, 0x1f, 0x84);
    return put_jump(code, CONDITION_ALWAYS);
}

void put_operand_to_r11(struct code code, const struct instruction *instruction, uint8_t opcode) {
    enum { REG_R11 = (R11 & 7) << 3, REG_MASK = 0x38 };
    bool out_of_reach = instruction->rip_relative && !code_reaches(code, instruction->target);
    if (out_of_reach)
        put_constant(code, R11, instruction->target);
    if (instruction->segment_prefix)
        PUT(code, instruction->segment_prefix);
    if (instruction->short_address)
        PUT(code, 0x67);
    if (out_of_reach) {
        PUT(code, REX_W | REX_R | REX_B, opcode, REG_R11 | (R11 & 7));
        return;
    }
    const uint8_t *modrm = instruction->bytes + instruction->modrm;
    PUT(code, REX_W | REX_R | instruction->high_index * REX_X | instruction->high_base * REX_B,
        opcode, (*modrm & ~REG_MASK) | REG_R11);
    if (instruction->rip_relative)
        put_relative(code, instruction->target);
    else
        put_bytes(code, modrm + 1, instruction->length - instruction->modrm - 1);
}

void put_address_to_r11(struct code code, const struct memory_access *access) {
    enum { NO_INDEX = RSP, NO_BASE = RBP };
    int base = access->base < 0 ? NO_BASE : access->base;
    int index = access->index < 0 ? NO_INDEX : access->index;
    if (access->base < 0 && access->index < 0) {
        put_constant(code, R11,
                     access->is_short ? (uint32_t)access->displacement : access->displacement);
    } else { /* lea displacement(base,index,scale), %r11 */
        if (access->is_short)
            PUT(code, 0x67);
        PUT(code, REX_W | REX_R | (index >= R8) * REX_X | (base >= R8) * REX_B, OPCODE_LEA,
            access->base < 0 ? 0x1c : 0x9c,
            __builtin_ctz(access->scale | 8) << 6 | (index & 7) << 3 | (base & 7));
        put_32(code, access->displacement);
    }
    if (access->segment != SEGMENT_NONE) {
        put_load(code, RCX, access->segment == SEGMENT_FS ? RUNTIME_FS_BASE : RUNTIME_GS_BASE);
        PUT(code, REX_W | REX_R | REX_B, OPCODE_LEA, 0x1c, 0x0b); /* lea (%r11,%rcx), %r11 */
    }
}

void put_instruction(struct code code, const struct instruction *instruction) {
    uint8_t *copy = code.unit->memory + *code.end;
    put_bytes(code, instruction->bytes, instruction->length);
    if (instruction->rip_relative) {
        uint32_t displacement = instruction->target - (code.unit->base.value + *code.end);
        memcpy(copy + instruction->modrm + 1, &displacement, sizeof displacement);
    }
}

void put_immediate_store(struct code code, struct low_address address, uint32_t value) {
    PUT(code, 0xc7);
    put_low_operand(code, 0, address, sizeof value);
    put_32(code, value);
}

static void put_jump_by_rcx(struct code code, struct low_address address) {
    tracee_address block = layout_block_of(code.unit->base);
    if (block) {
        put_constant(code, RCX, block + address.usual);
    } else {
        PUT(code, 0xb9);
        put_32(code, address.usual);
    }
    PUT(code, 0xff, 0xe1);
}

void put_padding(struct code code, size_t size) {
    static const uint8_t long_nop[] = {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    static const uint8_t short_nop[] = {0x66, 0x66, 0x66, 0x90}; /* Or any ending of it. */
    for (; size >= sizeof long_nop; size -= sizeof long_nop)
        put_bytes(code, long_nop, sizeof long_nop);
    for (size_t part; size > 0; size -= part) {
        part = size < sizeof short_nop ? size : sizeof short_nop;
        put_bytes(code, short_nop + sizeof short_nop - part, part);
    }
}

static void put_jump_through(struct code code, struct low_address pointer) {
    PUT(code, 0xff);
    put_low_operand(code, 4, pointer, 0);
}

void put_runtime_call(struct code code) {
    tracee_address block = layout_block_of(code.unit->base);
    PUT(code, REX_W, OPCODE_LEA, 0x0d); /* lea past_the_jump(%rip), %rcx */
    uint32_t site = put_site(code);
    if (block) {
        PUT(code, 0xe9);
        put_relative(code, block + ((const struct runtime_entries *)runtime_image)->call);
    } else {
        put_jump_through(code, RUNTIME_CALL_POINTER);
    }
    unit_patch(code.unit, site, *code.end);
}

enum { RCX_SAVED = 1, R11_SAVED = 2, R10_PARKED = 4, LEAVE_THUNKS = 8 };

static uint32_t leave_thunk(struct parking parking) {
    return UNIT_LEAVE + UNIT_LEAVE_BYTES * ((parking.saved >> RCX & 1) * RCX_SAVED +
                                            (parking.saved >> R11 & 1) * R11_SAVED +
                                            (parking.parked >> R10 & 1) * R10_PARKED);
}

void put_thunks(struct unit *unit) {
    put_jump_by_rcx((struct code){unit, &(uint32_t){UNIT_LOOKUP}}, RUNTIME_LOOKUP);
    for (unsigned state = 0; state < LEAVE_THUNKS; state++) {
        struct code leave = {unit, &(uint32_t){UNIT_LEAVE + UNIT_LEAVE_BYTES * state}};
        put_immediate_store(leave, RUNTIME_EXIT_UNIT, unit->base.value >> UNIT_BASE_SHIFT);
        put_spills(leave, 1 << RAX | !(state & RCX_SAVED) << RCX | !(state & R11_SAVED) << R11);
        if (state & R10_PARKED) {
            put_store(leave, R10, RUNTIME_BUDGET(0));
            put_reloads(leave, 1 << R10);
        }
        put_jump_by_rcx(leave, STUB_LEAVE);
    }
}

uint32_t put_exit(struct code code, struct parking parking, unsigned reason, uint32_t offset) {
    uint32_t start = *code.end;
    put_immediate_store(code, RUNTIME_EXIT, offset << EXIT_REASON_BITS | reason);
    unit_patch(code.unit, put_jump(code, CONDITION_ALWAYS), leave_thunk(parking));
    return start;
}

void put_dispatch(struct code code) {
    /* Doubling and truncating to 16 bits picks the slot without touching the flags. */
    _Static_assert(RUNTIME_TARGET_BITS == 15, "the code below takes that many");
    uint64_t table = layout_block_of(code.unit->base) + RUNTIME_TARGETS.usual;
    if (table <= INT32_MAX) {
        PUT(code, 0x43, OPCODE_LEA, 0x0c, 0x1b); /* lea (%r11,%r11), %ecx */
        PUT(code, 0x0f, 0xb7, 0xc9);             /* movzwl %cx, %ecx */
    } else { /* With no third register, the table's address goes in the bits above. */
        put_constant(code, RCX, (table - (uint32_t)table) / 4);
        PUT(code, 0x66, 0x43, OPCODE_LEA, 0x0c, 0x1b); /* lea (%r11,%r11), %cx */
    }
    PUT(code, 0xff, 0x24, 0x8d); /* jmp *RUNTIME_TARGETS(,%rcx,4) */
    put_32(code, table);
}

void put_dispatch_to(struct code code, uint64_t pc) {
    put_constant(code, R11, pc);
    put_jump_through(code,
                     LOW(RUNTIME_TARGETS.usual + pc % (1 << RUNTIME_TARGET_BITS) * sizeof pc));
}

static void put_stack_switch(struct code code, enum general_register holder, uint32_t offset) {
    uint64_t address = layout_block_of(code.unit->base) + RUNTIME_RETURNS.usual + offset;
    put_move(code, holder, RSP);
    if (address <= UINT32_MAX) {
        PUT(code, 0xb8 | RSP);
        put_32(code, address);
    } else {
        put_constant(code, RSP, address);
    }
}

uint32_t put_paired_call(struct code code, uint64_t end, enum general_register holder) {
    put_stack_switch(code, holder, (end % RUNTIME_RETURN_SLOTS + 1) * sizeof end);
    PUT(code, 0xe8);
    return put_site(code);
}

void put_paired_return(struct code code) {
    _Static_assert(RUNTIME_RETURN_SLOTS * sizeof(uint64_t) == 1 << 16, "sp spans the table");
    put_stack_switch(code, RCX, 0);
    PUT(code, 0x66, 0x42, OPCODE_LEA, 0x24, 0xdd, 0, 0, 0, 0); /* lea (,%r11,8), %sp */
    PUT(code, 0xc3);
}

/* Leaves rcx at `equal` if and only if r11 is `pc`. */
static void put_difference(struct code code, uint64_t pc, uint64_t equal) {
    if (pc <= INT32_MAX) {
        PUT(code, REX_W | REX_B, OPCODE_LEA, 0x8b); /* lea equal-pc(%r11), %rcx */
        put_32(code, equal - pc);
    } else {
        put_constant(code, RCX, equal - pc);
        PUT(code, REX_W | REX_X, OPCODE_LEA, 0x0c, 0x19); /* lea (%rcx,%r11), %rcx */
    }
}

/* Intel's loop is microcoded. */
static bool has_quick_loop(void) {
    return __builtin_cpu_is("amd");
}

uint32_t put_jump_unless_r11(struct code code, uint64_t pc) {
    put_difference(code, pc, has_quick_loop());
    if (has_quick_loop())
        PUT(code, 0xe2, 3, 0x0f, 0x1f, 0x84); /* loop into a nop, as in put_jump_if_rcx_zero */
    else
        PUT(code, 0xe3, 5); /* jrcxz over the jump */
    return put_jump(code, CONDITION_ALWAYS);
}

uint32_t put_landing_pad(struct code code, uint64_t pc) {
    uint32_t start = *code.end;
    if (!has_quick_loop()) {
        unit_patch(code.unit, put_jump_unless_r11(code, pc), UNIT_LOOKUP);
        return start;
    }
    unit_patch(code.unit, put_jump(code, CONDITION_ALWAYS), UNIT_LOOKUP);
    uint32_t pad = *code.end;
    put_difference(code, pc, 1);
    PUT(code, 0xe2, start - (*code.end + 2)); /* loop back to the jump */
    return pad;
}
