/* Descriptors: moving data through them, and waiting for them. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/time.h>

#include "syscall/rows.h"

static const struct syscall_row fcntl_rows[] = {
    OP(F_DUPFD, {INT}),
    OP(F_DUPFD_CLOEXEC, {INT}),
    OP(F_GETFD, {NO_ARGUMENTS}, UNHOOKED),
    OP(F_SETFD, {INT}, UNHOOKED),
    OP(F_GETFL, {NO_ARGUMENTS}, UNHOOKED),
    OP(F_SETFL, {OPEN_FLAGS}, UNHOOKED),
    OP(F_GETLK, {POINTER}, UNHOOKED, WRITES(IN_OUT(2, struct flock))),
    OP(F_SETLK, {POINTER}, UNHOOKED_PUBLIC),
    OP(F_SETLKW, {POINTER}, BLOCKS),
    OP(F_OFD_GETLK, {POINTER}, UNHOOKED, WRITES(IN_OUT(2, struct flock))),
    OP(F_OFD_SETLK, {POINTER}, UNHOOKED_PUBLIC),
    OP(F_OFD_SETLKW, {POINTER}, BLOCKS),
    OP(F_GETOWN, {NO_ARGUMENTS}),
    OP(F_SETOWN, {INT}),
    OP(F_GETOWN_EX, {POINTER}, WRITES(OUT(2, struct f_owner_ex))),
    OP(F_SETOWN_EX, {POINTER}),
    OP(F_GETSIG, {NO_ARGUMENTS}),
    OP(F_SETSIG, {SIGNAL}),
    OP(F_GETLEASE, {NO_ARGUMENTS}),
    OP(F_SETLEASE, {INT}),
    OP(F_NOTIFY, {HEX}),
    OP(F_GETPIPE_SZ, {NO_ARGUMENTS}, UNHOOKED),
    OP(F_SETPIPE_SZ, {INT}, UNHOOKED),
    OP(F_GET_SEALS, {NO_ARGUMENTS}, UNHOOKED),
    OP(F_ADD_SEALS, {HEX}),
    OP(F_GET_RW_HINT, {POINTER}, WRITES(OUT(2, uint64_t))),
    OP(F_SET_RW_HINT, {POINTER}),
    OP(F_GET_FILE_RW_HINT, {POINTER}, WRITES(OUT(2, uint64_t))),
    OP(F_SET_FILE_RW_HINT, {POINTER}),
    NEW_OP(F_GETOWNER_UIDS, 17, {POINTER}, WRITES(OUT(2, uid_t[2]))),
    NEW_OP(F_DUPFD_QUERY, 1027, {FD}),
    NEW_OP(F_CREATED_QUERY, 1028, {NO_ARGUMENTS}),
};

static const struct syscall_operations fcntl_operations = {
    .known = ROWS(fcntl_rows), .argument = 1, OTHERS_GET(EINVAL)};

/* sendfile stores its offset even when it fails. */
#define OFFSET(index) OBJECT(index, int64_t, UPDATED_ALWAYS)
#define TIME_LEFT(index) OBJECT(index, struct timespec, UPDATED_ALWAYS)
#define FD_BITS(index) OUTPUT(SHAPE_BITMAP, index, UPDATED, .count = 0)
#define SELECTED FD_BITS(1), FD_BITS(2), FD_BITS(3), TIME_LEFT(4)
#define POLLED                                                                                     \
    PARTS(0, 1, struct pollfd, UPDATED | OUTPUT_ON_INTERRUPT,                                      \
          SYSCALL_MEMBER(struct pollfd, revents))
#define COMPLETIONS ARRAY(3, 2, struct io_event, FILLED)
#define EVENTS ARRAY(1, 2, struct epoll_event, FILLED)

static const struct syscall_row rows[] = {
    CALL(read, {FD, DATA_OUT, SIZE}, BLOCKS_ON_FD, .hook = HOOK_READ, WRITES(BYTES(1, 2))),
    CALL(pread64, {FD, DATA_OUT, SIZE, LONG}, BLOCKS_ON_FD, .hook = HOOK_READ, WRITES(BYTES(1, 2))),
    CALL(readv, {FD, VECTOR_OUT, UINT}, BLOCKS_ON_FD, .hook = HOOK_READ,
         WRITES(VECTOR(1, 2, FILLED))),
    CALL(preadv, {FD, VECTOR_OUT, UINT, LONG}, BLOCKS_ON_FD, .hook = HOOK_READ,
         WRITES(VECTOR(1, 2, FILLED))),
    CALL(preadv2, {FD, VECTOR_OUT, UINT, LONG, LONG, HEX}, BLOCKS_ON_FD, .hook = HOOK_READ,
         WRITES(VECTOR(1, 2, FILLED))),
    CALL(write, {FD, DATA_IN, SIZE}, BLOCKS_ON_FD, .hook = HOOK_WRITE),
    CALL(pwrite64, {FD, DATA_IN, SIZE, LONG}, BLOCKS_ON_FD, .hook = HOOK_WRITE),
    CALL(writev, {FD, VECTOR_IN, UINT}, BLOCKS_ON_FD, .hook = HOOK_WRITE),
    CALL(pwritev, {FD, VECTOR_IN, UINT, LONG}, BLOCKS_ON_FD, .hook = HOOK_WRITE),
    CALL(pwritev2, {FD, VECTOR_IN, UINT, LONG, LONG, HEX}, BLOCKS_ON_FD, .hook = HOOK_WRITE),
    /* The pipe's end decides the direction, and a pipe keeps the very pages that it is given. */
    CALL(vmsplice, {FD, VECTOR_IN, UINT, HEX}, BLOCKS, .hook = HOOK_WRITE,
         WRITES(VECTOR(1, 2, FILLED | OUTPUT_IS_READ | OUTPUT_IN_PLACE))),
    CALL(sendfile, {FD, FD, POINTER, SIZE}, BLOCKS, .hook = HOOK_TRANSFER, WRITES(OFFSET(2))),
    CALL(splice, {FD, POINTER, FD, POINTER, SIZE, HEX}, BLOCKS, .hook = HOOK_TRANSFER,
         WRITES(OFFSET(1), OFFSET(3))),
    CALL(tee, {FD, FD, SIZE, HEX}, BLOCKS, .hook = HOOK_TRANSFER),
    CALL(copy_file_range, {FD, POINTER, FD, POINTER, SIZE, HEX}, .hook = HOOK_TRANSFER,
         WRITES(OFFSET(1), OFFSET(3))),
    CALL(lseek, {FD, LONG, WHENCE}),

    CALL(close, {FD}, .hook = HOOK_CLOSE),
    CALL(close_range, {UINT, UINT, HEX}, .hook = HOOK_CLOSE_RANGE),
    CALL(dup, {FD}, .hook = HOOK_DUP),
    CALL(dup2, {FD, FD}, .hook = HOOK_DUP),
    CALL(dup3, {FD, FD, FD_FLAGS}, .hook = HOOK_DUP),
    CALL(pipe, {FD_PAIR_OUT}, WRITES(OUT(0, int[2]))),
    CALL(pipe2, {FD_PAIR_OUT, FD_FLAGS}, WRITES(OUT(0, int[2]))),
    CALL(eventfd, {UINT}),
    CALL(eventfd2, {UINT, FD_FLAGS}),
    CALL(fcntl, {FD, OPERATION}, BLOCKS, .hook = HOOK_FCNTL, .operations = &fcntl_operations),
    CALL(ioctl, {FD, OPERATION}, BLOCKS_ON_FD, .hook = HOOK_IOCTL,
         .operations = &syscall_ioctl_operations),
    CALL(flock, {FD, LOCK_FLAGS}, BLOCKS),

    CALL(sync, {NO_ARGUMENTS}, STOPS),
    CALL(syncfs, {FD}, STOPS),
    CALL(fsync, {FD}, STOPS),
    CALL(fdatasync, {FD}, STOPS),
    CALL(sync_file_range, {FD, LONG, LONG, HEX}, STOPS),
    CALL(fadvise64, {FD, LONG, LONG, INT}),
    CALL(readahead, {FD, LONG, SIZE}, STOPS),

    CALL(select, {INT, POINTER, POINTER, POINTER, TIME_LIMIT}, BLOCKS, .hook = HOOK_TIMED_WAIT,
         WRITES(SELECTED)),
    CALL(pselect6, {INT, POINTER, POINTER, POINTER, TIME_LIMIT, WAIT_MASK}, BLOCKS,
         .hook = HOOK_TIMED_WAIT, WRITES(SELECTED)),
    CALL(poll, {POINTER, UINT, TIMEOUT_MS}, BLOCKS, .hook = HOOK_TIMED_WAIT, WRITES(POLLED)),
    CALL(ppoll, {POINTER, UINT, TIME_LIMIT, WAIT_MASK, SIZE}, BLOCKS, .hook = HOOK_TIMED_WAIT,
         WRITES(POLLED, TIME_LEFT(2))),
    CALL(epoll_create, {INT}),
    CALL(epoll_create1, {FD_FLAGS}),
    CALL(epoll_ctl, {FD, EPOLL_CHANGE, FD, POINTER}),
    CALL(epoll_wait, {FD, POINTER, INT, TIMEOUT_MS}, BLOCKS, .hook = HOOK_TIMED_WAIT,
         WRITES(EVENTS)),
    CALL(epoll_pwait, {FD, POINTER, INT, TIMEOUT_MS, WAIT_MASK, SIZE}, BLOCKS,
         .hook = HOOK_TIMED_WAIT, WRITES(EVENTS)),
    CALL(epoll_pwait2, {FD, POINTER, INT, TIME_LIMIT, WAIT_MASK, SIZE}, BLOCKS,
         .hook = HOOK_TIMED_WAIT, WRITES(EVENTS)),

    /* Their hooks account for the ring, and for what the requests write. */
    CALL(io_setup, {UINT, POINTER}, .hook = HOOK_AIO_SETUP, WRITES(IN_OUT(1, aio_context_t))),
    CALL(io_destroy, {HEX}, .hook = HOOK_AIO_DESTROY),
    CALL(io_submit, {HEX, LONG, POINTER}, BLOCKS, .hook = HOOK_AIO_SUBMIT),
    CALL(io_cancel, {HEX, POINTER, POINTER}, .hook = HOOK_AIO_CANCEL),
    CALL(io_getevents, {HEX, LONG, SIZE, POINTER, TIME_IN}, BLOCKS, .hook = HOOK_AIO_EVENTS,
         WRITES(COMPLETIONS)),
    CALL(io_pgetevents, {HEX, LONG, SIZE, POINTER, TIME_IN, POINTER}, BLOCKS,
         .hook = HOOK_AIO_EVENTS, WRITES(COMPLETIONS)),
};

const struct syscall_rows syscall_io_rows = ROWS(rows);
