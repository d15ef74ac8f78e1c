// Shares data with a child through a private System V segment, semaphore and message queue.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static int semaphores = -1, queue = -1;
struct message {
    long type, value;
};

static void remove_objects(void) {
    semctl(semaphores, 0, IPC_RMID);
    msgctl(queue, IPC_RMID, NULL);
}

int main(void) {
    int segment = shmget(IPC_PRIVATE, 8192, 0600), status;
    volatile long *first = shmat(segment, NULL, 0), *second = shmat(segment, NULL, SHM_RDONLY);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && first != (void *)-1 && second != (void *)-1);
    CHECK(atexit(remove_objects) == 0);
    CHECK((semaphores = semget(IPC_PRIVATE, 2, 0600)) >= 0);
    CHECK((queue = msgget(IPC_PRIVATE, 0600)) >= 0);

    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        long values[3];
        CHECK(getentropy(values, sizeof values) == 0);
        for (int i = 0; i < 3; i++)
            first[500 * i] = values[i];
        CHECK(semop(semaphores, (struct sembuf[]){{0, 1, 0}, {1, 5, 0}}, 2) == 0);
        usleep(2000);
        for (int i = 0; i < 3; i++)
            CHECK(msgsnd(queue, &(struct message){i + 1, values[i]}, sizeof(long), 0) == 0);
        _exit(0);
    }

    unsigned short counts[2] = {9, 9};
    CHECK(semop(semaphores, &(struct sembuf){0, -1, 0}, 1) == 0);
    CHECK(semctl(semaphores, 0, GETALL, counts) == 0 && counts[0] == 0 && counts[1] == 5);
    struct message message;
    for (int i = 2; i >= 0; i--) {
        CHECK(msgrcv(queue, &message, sizeof(long), i + 1, 0) == sizeof(long));
        CHECK(message.type == i + 1 && message.value == second[500 * i]);
        printf("message %ld carried %lx\n", message.type, message.value);
    }
    CHECK(msgrcv(queue, &message, sizeof(long), 0, IPC_NOWAIT) == -1 && errno == ENOMSG);
    CHECK(waitpid(child, &status, 0) == child && status == 0);

    struct shmid_ds memory;
    struct msqid_ds messages;
    CHECK(shmdt((void *)first) == 0 && shmctl(segment, IPC_STAT, &memory) == 0);
    CHECK(memory.shm_segsz == 8192 && memory.shm_cpid == getpid() && memory.shm_nattch == 1);
    CHECK(msgctl(queue, IPC_STAT, &messages) == 0 && messages.msg_lspid == child);
    printf("ids %d %d %d, sender %d\n", segment, semaphores, queue, messages.msg_lspid);
    return 0;
}
