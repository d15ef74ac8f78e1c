/* The operations of prctl and arch_prctl. */
#include <asm/prctl.h>
#include <linux/prctl.h>

#include "syscall/rows.h"

static const struct syscall_row set_mm_rows[] = {
    OP(PR_SET_MM_MAP_SIZE, {NO_ARGUMENTS}, WRITES(OUT(2, unsigned))),
};

static const struct syscall_row sched_core_rows[] = {
    OP(PR_SCHED_CORE_GET, {NO_ARGUMENTS}, WRITES(OUT(4, uint64_t))),
};

static const struct syscall_operations set_mm = {.known = ROWS(set_mm_rows), .argument = 1};
static const struct syscall_operations sched_core = {.known = ROWS(sched_core_rows), .argument = 1};

static const struct syscall_row prctl_rows[] = {
    OP(PR_SET_NAME, {STRING}),
    OP(PR_GET_NAME, {STRING_OUT}, WRITES(OUT(1, char[16]))),
    OP(PR_SET_PDEATHSIG, {SIGNAL}),
    OP(PR_GET_PDEATHSIG, {POINTER}, WRITES(OUT(1, int))),
    OP(PR_SET_DUMPABLE, {INT}),
    OP(PR_GET_DUMPABLE, {NO_ARGUMENTS}),
    OP(PR_SET_KEEPCAPS, {INT}),
    OP(PR_GET_KEEPCAPS, {NO_ARGUMENTS}),
    OP(PR_SET_TIMING, {INT}),
    OP(PR_GET_TIMING, {NO_ARGUMENTS}),
    OP(PR_SET_SECCOMP, {INT, POINTER}),
    OP(PR_GET_SECCOMP, {NO_ARGUMENTS}),
    OP(PR_CAPBSET_READ, {INT}),
    OP(PR_CAPBSET_DROP, {INT}),
    OP(PR_CAP_AMBIENT, {INT, INT}),
    OP(PR_SET_TSC, {INT}),
    OP(PR_GET_TSC, {POINTER}, WRITES(OUT(1, int))),
    OP(PR_SET_SECUREBITS, {HEX}),
    OP(PR_GET_SECUREBITS, {NO_ARGUMENTS}),
    OP(PR_SET_TIMERSLACK, {SIZE}),
    OP(PR_GET_TIMERSLACK, {NO_ARGUMENTS}),
    OP(PR_TASK_PERF_EVENTS_DISABLE, {NO_ARGUMENTS}),
    OP(PR_TASK_PERF_EVENTS_ENABLE, {NO_ARGUMENTS}),
    OP(PR_MCE_KILL, {INT, INT}),
    OP(PR_MCE_KILL_GET, {NO_ARGUMENTS}),
    OP(PR_SET_MM, {OPERATION, POINTER, SIZE}, .operations = &set_mm),
    OP(PR_SET_PTRACER, {INT}),
    OP(PR_SET_CHILD_SUBREAPER, {INT}),
    OP(PR_GET_CHILD_SUBREAPER, {POINTER}, WRITES(OUT(1, int))),
    OP(PR_SET_NO_NEW_PRIVS, {INT}),
    OP(PR_GET_NO_NEW_PRIVS, {NO_ARGUMENTS}),
    OP(PR_GET_TID_ADDRESS, {POINTER}, WRITES(OUT(1, uint64_t))),
    OP(PR_SET_THP_DISABLE, {INT}),
    OP(PR_GET_THP_DISABLE, {NO_ARGUMENTS}),
    OP(PR_SET_SPECULATION_CTRL, {INT, HEX}),
    OP(PR_GET_SPECULATION_CTRL, {INT}),
    OP(PR_SET_IO_FLUSHER, {INT}),
    OP(PR_GET_IO_FLUSHER, {NO_ARGUMENTS}),
    OP(PR_SCHED_CORE, {OPERATION, INT, INT, POINTER}, .operations = &sched_core),
    OP(PR_SET_VMA, {INT, POINTER, SIZE, STRING}),
    NEW_OP(PR_GET_MDWE, 66, {NO_ARGUMENTS}),
    NEW_OP(PR_SET_MEMORY_MERGE, 67, {INT}),
    NEW_OP(PR_GET_MEMORY_MERGE, 68, {NO_ARGUMENTS}),
    NEW_OP(PR_TIMER_CREATE_RESTORE_IDS, 77, {INT}),
    NEW_OP(PR_FUTEX_HASH, 78, {INT, UINT}),
    NEW_OP(PR_GET_AUXV, 0x41555856, {POINTER, SIZE}, WRITES(BYTES(1, 2))),

    OP(PR_SET_SYSCALL_USER_DISPATCH, {INT, POINTER, SIZE, POINTER},
       REFUSED(EINVAL, "it selects calls by their address, which translation changes")),
    NEW_OP(PR_SET_MDWE, 65, {HEX}, REFUSED(EINVAL, "reprise must be able to map code")),

    /* Portable programs try these. */
    OP(PR_GET_UNALIGN, {POINTER}, UNIMPLEMENTED(EINVAL)),
    OP(PR_GET_FPEMU, {POINTER}, UNIMPLEMENTED(EINVAL)),
    OP(PR_GET_FPEXC, {POINTER}, UNIMPLEMENTED(EINVAL)),
    OP(PR_GET_ENDIAN, {POINTER}, UNIMPLEMENTED(EINVAL)),
    OP(PR_GET_FP_MODE, {NO_ARGUMENTS}, UNIMPLEMENTED(EINVAL)),
    OP(PR_SVE_GET_VL, {NO_ARGUMENTS}, UNIMPLEMENTED(EINVAL)),
    OP(PR_GET_TAGGED_ADDR_CTRL, {NO_ARGUMENTS}, UNIMPLEMENTED(EINVAL)),
    OP(PR_SET_TAGGED_ADDR_CTRL, {HEX}, UNIMPLEMENTED(EINVAL)),
};

const struct syscall_operations syscall_prctl_operations = {
    .known = ROWS(prctl_rows), .argument = 0, OTHERS_GET(EINVAL)};

#define NO_VDSO REFUSED(EINVAL, "the vdso reads clocks without a system call")
#define NO_SHADOW_STACK REFUSED_QUIETLY(EINVAL, "shadow stacks are not recorded")

static const struct syscall_row arch_prctl_rows[] = {
    OP(ARCH_SET_FS, {NO_ARGUMENTS}),
    OP(ARCH_SET_GS, {NO_ARGUMENTS}),
    OP(ARCH_GET_FS, {NO_ARGUMENTS}, WRITES(OUT(1, uint64_t))),
    OP(ARCH_GET_GS, {NO_ARGUMENTS}, WRITES(OUT(1, uint64_t))),
    OP(ARCH_GET_CPUID, {NO_ARGUMENTS}),
    OP(ARCH_SET_CPUID, {NO_ARGUMENTS}),
    OP(ARCH_GET_XCOMP_SUPP, {NO_ARGUMENTS}, WRITES(OUT(1, uint64_t))),
    OP(ARCH_GET_XCOMP_PERM, {NO_ARGUMENTS}, WRITES(OUT(1, uint64_t))),
    OP(ARCH_GET_XCOMP_GUEST_PERM, {NO_ARGUMENTS}, WRITES(OUT(1, uint64_t))),
    OP(ARCH_REQ_XCOMP_GUEST_PERM, {NO_ARGUMENTS}),
    NEW_OP(ARCH_GET_UNTAG_MASK, 0x4001, {NO_ARGUMENTS}, WRITES(OUT(1, uint64_t))),
    NEW_OP(ARCH_GET_MAX_TAG_BITS, 0x4003, {NO_ARGUMENTS}, WRITES(OUT(1, uint64_t))),
    NEW_OP(ARCH_SHSTK_STATUS, 0x5005, {NO_ARGUMENTS}, WRITES(OUT(1, uint64_t))),

    OP(ARCH_REQ_XCOMP_PERM, {NO_ARGUMENTS}, REFUSED(EOPNOTSUPP, "AMX state is not recorded")),
    OP(ARCH_MAP_VDSO_X32, {NO_ARGUMENTS}, NO_VDSO),
    OP(ARCH_MAP_VDSO_32, {NO_ARGUMENTS}, NO_VDSO),
    OP(ARCH_MAP_VDSO_64, {NO_ARGUMENTS}, NO_VDSO),
    NEW_OP(ARCH_ENABLE_TAGGED_ADDR, 0x4002, {NO_ARGUMENTS},
           REFUSED(EINVAL, "tagged addresses are not recorded")),
    /* Never merged into Linux, but many builds of glibc before 2.39 ask at every start. */
    NEW_OP(ARCH_CET_STATUS, 0x3001, {NO_ARGUMENTS}, NO_SHADOW_STACK),
    NEW_OP(ARCH_SHSTK_ENABLE, 0x5001, {NO_ARGUMENTS}, NO_SHADOW_STACK),
    NEW_OP(ARCH_SHSTK_DISABLE, 0x5002, {NO_ARGUMENTS}, NO_SHADOW_STACK),
    NEW_OP(ARCH_SHSTK_LOCK, 0x5003, {NO_ARGUMENTS}, NO_SHADOW_STACK),
};

const struct syscall_operations syscall_arch_prctl_operations = {
    .known = ROWS(arch_prctl_rows), .argument = 0, OTHERS_GET(EINVAL)};
