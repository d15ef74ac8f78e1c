// The first process of a pid namespace dies of each kind of fault, in any thread.
#include <sys/resource.h>

#include "support.h"

static const int faults[] = {SIGSEGV, SIGILL, SIGFPE, SIGTRAP, SIGBUS};
static int fault;
static bool in_thread;

static void *provoke(void *unused) {
    if (fault == SIGSEGV)
        abort(); /* SIGABRT does nothing here, so this ends in a fault. */
    if (fault == SIGILL)
        __asm__ volatile("ud2");
    if (fault == SIGFPE)
        __asm__ volatile("xor %%eax, %%eax; div %%eax" : : : "eax", "edx");
    if (fault == SIGTRAP)
        __asm__ volatile("int3");
    return *(void *volatile *)map(PAGE, PROT_READ, MAP_SHARED, memfd_create("empty", 0));
}

static void be_init(void) {
    CHECK(getpid() == 1);
    if (in_thread)
        join_thread(start_thread(provoke, NULL));
    provoke(NULL);
}

static void watch_init(void) {
    enter_namespaces(CLONE_NEWPID);
    int status = wait_status(start_child(be_init));
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == fault);
}

int main(void) {
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    for (int i = 0; i < 10; i++) {
        fault = faults[i / 2];
        in_thread = i % 2;
        run_in_child(watch_init);
    }
    printf("%d\n", getpid());
}
