/* assemble.h: writes the few x86-64 instructions that translation adds. None of them changes the
 * flags, unless its name says so. The caller has made sure of the room. */
#pragma once

#include "tracee/layout.h"
#include "tracee/registers.h"
#include "translate/operands.h"
#include "translate/unit.h"

/* The hot or the cold part of a unit. */
struct code {
    struct unit *unit;
    uint32_t *end;
};

enum { OPCODE_LOAD = 0x8b, OPCODE_LEA = 0x8d };
enum { CONDITION_NOT_EQUAL = 5, CONDITION_LESS = 12, CONDITION_ALWAYS = -1 };
enum { JUMP_BYTES = 5 };

void put_bytes(struct code code, const void *bytes, size_t size);
void put_32(struct code code, uint32_t value);
#define PUT(code, ...)                                                                             \
    put_bytes(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* That many bytes of no-ops. */
void put_padding(struct code code, size_t size);

/* Whether a rip-relative operand anywhere in the unit can reach `address`. */
bool code_reaches(struct code code, uint64_t address);

/* Ends an instruction with the operand `address`, or all but `immediate_bytes` of it. `field` is
 * the register or the opcode's extension for the ModRM byte. */
void put_low_operand(struct code code, unsigned field, struct low_address address,
                     unsigned immediate_bytes);

void put_store(struct code code, enum general_register source, struct low_address address);
void put_load(struct code code, enum general_register target, struct low_address address);
void put_move(struct code code, enum general_register target, enum general_register source);
void put_constant(struct code code, enum general_register target, uint64_t value);
void put_addition(struct code code, enum general_register target,
                  int8_t value);                             /* Not to rsp or r12. */
void put_address_to_rcx(struct code code, uint64_t address); /* It must be in reach. */

/* These take a set of registers, one bit each. */
void put_spills(struct code code, unsigned registers);
void put_reloads(struct code code, unsigned registers);

void put_flags_to_ax(struct code code);
void put_flags_from_ax(struct code code);

/* Each of these returns the site of a displacement, for unit_patch. */
uint32_t put_jump(struct code code, int condition);
uint32_t put_jump_if_rcx_zero(struct code code);
uint32_t put_jump_unless_r11(struct code code, uint64_t pc); /* It overwrites rcx. */

/* Loads r11 with the instruction's ModRM operand (OPCODE_LOAD) or its address (OPCODE_LEA). */
void put_operand_to_r11(struct code code, const struct instruction *instruction, uint8_t opcode);

/* Loads r11 with the address of any access. It may overwrite rcx. */
void put_address_to_r11(struct code code, const struct memory_access *access);

/* Copies an instruction whose rip-relative operand, if it has one, is in reach. */
void put_instruction(struct code code, const struct instruction *instruction);

void put_immediate_store(struct code code, struct low_address address, uint32_t value);

/* Jumps to the runtime, which returns to what follows. It overwrites rcx. */
void put_runtime_call(struct code code);

/* Writes UNIT_LEAVE and UNIT_LOOKUP. */
void put_thunks(struct unit *unit);

/* Leaves the cache. Returns where that code starts. */
uint32_t put_exit(struct code code, struct parking parking, unsigned reason, uint32_t offset);

/* Branches to the pc in r11, with rcx, r10 and r11 parked. */
void put_dispatch(struct code code);
void put_dispatch_to(struct code code, uint64_t pc); /* The same, to a known pc. */

/* A real call and return, which the CPU can predict, on RUNTIME_RETURNS in place of the stack. The
 * call comes after the push of `end`, and keeps rsp in `holder`. It returns its site. The return is
 * to the pc in r11, with everything parked, and keeps rsp in rcx. */
uint32_t put_paired_call(struct code code, uint64_t end, enum general_register holder);
void put_paired_return(struct code code);

/* Where a dispatch arrives: falls through only if it was to `pc`. Returns the pad's offset. Nothing
 * may fall into it. It is not aligned, which would gain nothing. */
uint32_t put_landing_pad(struct code code, uint64_t pc);
