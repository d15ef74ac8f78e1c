/* Decides which changes to the address space can wait until the next stop to reach the supervisor:
 * those that leave translated code alone, and map no file that it has not stored already. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/image/image.h"

bool range_is_plain(uint64_t start, uint64_t length) {
    static const struct layout usual; /* Whatever the layout, the zone has the modules. */
    const struct runtime_range *sealed = (void *)RUNTIME_SEALED;
    uint64_t end = page_ceiling(start + length);
    return end >= start && !layout_is_reserved(&DATA->layout, start, end) &&
           !layout_is_reserved(&usual, start > ZONE_START ? start : ZONE_START, end) &&
           !(start < sealed->end && end > sealed->start);
}

bool range_has_code(uint64_t start, uint64_t length) {
    for (const struct runtime_unit *unit = (void *)RUNTIME_UNITS; unit->base; unit++)
        if (unit->start < page_ceiling(start + length) && unit->end > start)
            return true;
    return false;
}

/* No translation minds that its source can only be read and run. */
bool protection_spoils_code(const uint64_t *arguments) {
    return arguments[2] != (PROT_READ | PROT_EXEC) && range_has_code(arguments[0], arguments[1]);
}

/* The kernel keeps a free page above the heap. */
bool break_is_plain(uint64_t address) {
    return address <= DATA->break_end ||
           !layout_is_reserved(&DATA->layout, DATA->break_end, page_ceiling(address) + PAGE_BYTES);
}

/* The supervisor may be changing the table, for another lane. */
static const struct known_file *find_file(uint64_t fd, struct known_file *file) {
    struct stat status = {0};
    if (own_call(SYS_fstat, (uint64_t[6]){fd, (uintptr_t)&status}) != 0)
        return NULL;
    uint32_t changes = SHARED->mark_changes;
    copy_bytes(file, &FILES->known[marks_of(file_key(status.st_dev, status.st_ino)) / MARK_KNOWN],
               sizeof *file);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    bool same = changes == SHARED->mark_changes && file->object && file->inode == status.st_ino &&
                file->device == status.st_dev && file->size == (uint64_t)status.st_size &&
                file->changed.tv_sec == status.st_ctim.tv_sec &&
                file->changed.tv_nsec == status.st_ctim.tv_nsec;
    return same ? file : NULL;
}

bool mapping_is_plain(uint64_t *arguments, uint64_t *object) {
    enum { OPTIONS = MAP_FIXED | MAP_ANONYMOUS | MAP_DENYWRITE | MAP_NORESERVE | MAP_STACK };
    uint64_t address = arguments[0], length = arguments[1], flags = arguments[3];
    struct known_file copy;
    const struct known_file *file = NULL;
    if ((flags & ~(uint64_t)OPTIONS) != MAP_PRIVATE ||
        (!(flags & MAP_ANONYMOUS) && !(file = find_file(arguments[4], &copy))))
        return false;
    *object = file ? file->object : 0;
    if (flags & MAP_FIXED)
        return range_is_plain(address, length) && !range_has_code(address, length);
    if (address)
        return !layout_is_reserved(&DATA->layout, page_floor(address),
                                   page_floor(address) + length);
    if (!file || !file->address || arguments[5] != 0)
        return true;
    arguments[0] = file->address;
    return length <= ZONE_STRIDE - UNIT_ROOM &&
           own_call(SYS_msync, (uint64_t[6]){file->address, PAGE_BYTES, MS_ASYNC}) == -ENOMEM;
}
