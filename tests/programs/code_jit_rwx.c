// Generates loops in writable, executable memory and rewrites them in place without a system call.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

typedef unsigned (*function)(unsigned repeats);

// Emits a loop that adds a constant `repeats` times and returns the address of that constant.
static unsigned char *emit(unsigned char *code, unsigned constant, int padding) {
    unsigned char *loop = mempcpy(code, "\x31\xc0", 2); // xor %eax, %eax
    memset(loop, 0x90, padding);                        // nop
    loop[padding] = 0x05;                               // add $constant, %eax
    unsigned char *operand = loop + padding + 1;
    unsigned char *end = mempcpy(operand, &constant, 4);
    end = mempcpy(end, "\xff\xcf\x75", 3); // dec %edi; jnz loop
    end[0] = loop - (end + 1);
    end[1] = 0xc3; // ret
    return operand;
}

int main(void) {
    unsigned seed, digest = 0;
    CHECK(getentropy(&seed, sizeof seed) == 0);
    unsigned char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    function volatile run = (function)code;

    for (int round = 0; round < 200; round++) {
        unsigned constant = rand_r(&seed), repeats = rand_r(&seed) % 2000 + 1;
        unsigned char *operand = emit(code, constant, rand_r(&seed) % 20);
        CHECK(run(repeats) == constant * repeats);

        operand[0] ^= 0x55;
        unsigned result = run(repeats);
        CHECK(result == (constant ^ 0x55) * repeats);
        digest = digest * 31 + result;
    }
    printf("code at %p, digest %08x\n", code, digest);
    return 0;
}
