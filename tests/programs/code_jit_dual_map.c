// Runs code from an executable view of a memfd that is changed through other views and pwrite.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

// Stores to code through another address take effect only after a serialising instruction.
static void serialise(void) {
    unsigned leaf = 0;
    asm volatile("cpuid" : "+a"(leaf) : : "rbx", "rcx", "rdx", "memory");
}

int main(void) {
    unsigned values[32], digest = 0;
    int fd = memfd_create("jit", 0), status;
    CHECK(getentropy(values, sizeof values) == 0 && ftruncate(fd, 4096) == 0);
    unsigned char *writable = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    void *executable = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
    CHECK(writable != MAP_FAILED && executable != MAP_FAILED);
    unsigned (*volatile run)(unsigned) = executable;

    for (int i = 0; i < 30; i++) {
        // mov %edi, %eax; add $value, %eax; ret
        memcpy(writable, (unsigned char[]){0x89, 0xf8, 0x05, 0, 0, 0, 0, 0xc3}, 8);
        memcpy(writable + 3, &values[i], 4);
        if (i % 2)
            writable[2] = 0x35; // xor instead of add
        serialise();
        for (unsigned x = 0; x < 100; x++)
            CHECK(run(x) == (i % 2 ? x ^ values[i] : x + values[i]));
        digest = run(digest * 31);
    }

    CHECK(pwrite(fd, &values[30], 4, 3) == 4);
    serialise();
    CHECK(run(0) == values[30]);

    pid_t child = fork();
    if (child == 0) {
        memcpy(writable + 3, &values[31], 4);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    serialise();
    CHECK(run(0) == values[31]);
    printf("views %p and %p, digest %08x\n", writable, executable, run(digest));
    return 0;
}
