// Maps one file privately and shared and checks which stores reach the other views.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

enum { PAGE = 4096, WORDS = PAGE / sizeof(long), RW = PROT_READ | PROT_WRITE };

static volatile long *map(int fd, int protection, int flags, int page, int pages) {
    void *view = mmap(NULL, pages * PAGE, protection, flags, fd, page * PAGE);
    CHECK(view != MAP_FAILED);
    return view;
}

int main(void) {
    long values[4], on_disk;
    CHECK(getentropy(values, sizeof values) == 0);
    int fd = open("mapped", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(pwrite(fd, &values[0], 8, 0) == 8 && pwrite(fd, &values[1], 8, PAGE) == 8);

    volatile long *private = map(fd, RW, MAP_PRIVATE, 0, 2);
    volatile long *shared = map(fd, RW, MAP_SHARED, 0, 2);
    volatile long *second_page = map(fd, PROT_READ, MAP_SHARED, 1, 1);
    CHECK(private[0] == values[0] && second_page[0] == values[1]);
    CHECK(second_page[1] == 0 && second_page[WORDS - 1] == 0);

    private[0] = values[2];
    CHECK(shared[0] == values[0]);
    shared[WORDS] = values[3];
    CHECK(second_page[0] == values[3]);
    shared[0] = ~values[0];
    CHECK(private[0] == values[2]);
    CHECK(msync((void *)shared, 2 * PAGE, MS_ASYNC) == 0);
    CHECK(pread(fd, &on_disk, 8, PAGE) == 8 && on_disk == values[3]);

    // Views outlive the descriptor and the name; an executable one needs a mount that allows it.
    long *executable = mmap(NULL, PAGE, RW | PROT_EXEC, MAP_SHARED, fd, 0);
    CHECK(close(fd) == 0 && unlink("mapped") == 0);
    if (executable != MAP_FAILED) {
        executable[1] = values[1];
        CHECK(shared[1] == values[1]);
    }
    printf("private %p %lx\n", (void *)private, private[0]);
    printf("shared %p %lx %lx %lx\n", (void *)shared, shared[0], shared[1], second_page[0]);
    return 0;
}
