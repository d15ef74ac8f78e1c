#include "engine/traps.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "tracee/layout.h"

void traps_add_breakpoint(struct traps *traps, tracee_address pc) {
    vec_push(&traps->breakpoints, pc);
}

void traps_remove_breakpoint(struct traps *traps, tracee_address pc) {
    for (size_t i = 0; i < traps->breakpoints.count; i++) {
        if (traps->breakpoints.items[i] == pc) {
            vec_remove(&traps->breakpoints, i, 1);
            return;
        }
    }
}

bool traps_has_breakpoint(const struct traps *traps, tracee_address pc) {
    for (size_t i = 0; traps && i < traps->breakpoints.count; i++)
        if (traps->breakpoints.items[i] == pc)
            return true;
    return false;
}

static bool take_slot(struct watchpoint slots[DEBUG_SLOTS], struct watchpoint piece) {
    for (int i = DEBUG_SLOTS; i-- > 0;) {
        if (!slots[i].length || watchpoints_equal(slots[i], piece)) {
            slots[i] = piece;
            return true;
        }
    }
    return false;
}

bool traps_fill_slots(const struct traps *traps, struct watchpoint slots[DEBUG_SLOTS]) {
    memset(slots, 0, DEBUG_SLOTS * sizeof *slots);
    vec_each (whole, &traps->watchpoints) {
        struct watchpoint piece = *whole;
        for (uint64_t left = whole->length; left > 0; left -= piece.length) {
            piece.address = whole->address + whole->length - left;
            piece.length = sizeof(uint64_t);
            while (piece.length > left || piece.address % piece.length)
                piece.length /= 2;
            if (!take_slot(slots, piece))
                return false;
        }
    }
    return true;
}

int watchpoint_check(struct watchpoint watchpoint) {
    tracee_address start = watchpoint.address, end = start + watchpoint.length;
    if (end <= start || end > USER_SPACE_END)
        return error_set(EINVAL, "the program can have no memory at %#lx", start);
    return 0;
}

int traps_add_watchpoint(struct traps *traps, struct watchpoint watchpoint) {
    TRY(watchpoint_check(watchpoint));
    vec_push(&traps->watchpoints, watchpoint);
    return 0;
}

const struct watchpoint *traps_find_watchpoint(const struct traps *traps, tracee_address address,
                                               uint64_t length) {
    vec_each (watchpoint, &traps->watchpoints)
        if (watchpoint->address < address + length &&
            address < watchpoint->address + watchpoint->length)
            return watchpoint;
    return NULL;
}

const struct watchpoint *traps_find_slot(const struct traps *traps, struct watchpoint slot) {
    vec_each (whole, &traps->watchpoints)
        if (slot.length && whole->reads == slot.reads &&
            slot.address - whole->address < whole->length)
            return whole;
    return NULL;
}

void traps_free(struct traps *traps) {
    vec_free(&traps->breakpoints);
    vec_free(&traps->watchpoints);
}
