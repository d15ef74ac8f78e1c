/* Holds every kind of memory that a snapshot must bring back, through many events. */
#include <sys/random.h>
#include <sys/shm.h>

#include "support.h"

enum { ROUNDS = 150, DEEP_STACK = 1 << 20 };
static const size_t shadow_bytes = (size_t)20 << 40;

static char *hidden, *code, *unforked, *wiped, *shadow, *shared, *segment;
static char *shared_view, *private_view, *fixed_view;
static char secret;
static int file, wake[2];

static void pass_events(void) {
    for (int i = 0; i < ROUNDS; i++)
        getppid();
}

static char *map_filled(size_t size, int protection) {
    char *start = memset(map(size, READ_WRITE, MAP_PRIVATE, -1), secret, size);
    CHECK(mprotect(start, size, protection) == 0);
    return start;
}

static void map_anonymous(void) {
    hidden = map_filled(PAGE, PROT_NONE);
    code = map_filled(PAGE, PROT_EXEC);
    unforked = map_filled(PAGE, PROT_READ);
    wiped = map_filled(PAGE, PROT_READ);
    CHECK(madvise(unforked, PAGE, MADV_DONTFORK) == 0 &&
          madvise(wiped, PAGE, MADV_WIPEONFORK) == 0);
    shared = map(3 * PAGE, READ_WRITE, MAP_SHARED, -1);
    int id = shmget(IPC_PRIVATE, PAGE + 1, 0600);
    CHECK((segment = shmat(id, NULL, 0)) != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0);
    *segment = secret;
}

/* A limit on address space may refuse it. */
static void map_shadow(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    shadow = mmap((void *)(1UL << 40), shadow_bytes, READ_WRITE, flags, -1, 0);
    if (shadow != MAP_FAILED)
        shadow[0] = shadow[shadow_bytes / 2] = shadow[shadow_bytes - 1] = secret;
}

/* Each view reaches past its file's end. */
static void map_files(void) {
    file = create_file("changing", 'c', 2 * PAGE + 1);
    shared_view = map(5 * PAGE, READ_WRITE, MAP_SHARED, file);
    private_view = map(5 * PAGE, READ_WRITE, MAP_PRIVATE, file);
    private_view[0] = shared_view[2 * PAGE] = secret;
    fixed_view = map(5 * PAGE, READ_WRITE, MAP_PRIVATE, create_file("fixed", 'f', 2 * PAGE));
    memset(fixed_view, 0, PAGE);
}

/* No page table of the parent's has this page. */
static void store_and_end(void) {
    shared[PAGE] = secret;
}

static void store_later(void) {
    pass_events();
    shared[2 * PAGE] = shared_view[PAGE] = segment[PAGE] = secret;
}

static void check_inheritance(void) {
    CHECK(*wiped == 0);
    CHECK_FAILS(msync(unforked, PAGE, MS_ASYNC), ENOMEM);
}

static void check_memory(void) {
    CHECK(mprotect(hidden, PAGE, PROT_READ) == 0 && mprotect(code, PAGE, PROT_READ) == 0);
    CHECK(*hidden == secret && *code == secret && *unforked == secret && *wiped == secret);
    CHECK(shared[0] == 0 && shared[PAGE] == secret && shared[2 * PAGE] == secret);
    CHECK(segment[0] == secret && segment[PAGE] == secret);
    CHECK(shared_view[0] == 'c' && private_view[0] == secret);
    CHECK(private_view[PAGE] == secret && private_view[2 * PAGE] == secret);
    CHECK(fixed_view[0] == 0 && fixed_view[PAGE] == 'f');
    CHECK(ftruncate(file, 4 * PAGE) == 0 && private_view[3 * PAGE] == 0);
    run_in_child(check_inheritance);
}

static void *sleep_in_call(void *unused) {
    char byte;
    CHECK(read(wake[0], &byte, 1) == 1);
    return NULL;
}

static void *outlive_leader(void *unused) {
    pass_events();
    CHECK(shared[PAGE] == secret);
    exit(0);
}

static void end_leader(void) {
    start_thread(outlive_leader, NULL);
    syscall(SYS_exit, 0);
}

__attribute__((noinline)) static void run_on_grown_stack(void) {
    volatile char deep[DEEP_STACK];
    deep[0] = secret;
    CHECK(pipe(wake) == 0);
    pthread_t sleeper = start_thread(sleep_in_call, NULL);
    run_in_child(store_later);
    if (vfork() == 0) {
        pass_events();
        _exit(0);
    }
    CHECK(wait(NULL) > 0 && write(wake[1], "", 1) == 1);
    join_thread(sleeper);
    CHECK(deep[0] == secret);
}

int main(void) {
    CHECK(getrandom(&secret, 1, 0) == 1);
    secret |= 1;
    map_anonymous();
    map_files();
    run_in_child(store_and_end);
    run_on_grown_stack();
    run_in_child(end_leader);
    map_shadow();
    pass_events();
    CHECK(shadow == MAP_FAILED || shadow[shadow_bytes / 2] == secret);
    check_memory();
    printf("%d\n", secret);
}
