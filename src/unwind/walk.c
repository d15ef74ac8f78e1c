#include "unwind/walk.h"

#include <Zydis/Zydis.h>
#include <string.h>
#include <sys/ucontext.h>

#include "unwind/cfi.h"

struct frame walk_first_frame(const struct tracefmt_registers *registers) {
    static const uint8_t encodings[FRAME_PC] = {0, 2, 1,  3,  6,  7,  5,  4,
                                                8, 9, 10, 11, 12, 13, 14, 15};
    struct frame frame = {.registers[FRAME_PC] = registers->pc};
    for (size_t i = 0; i < FRAME_PC; i++)
        frame.registers[i] = registers->general[encodings[i]];
    return frame;
}

static bool code_is(struct unwind_memory *memory, tracee_address address, const uint8_t *code,
                    size_t size) {
    uint8_t actual[16];
    return unwind_memory_read(memory, address, actual, size) && memcmp(actual, code, size) == 0;
}

/* Known by its instructions, since only glibc gives its stub call frame information. */
bool walk_is_signal_return(struct unwind_memory *memory, const struct frame *frame) {
    /* mov $SYS_rt_sigreturn to rax or to eax; syscall */
    static const uint8_t with_rax[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
    static const uint8_t with_eax[] = {0xb8, 15, 0, 0, 0, 0x0f, 0x05};
    tracee_address pc = frame->registers[FRAME_PC];
    return code_is(memory, pc, with_rax, sizeof with_rax) ||
           code_is(memory, pc, with_eax, sizeof with_eax);
}

static bool leave_signal_frame(struct unwind_memory *memory, struct frame *frame) {
    static const uint8_t slots[FRAME_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    gregset_t saved;
    tracee_address address = frame->registers[FRAME_RSP] + offsetof(ucontext_t, uc_mcontext.gregs);
    if (!unwind_memory_read(memory, address, saved, sizeof saved))
        return false;
    for (size_t i = 0; i < FRAME_REGISTERS; i++)
        frame->registers[i] = saved[slots[i]];
    frame->is_in_call = false;
    return true;
}

static bool follows_call(struct unwind_memory *memory, tracee_address address) {
    enum { SHORTEST_CALL = 2, LONGEST_CALL = 8 };
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t length = SHORTEST_CALL; length <= LONGEST_CALL; length++) {
        uint8_t code[LONGEST_CALL];
        ZydisDecodedInstruction decoded;
        if (unwind_memory_read(memory, address - length, code, length) &&
            ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, length, &decoded)) &&
            decoded.mnemonic == ZYDIS_MNEMONIC_CALL && decoded.length == length)
            return true;
    }
    return false;
}

/* Returns through the word at `slot`, if that looks like a return address. */
static bool return_through(struct unwind_memory *memory, struct frame *frame, tracee_address slot) {
    struct frame caller = *frame;
    tracee_address *pc = &caller.registers[FRAME_PC];
    if (!unwind_memory_read(memory, slot, pc, sizeof *pc) ||
        !(follows_call(memory, *pc) || walk_is_signal_return(memory, &caller)))
        return false;
    caller.registers[FRAME_RSP] = slot + sizeof *pc;
    caller.is_in_call = true;
    *frame = caller;
    return true;
}

static bool guess_caller(struct unwind_memory *memory, struct frame *frame) {
    uint64_t rsp = frame->registers[FRAME_RSP], rbp = frame->registers[FRAME_RBP], saved_rbp;
    /* After a call through a bad pointer, or in a leaf, nothing else has been pushed. */
    if (!frame->is_in_call && return_through(memory, frame, rsp))
        return true;
    if (rbp < rsp || !unwind_memory_read(memory, rbp, &saved_rbp, sizeof saved_rbp) ||
        !return_through(memory, frame, rbp + sizeof saved_rbp))
        return false;
    frame->registers[FRAME_RBP] = saved_rbp;
    return true;
}

enum walk_result walk_step(struct modules *modules, struct frame *frame) {
    if (walk_is_signal_return(modules->memory, frame))
        return leave_signal_frame(modules->memory, frame) ? WALK_CALLER : WALK_LOST;
    enum cfi_result result = cfi_step(modules, frame);
    if (result == CFI_CALLER || (result == CFI_ABSENT && guess_caller(modules->memory, frame)))
        return WALK_CALLER;
    /* A frame pointer of zero is the ABI's other mark of the outermost frame. */
    bool is_outermost =
        result == CFI_OUTERMOST || (result == CFI_ABSENT && frame->registers[FRAME_RBP] == 0);
    return is_outermost ? WALK_OUTERMOST : WALK_LOST;
}
