// Takes random bytes from getrandom, AT_RANDOM, the stack canary and /dev/urandom.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#include "check.h"

static void show(const char *source, const unsigned char *bytes) {
    static const unsigned char zeros[16];
    CHECK(memcmp(bytes, zeros, 16) != 0);
    printf("%-10s", source);
    for (int i = 0; i < 16; i++)
        printf("%02x", bytes[i]);
    printf("\n");
}

int main(void) {
    const unsigned char *at_random = (const unsigned char *)getauxval(AT_RANDOM);
    CHECK(at_random != NULL);
    show("AT_RANDOM", at_random);

    unsigned long canary;
    asm("mov %%fs:0x28, %0" : "=r"(canary));
    CHECK(canary != 0);
    printf("canary    %016lx\n", canary);

    unsigned char first[17] = {[16] = 0x5a}, second[16];
    CHECK(getrandom(first, 16, 0) == 16 && first[16] == 0x5a);
    CHECK(getrandom(second, 16, GRND_NONBLOCK) == 16);
    CHECK(memcmp(first, second, 16) != 0);
    show("getrandom", first);
    show("nonblock", second);

    static unsigned char bulk[1 << 16];
    int fd = open("/dev/urandom", O_RDONLY);
    CHECK(read(fd, bulk, sizeof bulk) == sizeof bulk);
    long ones = 0;
    for (size_t i = 0; i < sizeof bulk; i++)
        ones += __builtin_popcount(bulk[i]);
    CHECK(labs(ones - 4 * (long)sizeof bulk) < 5000);
    show("urandom", bulk + sizeof bulk - 16);
    printf("%ld bits set\n", ones);
    return 0;
}
