/* Paths, metadata and extended attributes. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "syscall/rows.h"

/* The kernel's struct xattr_args, from Linux 6.13. */
struct attribute_value {
    uint64_t value;
    uint32_t size, flags;
};

#define ATTRIBUTE_VALUE(index)                                                                     \
    OUTPUT(SHAPE_INDIRECT, index, FILLED, .size = sizeof(struct attribute_value), .unit = 1,       \
           FIELD(struct attribute_value, size),                                                    \
           .pointer = offsetof(struct attribute_value, value))

/* The padding between directory entries is skipped. */
#define ENTRIES ARRAY(1, 2, char, FILLED | OUTPUT_IS_READ)

/* EOVERFLOW still gives the size needed. The mount's id has 64 bits if a flag asks for that. */
#define FILE_HANDLE                                                                                \
    OUTPUT(SHAPE_HEADED, 2, UPDATED_ALWAYS, .size = sizeof(struct file_handle), .unit = 1,         \
           FIELD(struct file_handle, handle_bytes)),                                               \
        OBJECT(3, uint64_t, UPDATED_ALWAYS)

static const struct syscall_row rows[] = {
    /* Opening waits for the other end of a FIFO, or for the holder of a lease. */
    CALL(open, {STRING, OPEN_FLAGS, MODE}, BLOCKS, .hook = HOOK_OPEN),
    CALL(openat, {DIRECTORY, STRING, OPEN_FLAGS, MODE}, BLOCKS, .hook = HOOK_OPEN),
    CALL(openat2, {DIRECTORY, STRING, POINTER, SIZE}, BLOCKS, .hook = HOOK_OPEN),
    CALL(creat, {STRING, MODE}, BLOCKS, .hook = HOOK_OPEN),
    CALL(open_by_handle_at, {DIRECTORY, POINTER, OPEN_FLAGS}, BLOCKS, .hook = HOOK_OPEN),
    CALL(name_to_handle_at, {DIRECTORY, STRING, POINTER, POINTER, HEX}, WRITES(FILE_HANDLE)),
    CALL(memfd_create, {STRING, HEX}),

    CALL(stat, {STRING, STAT_OUT}, WRITES(OUT(1, struct stat))),
    CALL(lstat, {STRING, STAT_OUT}, WRITES(OUT(1, struct stat))),
    CALL(fstat, {FD, STAT_OUT}, WRITES(OUT(1, struct stat))),
    CALL(newfstatat, {DIRECTORY, STRING, STAT_OUT, AT_FLAGS}, WRITES(OUT(2, struct stat))),
    CALL(statx, {DIRECTORY, STRING, AT_FLAGS, HEX, POINTER}, WRITES(OUT(4, struct statx))),
    CALL(statfs, {STRING, POINTER}, WRITES(OUT(1, struct statfs))),
    CALL(fstatfs, {FD, POINTER}, WRITES(OUT(1, struct statfs))),
    CALL(ustat, {HEX, POINTER}, WRITES(OUT(1, uint64_t[4]))),
    CALL(cachestat, {FD, POINTER, POINTER, HEX}, WRITES(OUT(2, uint64_t[5]))),
    CALL(access, {STRING, ACCESS_MODE}),
    CALL(faccessat, {DIRECTORY, STRING, ACCESS_MODE}),
    CALL(faccessat2, {DIRECTORY, STRING, ACCESS_MODE, AT_FLAGS}),
    CALL(readlink, {STRING, STRING_OUT, INT}, WRITES(BYTES(1, 2))),
    CALL(readlinkat, {DIRECTORY, STRING, STRING_OUT, INT}, WRITES(BYTES(2, 3))),
    CALL(getdents, {FD, POINTER, UINT}, WRITES(ENTRIES)),
    CALL(getdents64, {FD, POINTER, UINT}, WRITES(ENTRIES)),

    CALL(getcwd, {STRING_OUT, SIZE}, WRITES(BYTES(0, 1))),
    CALL(chdir, {STRING}),
    CALL(fchdir, {FD}),
    CALL(chroot, {STRING}, STOPS),
    CALL(umask, {MODE}),

    CALL(mkdir, {STRING, MODE}, PUBLIC),
    CALL(mkdirat, {DIRECTORY, STRING, MODE}, PUBLIC),
    CALL(mknod, {STRING, MODE, HEX}, PUBLIC),
    CALL(mknodat, {DIRECTORY, STRING, MODE, HEX}, PUBLIC),
    CALL(link, {STRING, STRING}, PUBLIC),
    CALL(linkat, {DIRECTORY, STRING, DIRECTORY, STRING, AT_FLAGS}, PUBLIC),
    CALL(symlink, {STRING, STRING}, PUBLIC),
    CALL(symlinkat, {STRING, DIRECTORY, STRING}, PUBLIC),
    CALL(rename, {STRING, STRING}, PUBLIC),
    CALL(renameat, {DIRECTORY, STRING, DIRECTORY, STRING}, PUBLIC),
    CALL(renameat2, {DIRECTORY, STRING, DIRECTORY, STRING, HEX}, PUBLIC),
    CALL(rmdir, {STRING}, PUBLIC),
    CALL(unlink, {STRING}, PUBLIC),
    CALL(unlinkat, {DIRECTORY, STRING, UNLINK_FLAGS}, PUBLIC),

    CALL(truncate, {STRING, LONG}, BLOCKS, .hook = HOOK_RESIZE),
    CALL(ftruncate, {FD, LONG}, .hook = HOOK_RESIZE),
    CALL(fallocate, {FD, HEX, LONG, LONG}, .hook = HOOK_RESIZE),
    CALL(chmod, {STRING, MODE}, PUBLIC),
    CALL(fchmod, {FD, MODE}, PUBLIC),
    CALL(fchmodat, {DIRECTORY, STRING, MODE}, PUBLIC),
    CALL(fchmodat2, {DIRECTORY, STRING, MODE, AT_FLAGS}, PUBLIC),
    CALL(chown, {STRING, INT, INT}, PUBLIC),
    CALL(lchown, {STRING, INT, INT}, PUBLIC),
    CALL(fchown, {FD, INT, INT}, PUBLIC),
    CALL(fchownat, {DIRECTORY, STRING, INT, INT, AT_FLAGS}, PUBLIC),
    CALL(utime, {STRING, POINTER}, STOPS),
    CALL(utimes, {STRING, POINTER}, STOPS),
    CALL(futimesat, {DIRECTORY, STRING, POINTER}, STOPS),
    CALL(utimensat, {DIRECTORY, STRING, POINTER, AT_FLAGS}, PUBLIC),
    CALL(file_getattr, {DIRECTORY, STRING, POINTER, SIZE, AT_FLAGS},
         WRITES(ARRAY(2, 3, char, UPDATED))),
    CALL(file_setattr, {DIRECTORY, STRING, POINTER, SIZE, AT_FLAGS}),

    CALL(getxattr, {STRING, STRING, DATA_OUT, SIZE}, WRITES(BYTES(2, 3))),
    CALL(lgetxattr, {STRING, STRING, DATA_OUT, SIZE}, WRITES(BYTES(2, 3))),
    CALL(fgetxattr, {FD, STRING, DATA_OUT, SIZE}, WRITES(BYTES(2, 3))),
    CALL(getxattrat, {DIRECTORY, STRING, AT_FLAGS, STRING, POINTER, SIZE},
         WRITES(ATTRIBUTE_VALUE(4))),
    CALL(listxattr, {STRING, DATA_OUT, SIZE}, WRITES(BYTES(1, 2))),
    CALL(llistxattr, {STRING, DATA_OUT, SIZE}, WRITES(BYTES(1, 2))),
    CALL(flistxattr, {FD, DATA_OUT, SIZE}, WRITES(BYTES(1, 2))),
    CALL(listxattrat, {DIRECTORY, STRING, AT_FLAGS, DATA_OUT, SIZE}, WRITES(BYTES(3, 4))),
    CALL(setxattr, {STRING, STRING, DATA_IN, SIZE, HEX}, PUBLIC),
    CALL(lsetxattr, {STRING, STRING, DATA_IN, SIZE, HEX}, PUBLIC),
    CALL(fsetxattr, {FD, STRING, DATA_IN, SIZE, HEX}, PUBLIC),
    CALL(setxattrat, {DIRECTORY, STRING, AT_FLAGS, STRING, POINTER, SIZE}, PUBLIC),
    CALL(removexattr, {STRING, STRING}, PUBLIC),
    CALL(lremovexattr, {STRING, STRING}, PUBLIC),
    CALL(fremovexattr, {FD, STRING}, PUBLIC),
    CALL(removexattrat, {DIRECTORY, STRING, AT_FLAGS, STRING}, PUBLIC),

    CALL(inotify_init, {NO_ARGUMENTS}),
    CALL(inotify_init1, {FD_FLAGS}),
    CALL(inotify_add_watch, {FD, STRING, HEX}),
    CALL(inotify_rm_watch, {FD, INT}),
    CALL(fanotify_init, {HEX, OPEN_FLAGS}, .hook = HOOK_FANOTIFY),
    CALL(fanotify_mark, {FD, HEX, HEX, DIRECTORY, STRING}, STOPS),
};

const struct syscall_rows syscall_file_rows = ROWS(rows);
