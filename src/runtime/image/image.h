/* image.h: what the runtime's C files share. They run inside the tracee, on a small stack of their
 * own, with no library and no vector registers. Their branches are not ticks.
 *
 * The supervisor may take over at any instruction, and then forgets all that has happened since
 * the entry, apart from the program's call. So nothing else may change the program's state. */
#pragma once

#include "runtime/buffer.h"

#define DATA ((struct runtime_data *)LOW_ENGINE_DATA)
#define SHARED ((const struct runtime_shared *)RUNTIME_SHARED)

enum { RAX, RCX, RDX, RBX, RSI = 6, RDI, R8, R9, R10, R11 };
enum { ANSWER_R11 = ANSWERED_REGISTERS };

/* entry.S */
void runtime_make_call(const uint64_t arguments[6]);
void runtime_served(void);

/* Each returns whether it has dealt with the event, and set the answer. */
bool runtime_serve(void);
bool record_call(void);
bool record_instruction(void);
bool replay_event(void);
bool record_operand(void);
bool replay_operand(void);

/* Fills in where the program is: ticks, pc and the hash of its registers. */
void describe_position(struct buffer_record *record);

/* Whether the call can change these addresses, or make this mapping. Mapping a module takes its
 * stable address, which goes into `arguments`. */
bool range_is_plain(uint64_t start, uint64_t length);
bool break_is_plain(uint64_t address);
bool mapping_is_plain(uint64_t *arguments, uint64_t *object);

void copy_bytes(void *target, const void *source, size_t size);

/* Returns the window that has the operand, or NULL. */
static inline const struct runtime_window *find_window(void) {
    for (const struct runtime_window *window = DATA->windows;
         window < DATA->windows + RUNTIME_WINDOWS; window++)
        if (DATA->operand >= window->start && DATA->operand + DATA->operand_size <= window->end)
            return window;
    return NULL;
}

/* Where an instruction finds a copy of its operand, aligned as the original is. */
static inline void *stand_in_for(uint64_t address) {
    uintptr_t room = (uintptr_t)DATA->stand_in;
    return (void *)(room + (address - room) % LARGEST_OPERAND);
}

static inline int64_t own_call(uint64_t number, const uint64_t arguments[6]) {
    register uint64_t r10 __asm__("r10") = arguments[3], r8 __asm__("r8") = arguments[4],
                          r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return (int64_t)number;
}
