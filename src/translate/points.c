#include "translate/points.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "translate/emitter.h"

/* Their own accesses far outnumber a small program's, and are seldom where its bugs are. */
static const char *const runtime_libraries[] = {
    "ld-linux*.so*", "libc.so*",      "libc-[0-9]*.so", "libpthread*.so*",  "libm.so*",
    "libgcc_s.so*",  "libstdc++.so*", "libc++*.so*",    "lib[almt]san.so*", "libubsan.so*",
};

/* Neighbours get different slots, and files do not all start at the same one. */
static uint32_t slot_of(enum point_kind kind, tracee_address pc) {
    uint64_t place = pc / 2, scatter = place / POINT_SLOTS_PER_KIND * 0x9e3779b97f4a7c15 >> 32;
    return kind * POINT_SLOTS_PER_KIND + (place + scatter) % POINT_SLOTS_PER_KIND;
}

static void emit_point(struct emitter *emitter, const struct instruction *instruction,
                       enum point_kind kind) {
    struct code hot = emitter->hot, cold = emitter->cold;
    uint32_t slot = slot_of(kind, instruction->pc);
    uint32_t place = *hot.end;
    emit_borrow(emitter, instruction->pc, 1 << RCX);
    PUT(hot, OPCODE_LOAD); /* mov countdown, %ecx */
    put_low_operand(hot, RCX, POINT_COUNTDOWN(slot), 0);
    PUT(hot, OPCODE_LEA, 0x49, 0xff); /* lea -1(%rcx), %ecx */
    unit_patch(emitter->unit, put_jump_if_rcx_zero(hot), *cold.end);
    PUT(hot, 0x89); /* mov %ecx, countdown */
    put_low_operand(hot, RCX, POINT_COUNTDOWN(slot), 0);

    struct parking parking = emitter->parking;
    if (emitter->credit.ticks) { /* For a tick that is still ahead. */
        parking_fetch(&parking, cold, BUDGET_REGISTER);
        put_load(cold, RCX, RUNTIME_BUDGET(0));
        PUT(cold, 0x48, OPCODE_LEA, 0x49, 1); /* lea 1(%rcx), %rcx */
        put_store(cold, RCX, RUNTIME_BUDGET(0));
    }
    put_immediate_store(cold, POINT_LAST_SLOT, slot);
    put_exit(cold, parking, EXIT_INSTRUMENT, place);
}

/* Leaves out what looks like a local or a thread-local variable. */
static bool may_be_shared(const struct memory_access *access) {
    return access->base != RSP && access->segment != SEGMENT_FS &&
           !(access->base == RBP && access->displacement < 0);
}

/* Returns POINT_KINDS for an instruction that is no point. */
static enum point_kind classify(const struct instruction *instruction,
                                const struct memory_accesses *accesses) {
    enum point_kind kind = POINT_KINDS;
    vec_each (access, accesses) {
        if (access->is_locked && (may_be_shared(access) || !access->is_exchange))
            return POINT_ATOMIC;
        if (may_be_shared(access) && kind != POINT_STORE)
            kind = access->writes ? POINT_STORE : POINT_LOAD;
    }
    return instruction->kind == INSTRUCTION_PLAIN ? kind : POINT_KINDS;
}

static void at_access(struct emitter *emitter, const struct instruction *instruction,
                      const struct memory_accesses *accesses) {
    enum point_kind kind = classify(instruction, accesses);
    if (kind != POINT_KINDS)
        emit_point(emitter, instruction, kind);
}

static void at_lock(struct emitter *emitter, const struct instruction *instruction,
                    const struct memory_accesses *accesses) {
    if (classify(instruction, accesses) == POINT_ATOMIC)
        emit_point(emitter, instruction, POINT_LOCK);
}

static void at_syscall(struct emitter *emitter, const struct instruction *instruction) {
    if (instruction->kind == INSTRUCTION_SYSCALL)
        emit_point(emitter, instruction, POINT_SYSCALL);
}

static void at_any_call(struct emitter *emitter, const struct instruction *instruction) {
    at_syscall(emitter, instruction);
    if (instruction_is_call(instruction))
        emit_point(emitter, instruction, POINT_CALL);
}

static const struct instrument *choose_points(const char *name) {
    static const struct instrument few = {"library points", .access = at_lock,
                                          .transfer = at_syscall};
    for (size_t i = 0; name && i < ARRAY_LENGTH(runtime_libraries); i++)
        if (fnmatch(runtime_libraries[i], basename(name), 0) == 0)
            return &few;
    return &switch_points;
}

const struct instrument switch_points = {"points", .for_file = choose_points, .access = at_access,
                                         .transfer = at_any_call};
