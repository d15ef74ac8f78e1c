// A segment's id means nothing outside its IPC namespace, and its address is the program's choice.
#include <sys/shm.h>

#include "support.h"

static int *attach_new(void *address, int flags) {
    int id = shmget(IPC_PRIVATE, 8192, 0600), *memory = shmat(id, address, flags);
    CHECK(shmctl(id, IPC_RMID, NULL) == 0 && memory != MAP_FAILED && *memory == 0);
    *memory = getpid();
    return memory;
}

static void attach_in_new_namespace(void) {
    CHECK(unshare(CLONE_NEWIPC) == 0);
    printf("%d\n", *attach_new(NULL, 0));
    fflush(stdout);
}

int main(void) {
    enter_namespaces(CLONE_NEWIPC);
    int *first = attach_new(NULL, 0);
    run_in_child(attach_in_new_namespace);
    attach_in_new_namespace();
    CHECK(*first == getpid());

    char *place = map(8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    int id = shmget(IPC_PRIVATE, 8192, 0600);
    CHECK_FAILS((long)shmat(id, place, 0), EINVAL);
    CHECK_FAILS((long)shmat(id, place + 1, SHM_REMAP), EINVAL);
    CHECK_FAILS((long)shmat(id + 1, place, SHM_REMAP), EINVAL);
    CHECK((char *)attach_new(place + 1, SHM_REMAP | SHM_RND) == place && shmdt(place) == 0);
    CHECK((char *)attach_new(place, 0) == place);
}
