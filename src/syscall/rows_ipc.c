/* Futexes, System V IPC and POSIX message queues. */
#include <linux/futex.h>
#include <mqueue.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "syscall/rows.h"

/* A lock that fails or times out may still leave FUTEX_WAITERS set. */
#define WORD(index) WRITES(OBJECT(index, uint32_t, UPDATED_ALWAYS | OUTPUT_IN_PLACE))

static const struct syscall_row futex_rows[] = {
    OP(FUTEX_WAIT, {UINT, POINTER}, SLEEPS),
    OP(FUTEX_WAKE, {INT}),
    OP(FUTEX_WAIT_BITSET, {UINT, POINTER, POINTER, HEX}, SLEEPS),
    OP(FUTEX_WAKE_BITSET, {INT, POINTER, POINTER, HEX}),
    OP(FUTEX_REQUEUE, {INT, INT, POINTER}),
    OP(FUTEX_CMP_REQUEUE, {INT, INT, POINTER, UINT}),
    OP(FUTEX_WAKE_OP, {INT, INT, POINTER, HEX}, WORD(4)),
    OP(FUTEX_LOCK_PI, {INT, POINTER}, BLOCKS, WORD(0)),
    OP(FUTEX_LOCK_PI2, {INT, POINTER}, BLOCKS, WORD(0)),
    OP(FUTEX_TRYLOCK_PI, {NO_ARGUMENTS}, WORD(0)),
    OP(FUTEX_UNLOCK_PI, {NO_ARGUMENTS}, WORD(0)),
    OP(FUTEX_WAIT_REQUEUE_PI, {UINT, POINTER, POINTER}, BLOCKS, WORD(4)),
    OP(FUTEX_CMP_REQUEUE_PI, {INT, INT, POINTER, UINT}, WORD(4)),
    OP(FUTEX_FD, {NO_ARGUMENTS}, UNIMPLEMENTED(ENOSYS)),
};

static const struct syscall_operations futex_operations = {
    .known = ROWS(futex_rows),
    .argument = 1,
    .modifiers = FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME,
    OTHERS_GET(ENOSYS),
};

static const struct syscall_row shmctl_rows[] = {
    OP(IPC_RMID, {NO_ARGUMENTS}, PUBLIC),
    OP(IPC_SET, {POINTER}, PUBLIC),
    OP(IPC_STAT, {POINTER}, WRITES(OUT(2, struct shmid_ds))),
    OP(IPC_INFO, {POINTER}, WRITES(OUT(2, struct shminfo))),
    OP(SHM_INFO, {POINTER}, WRITES(OUT(2, struct shm_info))),
    OP(SHM_STAT, {POINTER}, WRITES(OUT(2, struct shmid_ds))),
    OP(SHM_STAT_ANY, {POINTER}, WRITES(OUT(2, struct shmid_ds))),
    OP(SHM_LOCK, {NO_ARGUMENTS}),
    OP(SHM_UNLOCK, {NO_ARGUMENTS}),
};

static const struct syscall_row msgctl_rows[] = {
    OP(IPC_RMID, {NO_ARGUMENTS}, PUBLIC),
    OP(IPC_SET, {POINTER}, PUBLIC),
    OP(IPC_STAT, {POINTER}, WRITES(OUT(2, struct msqid_ds))),
    OP(IPC_INFO, {POINTER}, WRITES(OUT(2, struct msginfo))),
    OP(MSG_INFO, {POINTER}, WRITES(OUT(2, struct msginfo))),
    OP(MSG_STAT, {POINTER}, WRITES(OUT(2, struct msqid_ds))),
    OP(MSG_STAT_ANY, {POINTER}, WRITES(OUT(2, struct msqid_ds))),
};

/* The arguments do not give a set's size, but struct sembuf numbers semaphores with 16 bits. */
enum { MOST_SEMAPHORES = 1 << 16 };

static const struct syscall_row semctl_rows[] = {
    OP(IPC_RMID, {NO_ARGUMENTS}, PUBLIC),
    OP(IPC_SET, {POINTER}, PUBLIC),
    OP(IPC_STAT, {POINTER}, WRITES(OUT(3, struct semid_ds))),
    OP(IPC_INFO, {POINTER}, WRITES(OUT(3, struct seminfo))),
    OP(SEM_INFO, {POINTER}, WRITES(OUT(3, struct seminfo))),
    OP(SEM_STAT, {POINTER}, WRITES(OUT(3, struct semid_ds))),
    OP(SEM_STAT_ANY, {POINTER}, WRITES(OUT(3, struct semid_ds))),
    OP(GETALL, {POINTER}, WRITES(IN_OUT(3, uint16_t[MOST_SEMAPHORES]))),
    OP(SETALL, {POINTER}, PUBLIC),
    OP(GETVAL, {NO_ARGUMENTS}),
    OP(SETVAL, {INT}, PUBLIC),
    OP(GETPID, {NO_ARGUMENTS}),
    OP(GETNCNT, {NO_ARGUMENTS}),
    OP(GETZCNT, {NO_ARGUMENTS}),
};

static const struct syscall_operations shmctl_operations = {
    .known = ROWS(shmctl_rows), .argument = 1, OTHERS_GET(EINVAL)};
static const struct syscall_operations msgctl_operations = {
    .known = ROWS(msgctl_rows), .argument = 1, OTHERS_GET(EINVAL)};
static const struct syscall_operations semctl_operations = {
    .known = ROWS(semctl_rows), .argument = 2, OTHERS_GET(EINVAL)};

static const struct syscall_row rows[] = {
    CALL(futex, {POINTER, OPERATION}, BLOCKS, .operations = &futex_operations),
    CALL(futex_wait, {POINTER, SIZE, HEX, HEX, POINTER, CLOCK}, SLEEPS),
    CALL(futex_waitv, {POINTER, UINT, HEX, POINTER, CLOCK}, BLOCKS),
    CALL(futex_wake, {POINTER, HEX, INT, HEX}),
    CALL(futex_requeue, {POINTER, HEX, INT, INT}),
    CALL(set_robust_list, {POINTER, SIZE}),
    CALL(get_robust_list, {INT, POINTER, POINTER}, WRITES(OUT(1, uint64_t), OUT(2, uint64_t))),

    CALL(shmget, {HEX, SIZE, MODE}, STOPS),
    CALL(shmat, {INT, POINTER, HEX}, RETURNS_ADDRESS, .hook = HOOK_SHMAT),
    CALL(shmdt, {POINTER}, .hook = HOOK_SHMDT),
    CALL(shmctl, {INT, OPERATION}, .operations = &shmctl_operations),
    CALL(semget, {HEX, INT, MODE}, PUBLIC),
    CALL(semop, {INT, POINTER, UINT}, BLOCKS),
    CALL(semtimedop, {INT, POINTER, UINT, POINTER}, BLOCKS_AND_STOPS, .hook = HOOK_TIMED_WAIT),
    CALL(semctl, {INT, INT, OPERATION}, .operations = &semctl_operations),
    CALL(msgget, {HEX, MODE}, PUBLIC),
    CALL(msgsnd, {INT, POINTER, SIZE, HEX}, BLOCKS),
    CALL(msgrcv, {INT, POINTER, SIZE, LONG, HEX}, BLOCKS,
         WRITES(OUTPUT(SHAPE_ARRAY, 1, FILLED, .count = 2, .size = sizeof(long), .unit = 1))),
    CALL(msgctl, {INT, OPERATION}, .operations = &msgctl_operations),

    CALL(mq_open, {STRING, OPEN_FLAGS, MODE, POINTER}, PUBLIC),
    CALL(mq_unlink, {STRING}, PUBLIC),
    CALL(mq_timedsend, {FD, DATA_IN, SIZE, UINT, POINTER}, BLOCKS),
    CALL(mq_timedreceive, {FD, DATA_OUT, SIZE, POINTER, POINTER}, BLOCKS,
         WRITES(BYTES(1, 2), OUT(3, unsigned))),
    CALL(mq_notify, {FD, POINTER}),
    CALL(mq_getsetattr, {FD, POINTER, POINTER}, WRITES(OUT(2, struct mq_attr))),
};

const struct syscall_rows syscall_ipc_rows = ROWS(rows);
