#include "engine/save_area.h"

#include <immintrin.h>
#include <string.h>

enum { FIRST_X87_REGISTER = 32, XMM0 = 160, RESERVED = 416, INITIAL_X87_CONTROL = 0x37f };

/* A CPU does not store the padding at the end of a component. */
static const struct {
    uint16_t bytes, padding;
} components[FIXED_SIZE_STATES] = {
    [2] = {256, 0}, [3] = {64, 0},   [4] = {64, 48}, [5] = {64, 0},
    [6] = {512, 0}, [7] = {1024, 0}, [9] = {8, 4},
};

size_t save_state_bytes(unsigned state) {
    return components[state].bytes;
}

size_t save_layout_bytes(const struct save_layout *layout, uint64_t states) {
    size_t end = SAVE_HEADER_END;
    for (unsigned state = FIRST_EXTENDED_STATE; state < FIXED_SIZE_STATES; state++)
        if (states >> state & 1)
            end = layout->offsets[state] + save_state_bytes(state);
    return end;
}

bool save_layout_is_sound(const struct save_layout *layout, uint64_t states) {
    for (unsigned state = FIRST_EXTENDED_STATE; state < FIXED_SIZE_STATES; state++)
        if (states >> state & 1 &&
            layout->offsets[state] < save_layout_bytes(layout, states & ((1U << state) - 1)))
            return false;
    return save_layout_bytes(layout, states) <= SAVE_AREA_ROOM;
}

void save_area_move(uint8_t *to, const struct save_layout *to_layout, const uint8_t *from,
                    const struct save_layout *from_layout, uint64_t states) {
    enum { PKRU = 9, PKRU_OF_LINUX = 0x55555554 };
    /* The other components all read the zeros past its header. */
    static const uint32_t untouched[SAVE_AREA_ROOM / 4] = {INITIAL_X87_CONTROL,
                                                           [SAVE_LEGACY_BYTES / 4] = PKRU_OF_LINUX};
    static const struct save_layout untouched_layout = {
        {[2 ... PKRU - 1] = SAVE_HEADER_END, [PKRU] = SAVE_LEGACY_BYTES}};
    from_layout = from ? from_layout : &untouched_layout;
    from = from ?: (const uint8_t *)untouched;
    if (states & STATE_X87) {
        memcpy(to, from, MXCSR_OFFSET);
        memcpy(to + FIRST_X87_REGISTER, from + FIRST_X87_REGISTER, XMM0 - FIRST_X87_REGISTER);
    }
    if (states & STATE_SSE)
        memcpy(to + XMM0, from + XMM0, RESERVED - XMM0);
    for (unsigned state = FIRST_EXTENDED_STATE; state < FIXED_SIZE_STATES; state++)
        if (states >> state & 1)
            memcpy(to + to_layout->offsets[state], from + from_layout->offsets[state],
                   components[state].bytes - components[state].padding);
}

void save_area_settle(uint8_t *area, uint64_t states) {
    enum { X87_SLOT = 16, X87_BYTES = 10, RESERVED_BYTES = 48 };
    if (states & (STATE_SSE | STATE_AVX)) /* AMD adds a bit for its misaligned mode. */
        memcpy(area + MXCSR_MASK_OFFSET, &(uint32_t){COMMON_MXCSR_MASK}, sizeof(uint32_t));
    if (!(states & STATE_X87))
        return;
    for (int slot = FIRST_X87_REGISTER; slot < XMM0; slot += X87_SLOT)
        memset(area + slot + X87_BYTES, 0, X87_SLOT - X87_BYTES);
    memset(area + RESERVED, 0, RESERVED_BYTES);
}

struct save_layout save_compacted_layout(uint64_t states) {
    struct save_layout layout = {0};
    uint32_t end = SAVE_HEADER_END;
    for (unsigned state = FIRST_EXTENDED_STATE; state < FIXED_SIZE_STATES; state++) {
        layout.offsets[state] = end;
        end += states >> state & 1 ? save_state_bytes(state) : 0;
    }
    return layout;
}

size_t save_compacted_bytes(uint32_t states) {
    struct save_layout layout = save_compacted_layout(states);
    return save_layout_bytes(&layout, states);
}

bool save_compacted_covers(uint32_t states, uint64_t offset) {
    if (offset >= RESERVED)
        return offset >= SAVE_HEADER_END && offset < save_compacted_bytes(states);
    bool is_sse = offset >= XMM0 || (offset >= MXCSR_OFFSET && offset < FIRST_X87_REGISTER);
    return states & (is_sse ? STATE_SSE : STATE_X87);
}

static void fill_legacy_region(uint8_t *area, uint32_t states) {
    save_area_move(area, NULL, NULL, NULL, states & STATE_LEGACY);
    if (states & STATE_SSE) {
        _Alignas(16) uint8_t own[SAVE_LEGACY_BYTES];
        _fxsave(own);
        memcpy(area + MXCSR_OFFSET, &(uint32_t){INITIAL_MXCSR}, sizeof(uint32_t));
        memcpy(area + MXCSR_MASK_OFFSET, own + MXCSR_MASK_OFFSET, sizeof(uint32_t));
    }
}

void save_area_fill_compacted(uint8_t *area, uint32_t states) {
    uint32_t in_use;
    memcpy(&in_use, area + XSTATE_BV_OFFSET, sizeof in_use);
    fill_legacy_region(area, states & ~in_use);
    uint8_t *end = area + SAVE_HEADER_END;
    for (unsigned state = FIRST_EXTENDED_STATE; state < FIXED_SIZE_STATES; state++) {
        if (!(states >> state & 1))
            continue;
        size_t skipped = in_use >> state & 1 ? components[state].padding : components[state].bytes;
        end += components[state].bytes;
        memset(end - skipped, 0, skipped);
    }
}
