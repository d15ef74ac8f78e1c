// Replaces code that has run already, in each way that takes a system call.
// counters: soft none pmu soft>step
// flags: -static
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

enum { PAGE = 4096, RX = PROT_READ | PROT_EXEC, RW = PROT_READ | PROT_WRITE };
typedef unsigned function(void);

static unsigned seed;

// mov $value, %eax; ret
struct __attribute__((packed)) code {
    unsigned char move;
    unsigned value;
    unsigned char ret;
};

static struct code fresh_code(void) {
    return (struct code){0xb8, ++seed, 0xc3};
}

static void expect_fresh(void *code) {
    function *volatile run = code;
    CHECK(run() == seed && run() == seed);
}

static int file_of_code(const char *name) {
    struct code code = fresh_code();
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0700);
    CHECK(write(fd, &code, sizeof code) == sizeof code && close(fd) == 0);
    return open(name, O_RDONLY);
}

static void flip_protection(void *page) {
    for (int i = 0; i < 3; i++) {
        CHECK(mprotect(page, PAGE, RW) == 0);
        *(struct code *)page = fresh_code();
        CHECK(mprotect(page, PAGE, RX) == 0);
        expect_fresh(page);
    }
}

static void write_by_force(void *page) {
    struct code code = fresh_code();
    int memory = open("/proc/self/mem", O_RDWR);
    CHECK(pwrite(memory, &code, sizeof code, (off_t)page) == sizeof code && close(memory) == 0);
    expect_fresh(page);
}

static void read_into(void *page) {
    CHECK(mprotect(page, PAGE, RW | PROT_EXEC) == 0);
    for (int i = 0; i < 3; i++) {
        CHECK(read(file_of_code("read"), page, PAGE) == sizeof(struct code));
        expect_fresh(page);
    }
}

static void map_over(void *page) {
    CHECK(mmap(page, PAGE, RX, MAP_PRIVATE | MAP_FIXED, file_of_code("first"), 0) == page);
    expect_fresh(page);
    CHECK(munmap(page, PAGE) == 0);
    CHECK(mmap(page, PAGE, RX, MAP_PRIVATE | MAP_FIXED, file_of_code("second"), 0) == page);
    expect_fresh(page);
    struct code code = fresh_code();
    CHECK(pwrite(open("second", O_WRONLY), &code, sizeof code, 0) == sizeof code);
    expect_fresh(page);
    void *other = mmap(NULL, PAGE, RX, MAP_PRIVATE, file_of_code("third"), 0);
    CHECK(mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) == page);
    expect_fresh(page);
}

extern char own_page[];
asm(".text\n.balign 4096\nown_page: xor %eax, %eax; ret\n.balign 4096");

int main(void) {
    CHECK(getentropy(&seed, sizeof seed) == 0);
    CHECK(((function *)own_page)() == 0);
    void *pages[] = {own_page, mmap(NULL, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                     mmap(NULL, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0)};
    write_by_force(own_page);
    for (int i = 0; i < 3; i++) {
        flip_protection(pages[i]);
        write_by_force(pages[i]);
        read_into(pages[i]);
        map_over(pages[i]);
    }
    printf("%u\n", seed);
}
