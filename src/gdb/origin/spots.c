/* Reads the spots of a stopped task. */
#include <string.h>

#include "base/alloc.h"
#include "engine/cpu.h"
#include "gdb/origin/origin.h"

/* Where the byte is in an XSAVE area, or 0 if this CPU has no such register. */
static size_t find_in_area(struct spot spot, uint64_t byte) {
    enum { ST0 = 32, XMM0 = 160, YMM_STATE = 2, MASK_STATE = 5, ZMM_STATE, HIGH_ZMM_STATE };
    static struct save_layout layout; /* cpuid is slow in a virtual machine. */
    static bool has_layout;
    if (!has_layout)
        layout = cpu_save_layout();
    has_layout = true;
    size_t number = spot.number;
    if (spot.kind == SPOT_X87)
        return ST0 + 16 * number + byte;
    if (spot.kind == SPOT_VECTOR && number < 16 && byte < 16)
        return XMM0 + 16 * number + byte;
    unsigned state = spot.kind == SPOT_MASK ? MASK_STATE
                     : number >= 16         ? HIGH_ZMM_STATE
                     : byte >= 32           ? ZMM_STATE
                                            : YMM_STATE;
    size_t stride = state == MASK_STATE ? 8 : save_state_bytes(state) / 16;
    size_t start = layout.offsets[state];
    return start ? start + number % 16 * stride + byte % stride : 0;
}

void spot_read_register(const struct register_file *file, struct spot spot, void *bytes) {
    memset(bytes, 0, spot.size);
    if (spot.kind == SPOT_GENERAL)
        memcpy(bytes, (const char *)&file->general.general[spot.number] + spot.offset, spot.size);
    if (spot.kind != SPOT_VECTOR && spot.kind != SPOT_X87 && spot.kind != SPOT_MASK)
        return;
    for (uint64_t i = 0; i < spot.size; i++) {
        size_t at = find_in_area(spot, spot.offset + i);
        ((uint8_t *)bytes)[i] = at && at < file->vector_size ? file->vector[at] : 0;
    }
}

void spot_read(void *task, struct spot spot, void *bytes) {
    struct register_file file;
    memset(bytes, 0, spot.size);
    file.general = ((struct task *)task)->registers;
    if (spot.kind == SPOT_MEMORY)
        state_read(task, spot.offset, bytes, spot.size);
    else if (spot.kind == SPOT_GENERAL || register_file_fetch(&file, task) == 0)
        spot_read_register(&file, spot, bytes);
}

bool origin_is_held(const struct origin *origin) {
    uint64_t size = origin->spot.size;
    AUTO_FREE uint8_t *bytes = alloc_zeroed(size);
    spot_read(origin_task(origin), origin->spot, bytes);
    for (uint64_t i = 0; i < size && origin->spot.kind != SPOT_FLAGS; i++)
        if (bytes[origin->is_reversed ? size - 1 - i : i] != origin->value[origin->first_byte + i])
            return false;
    return true;
}

void origin_narrow(struct origin *origin, struct spot part) {
    uint64_t before = part.offset - origin->spot.offset;
    origin->first_byte += origin->is_reversed ? origin->spot.size - before - part.size : before;
    origin->spot = part;
}
