// Runs a system call, rdtsc and a branch whose bytes lie in two mappings with different rights.
// Then changes such an instruction on either side, and takes the right to run its second half.
#include <setjmp.h>

#include "support.h"

enum { RUNNABLE = PROT_READ | PROT_EXEC, CALLS = 5000 };
static sigjmp_buf way_out;

static long run_split(const char *code, size_t size, size_t in_first_page) {
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    long (*routine)(long) = memcpy(pages + PAGE - in_first_page, code, size);
    CHECK(mprotect(pages, PAGE, PROT_READ | PROT_EXEC) == 0);
    routine(SYS_getpid);
    return routine(SYS_getpid);
}

static void escape(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    siglongjmp(way_out, 1);
}

static void store(char *byte, char value, int rights) {
    void *page = (void *)((uintptr_t)byte & -PAGE);
    CHECK((rights & PROT_WRITE) || mprotect(page, PAGE, READ_WRITE) == 0);
    *byte = value;
    CHECK((rights & PROT_WRITE) || mprotect(page, PAGE, rights) == 0);
}

static void change_split(int first, int second, int fd) {
    char *middle = (char *)map(2 * PAGE, READ_WRITE, MAP_PRIVATE, -1) + PAGE;
    // nop; mov $1, %eax; ret
    int (*routine)(void) = memcpy(middle - 3, "\x90\xb8\1\0\0\0\xc3", 7);
    CHECK(mprotect(middle - PAGE, PAGE, first) == 0 && mprotect(middle, PAGE, second) == 0);
    if (fd >= 0)
        CHECK(write(fd, middle - PAGE, PAGE) == PAGE &&
              mmap(middle - PAGE, PAGE, first, MAP_PRIVATE | MAP_FIXED, fd, 0) == middle - PAGE);
    for (char high = 0; high < 5; high++) {
        store(middle, high, second);
        for (int i = 0; i < CALLS; i++)
            CHECK(routine() == (high << 8 | 1));
    }
    CHECK(mprotect(middle, PAGE, PROT_READ) == 0);
    if (!sigsetjmp(way_out, 1))
        exit(routine() | 1);
    CHECK(mprotect(middle, PAGE, second) == 0 && routine() == 0x401);
    store(middle - 1, 2, first);
    CHECK(routine() == 0x402);
}

int main(void) {
    handle(SIGSEGV, escape, 0);
    change_split(RUNNABLE, RUNNABLE | PROT_WRITE, -1);
    change_split(RUNNABLE | PROT_WRITE, RUNNABLE, -1);
    change_split(RUNNABLE, RUNNABLE | PROT_WRITE, create_file("code", 0, 0));
    // mov %edi, %eax; syscall; ret
    CHECK(run_split("\x89\xf8\x0f\x05\xc3", 5, 3) == getpid());
    // mov %edi, %eax; test %eax, %eax; jnz 1f; ud2; 1: ret
    CHECK(run_split("\x89\xf8\x85\xc0\x75\x02\x0f\x0b\xc3", 9, 5) == SYS_getpid);
    // rdtsc; ret
    printf("%ld\n", run_split("\x0f\x31\xc3", 3, 1));
}
