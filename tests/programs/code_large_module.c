// A library with more code than a browser's first 64 MiB, which a fork runs too.
#include <elf.h>

#include "support.h"

enum { BYTES = 65 << 20 };
static int (*function)(void);

static void call(void) {
    CHECK(function() == 42);
}

int main(void) {
    static const char body[] = "\xb8\x2a\0\0\0\xc3"; // mov $42, %eax; ret
    int fd = create_file("large", 0, 0);
    CHECK(write(fd, ELFMAG, SELFMAG) == SELFMAG);
    CHECK(pwrite(fd, body, sizeof body, BYTES - sizeof body) == sizeof body && close(fd) == 0);
    char *module = map(BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("large", O_RDONLY));
    function = (int (*)(void))(module + BYTES - sizeof body);
    run_in_child(call);
    call();
    run_in_child(call);
    printf("%p\n", (void *)module);
}
