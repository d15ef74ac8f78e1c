/* kinds.h: what a system call's argument can be. Private to this folder, hence the short names.
 * A kind decides how the argument is printed, and how many of its bits count when it is a size. */
#pragma once

enum syscall_kind {
    NO_ARGUMENTS,
    /* Numbers */
    INT,
    UINT,
    LONG,
    SIZE,
    HEX,
    POINTER,
    MODE,
    FD,
    DIRECTORY, /* A descriptor or AT_FDCWD. */
    SIGNAL,
    TIMEOUT_MS, /* With 0 the call does not block. */
    TIME_LIMIT, /* Points to a timeout, or is NULL for none. */
    WAIT_MASK,  /* Points to the signals to block meanwhile, or is NULL. */
    OPERATION,  /* Selects a row of the call's operations. */
    /* Memory that the kernel reads */
    STRING,
    DATA_IN,    /* The next argument is its length. */
    VECTOR_IN,  /* The next argument is the number of iovecs. */
    MESSAGE_IN, /* A msghdr. */
    ADDRESS_IN, /* A socket address. The next argument is its length. */
    TIME_IN,    /* A timespec. */
    /* Memory that it writes */
    STRING_OUT,
    FIRST_OUTPUT_KIND = STRING_OUT,
    DATA_OUT,
    VECTOR_OUT,
    MESSAGE_OUT,
    ADDRESS_OUT,
    TIME_OUT,
    FD_PAIR_OUT,
    STAT_OUT,
    STATUS_OUT, /* A wait status. */
    /* Constants with names */
    ACCESS_MODE,
    ADVICE,
    AT_FLAGS,
    CLOCK,
    CLONE_FLAGS,
    EPOLL_CHANGE,
    FD_FLAGS, /* O_CLOEXEC and its like, with no access mode. */
    LOCK_FLAGS,
    MAP_FLAGS,
    MASK_CHANGE,
    MESSAGE_FLAGS, /* With MSG_DONTWAIT the call does not block. */
    OPEN_FLAGS,
    PROTECTION,
    REMAP_FLAGS,
    RESOURCE,
    SOCKET_DOMAIN,
    SOCKET_TYPE,
    UNLINK_FLAGS,
    WAIT_FLAGS, /* With WNOHANG the call does not block. */
    WHENCE,
    SYSCALL_KINDS
};
