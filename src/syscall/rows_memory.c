/* The address space. */
#include "syscall/rows.h"

static const struct syscall_row rows[] = {
    CALL(mmap, {POINTER, SIZE, PROTECTION, MAP_FLAGS, FD, HEX}, RETURNS_ADDRESS, .hook = HOOK_MMAP),
    CALL(munmap, {POINTER, SIZE}, .hook = HOOK_MUNMAP),
    CALL(mprotect, {POINTER, SIZE, PROTECTION}, .hook = HOOK_MPROTECT),
    CALL(pkey_mprotect, {POINTER, SIZE, PROTECTION, INT}, .hook = HOOK_MPROTECT),
    CALL(mremap, {POINTER, SIZE, SIZE, REMAP_FLAGS, POINTER}, RETURNS_ADDRESS, .hook = HOOK_MREMAP),
    CALL(madvise, {POINTER, SIZE, ADVICE}, .hook = HOOK_MADVISE),
    CALL(brk, {POINTER}, RETURNS_ADDRESS, .hook = HOOK_BRK),
    CALL(msync, {POINTER, SIZE, HEX}, STOPS),
    /* A hole in the range gives ENOMEM, after the pages ahead of it have been reported. */
    CALL(mincore, {POINTER, SIZE, POINTER},
         WRITES(OUTPUT(SHAPE_PAGES, 2, UPDATED_ALWAYS, .count = 1))),
    CALL(mlock, {POINTER, SIZE}, STOPS),
    CALL(mlock2, {POINTER, SIZE, HEX}, STOPS),
    CALL(munlock, {POINTER, SIZE}, STOPS),
    CALL(mlockall, {HEX}, .hook = HOOK_LOCK_ALL),
    CALL(munlockall, {NO_ARGUMENTS}, .hook = HOOK_UNLOCK_ALL),
    CALL(membarrier, {INT, HEX, INT}),

    CALL(mbind, {POINTER, SIZE, INT, POINTER, SIZE, HEX}, STOPS),
    CALL(set_mempolicy, {INT, POINTER, SIZE}),
    CALL(set_mempolicy_home_node, {POINTER, SIZE, SIZE, HEX}, STOPS),
    CALL(get_mempolicy, {POINTER, POINTER, SIZE, POINTER, HEX}, STOPS,
         WRITES(OBJECT(0, int, UPDATED_ALWAYS), OUTPUT(SHAPE_BITMAP, 1, UPDATED, .count = 2))),
    CALL(migrate_pages, {INT, SIZE, POINTER, POINTER}, STOPS),
    CALL(move_pages, {INT, SIZE, POINTER, POINTER, POINTER, HEX}, STOPS,
         WRITES(ARRAY(4, 1, int, UPDATED_ALWAYS))),

    CALL(process_vm_readv, {INT, VECTOR_OUT, UINT, POINTER, SIZE, HEX}, STOPS,
         WRITES(VECTOR(1, 2, FILLED))),
    CALL(process_vm_writev, {INT, VECTOR_IN, UINT, POINTER, SIZE, HEX}, .hook = HOOK_WRITE_PROCESS),
    CALL(process_mrelease, {FD, HEX}, STOPS),
};

const struct syscall_rows syscall_memory_rows = ROWS(rows);
