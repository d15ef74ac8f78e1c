/* Calls that never run. docs/system-calls.md lists them for users. */
#include "syscall/rows.h"

#define ASYNCHRONOUS REFUSED(ENOSYS, "asynchronous I/O writes to memory at any time")
#define KEY_REASON "protection keys are not recorded"
#define PORTS REFUSED(EPERM, "port I/O is not recorded")
#define PROBES REFUSED(ENOSYS, "only the kernel's own probe code may call it")

static const struct syscall_row rows[] = {
    CALL(clone3, {POINTER, SIZE}, REFUSED_QUIETLY(ENOSYS, "programs fall back to clone")),
    CALL(rseq, {POINTER, UINT, HEX, HEX},
         REFUSED_QUIETLY(ENOSYS, "the kernel would abort sequences at any preemption")),
    CALL(rseq_slice_yield, {NO_ARGUMENTS}, REFUSED_QUIETLY(ENOSYS, "it needs rseq")),
    CALL(pkey_alloc, {HEX, HEX}, REFUSED_QUIETLY(ENOSPC, KEY_REASON)),
    CALL(pkey_free, {INT}, REFUSED_QUIETLY(EINVAL, KEY_REASON)),

    CALL(io_uring_setup, {UINT, POINTER}, ASYNCHRONOUS),
    CALL(io_uring_enter, {FD, UINT, UINT, HEX, POINTER, SIZE}, ASYNCHRONOUS),
    CALL(io_uring_register, {FD, UINT, POINTER, UINT}, ASYNCHRONOUS),

    CALL(userfaultfd, {FD_FLAGS}, REFUSED(ENOSYS, "a thread would sleep inside an instruction")),
    CALL(remap_file_pages, {POINTER, SIZE, PROTECTION, SIZE, HEX},
         REFUSED(ENOSYS, "it is obsolete, and mmap does the same")),
    CALL(process_madvise, {FD, POINTER, SIZE, ADVICE, HEX},
         REFUSED(ENOSYS, "it can discard memory unseen, and madvise does the same")),
    CALL(mseal, {POINTER, SIZE, HEX}, REFUSED(ENOSYS, "reprise must be able to change mappings")),
    CALL(memfd_secret, {FD_FLAGS}, REFUSED(ENOSYS, "reprise could not read the memory")),
    CALL(map_shadow_stack, {POINTER, SIZE, HEX}, REFUSED(ENOSYS, "shadow stacks are not recorded")),
    CALL(modify_ldt, {INT, POINTER, SIZE}, REFUSED(ENOSYS, "only flat 64-bit code is recorded")),
    CALL(bpf, {INT, POINTER, UINT},
         REFUSED(ENOSYS, "what it writes depends on maps and programs inside the kernel")),
    CALL(iopl, {UINT}, PORTS),
    CALL(ioperm, {HEX, SIZE, INT}, PORTS),
    CALL(uretprobe, {NO_ARGUMENTS}, PROBES),
    CALL(uprobe, {NO_ARGUMENTS}, PROBES),

    CALL(_sysctl, {POINTER}, UNIMPLEMENTED(ENOSYS)),
    CALL(uselib, {STRING}, UNIMPLEMENTED(ENOSYS)),
    CALL(set_thread_area, {POINTER}, UNIMPLEMENTED(ENOSYS)),
    CALL(get_thread_area, {POINTER}, UNIMPLEMENTED(ENOSYS)),
    CALL(lookup_dcookie, {HEX, POINTER, SIZE}, UNIMPLEMENTED(ENOSYS)),
    CALL(create_module, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(get_kernel_syms, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(query_module, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(nfsservctl, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(getpmsg, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(putpmsg, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(afs_syscall, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(tuxcall, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(security, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(vserver, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(epoll_ctl_old, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
    CALL(epoll_wait_old, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
};

const struct syscall_rows syscall_refused_rows = ROWS(rows);
