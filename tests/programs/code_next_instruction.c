// Runs code that overwrites the operand or the opcode of the very next instruction.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static const unsigned char patch_operand[] = {
    0x89, 0x3d, 0x01, 0x00, 0x00, 0x00, // mov %edi, 1(%rip)
    0xb8, 0x00, 0x00, 0x00, 0x00,       // mov $patched, %eax
    0xc3,                               // ret
};

static const unsigned char patch_opcode[] = {
    0x31, 0xc0,                               // xor %eax, %eax
    0x80, 0x35, 0x00, 0x00, 0x00, 0x00, 0x30, // again: xorb $0x30, 0(%rip)
    0x01, 0xf0,                               // add %esi, %eax, which alternates with xor
    0xd1, 0xc0,                               // rol %eax
    0xff, 0xcf,                               // dec %edi
    0x75, 0xf1,                               // jnz again
    0xc3,                                     // ret
};

int main(void) {
    unsigned values[50], expected = 0;
    CHECK(getentropy(values, sizeof values) == 0);
    unsigned char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    unsigned (*volatile echo)(unsigned) = memcpy(code, patch_operand, sizeof patch_operand);
    unsigned (*volatile mix)(unsigned, unsigned) =
        memcpy(code + 64, patch_opcode, sizeof patch_opcode);

    for (int i = 0; i < 50; i++)
        CHECK(echo(values[i]) == values[i]);

    unsigned steps = 100 + values[0] % 100;
    for (unsigned i = 0; i < steps; i++) {
        expected = i % 2 ? expected + values[1] : expected ^ values[1];
        expected = expected << 1 | expected >> 31;
    }
    unsigned result = mix(steps, values[1]);
    CHECK(result == expected && code[64 + 9] == (steps % 2 ? 0x31 : 0x01));
    printf("code at %p, %u steps gave %08x\n", code, steps, result);
    return 0;
}
