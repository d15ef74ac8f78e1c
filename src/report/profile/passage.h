/* passage.h: the stretches of the engine's trail, placed in their functions and counted. */
#pragma once

#include "engine/trail.h"
#include "report/profile/call_tree.h"

/* Beside the stretch_exits: it falls into another function, and its stretch goes on in `rest`. */
enum { PASSAGE_GOES_ON = STRETCH_RETURNS + 1 };

/* How often an indirect call or jump went to one place. */
struct transfer {
    const struct passage *to;
    uint64_t count;
};

/* The fields that following the trail needs come first, to fill one cache line. */
struct passage {
    _Alignas(64) struct function *function;
    struct call_node *entered; /* When it last changed the stack. */
    uint64_t count;
    uint32_t instructions;
    uint8_t exit;
    bool is_entry;             /* It starts where its function does. */
    bool may_turn;             /* Its exit may change the stack, or the function on top. */
    bool switches_stack;       /* Its exit is one of Go's runtime to another stack. */
    tracee_address pc, end_pc; /* As in memory. */
    uint64_t calls;            /* Of its function, that arrived here. */
    uint64_t returns;          /* From its own call, to the next instruction. */

    struct passage *rest;
    struct map transfers;     /* By the function and the offset that they went to. */
    uint64_t address, target; /* As in its binary. */
    uint8_t shapes[];
};

struct object;
struct profile;

/* Returns the same passage for the same code. `process` is the task's. */
struct passage *passage_for(struct profile *profile, struct task *task, uint32_t process,
                            const struct stretch *stretch);
void passage_free(struct passage *passage);

/* The second takes what the first gave, filled in, and returns the profile's passage like it. */
struct passage *passage_allocate(uint32_t instructions);
struct passage *passage_keep(struct profile *profile, struct passage *passage);

/* These make what they return, if need be. An object that is no ELF file gives NULL. */
struct transfer *passage_transfer(struct passage *from, const struct passage *to);
struct binary *passage_file_of(struct profile *profile, const struct object *object);
struct binary *passage_generated_code_of(struct profile *profile, uint32_t process);
