/* parking.h: keeps three of the program's registers in their spill words until it wants them.
 *
 * A register is `saved` if its spill word has the program's value, and `parked` if only that word
 * has it. Every dispatch needs rcx and r11. Putting them back each time would chain all dispatches
 * through memory, and compiled code seldom reads either after one. While r10 is parked it carries
 * the first budget, so code must agree on whether it is. */
#pragma once

#include "translate/assemble.h"
#include "translate/region.h"

enum {
    DISPATCH_REGISTERS = 1 << RCX | 1 << R11,
    BUDGET_REGISTER = 1 << R10,
    PARKABLE = DISPATCH_REGISTERS | BUDGET_REGISTER,
};

/* Chooses `parked` for each block. The other registers are expected in place, and not saved. */
void parking_plan(struct region *region);

/* Each of these writes the moves that are needed, if any, and updates `parking`. A register that
 * cannot be parked is only saved. */
void parking_save(struct parking *parking, struct code code, unsigned registers);
void parking_park(struct parking *parking, struct code code, unsigned registers);
void parking_fetch(struct parking *parking, struct code code, unsigned registers);

/* Gets ready for a block that expects `parked`. If rcx or r11 is in place, it stays there. */
void parking_prepare(struct parking *parking, struct code code, unsigned parked);

static inline bool parking_suits(struct parking parking, unsigned parked) {
    return !(parked & ~parking.saved) && !(parking.parked & ~parked) &&
           !(parked & ~parking.parked & BUDGET_REGISTER);
}

/* The cheapest of rcx and r11 to borrow. It is rcx if both are parked. */
static inline enum general_register parking_scratch(struct parking parking) {
    return parking.parked & 1 << RCX ? RCX : R11;
}

/* The state at the start of a block that expects `parked`. */
static inline struct parking parking_only(unsigned parked) {
    return (struct parking){.saved = parked, .parked = parked};
}
