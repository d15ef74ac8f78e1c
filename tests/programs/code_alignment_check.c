// Runs generated code with the alignment-check flag set, as HotSpot does to identify the CPU.
#include "support.h"

int main(void) {
    static const uint8_t code[] = {
        0x9c, 0x81, 0x0c, 0x24, 0, 0, 4, 0, 0x9d, /* pushf; orl $AC, (%rsp); popf */
        0xb8, 3,    0,    0,    0,                /* mov $3, %eax */
        0xff, 0xc8, 0x75, 0xfc,                   /* 1: dec %eax; jnz 1b */
        0x9c, 0x58,                               /* pushf; pop %rax */
        0x9c, 0x81, 0x34, 0x24, 0, 0, 4, 0, 0x9d, /* pushf; xorl $AC, (%rsp); popf */
        0xc3,
    };
    char *page = map(PAGE, READ_WRITE | PROT_EXEC, MAP_PRIVATE, -1);
    for (int i = 0; i < 4; i++) {
        unsigned (*flags)(void) = memcpy(page + i * 65, code, sizeof code);
        CHECK(flags() & 0x40000);
    }
    printf("%d\n", getpid());
}
