// Runs a system call, rdtsc and a branch whose bytes lie in two mappings with different rights.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

enum { PAGE = 4096 };

static long run_split(const char *code, size_t size, size_t in_first_page) {
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    long (*routine)(long) = memcpy(pages + PAGE - in_first_page, code, size);
    CHECK(mprotect(pages, PAGE, PROT_READ | PROT_EXEC) == 0);
    routine(SYS_getpid);
    return routine(SYS_getpid);
}

int main(void) {
    // mov %edi, %eax; syscall; ret
    CHECK(run_split("\x89\xf8\x0f\x05\xc3", 5, 3) == getpid());
    // mov %edi, %eax; test %eax, %eax; jnz 1f; ud2; 1: ret
    CHECK(run_split("\x89\xf8\x85\xc0\x75\x02\x0f\x0b\xc3", 9, 5) == SYS_getpid);
    // rdtsc; ret
    printf("%ld\n", run_split("\x0f\x31\xc3", 3, 1));
}
