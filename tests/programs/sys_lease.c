// Calls that wait for another process to give up its lease, on a file that is mapped or not.
#include "support.h"

static int leased, way;

static void give_up(int number, siginfo_t *info, void *context) {
    fcntl(leased, F_SETLEASE, F_UNLCK);
}

static void break_lease(void) {
    if (way % 3 == 0)
        CHECK(truncate("file", PAGE) == 0);
    else
        CHECK(open("file", way % 3 == 1 ? O_WRONLY : O_WRONLY | O_TRUNC) >= 0);
}

static void on_needless_break(int number, siginfo_t *info, void *context) {
    CHECK(!"the lease was broken");
}

static void lease_after_mapping(void) {
    int fd = create_file("later", 'd', PAGE);
    char *view = map(PAGE, READ_WRITE, MAP_SHARED, fd);
    int other = open("later", O_RDONLY);
    CHECK_FAILS(fcntl(other, F_SETLEASE, F_WRLCK), EAGAIN);
    CHECK(close(other) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0);
    CHECK(pwrite(fd, "e", 1, 0) == 1 && view[0] == 'e' && fcntl(fd, F_GETLEASE) == F_WRLCK);
}

int main(void) {
    handle(SIGIO, give_up, SA_RESTART);
    for (way = 0; way < 6; way++) {
        close(create_file("file", 'a', 2 * PAGE));
        leased = open("file", O_RDONLY);
        char *view = way >= 3 ? map(PAGE, PROT_READ, MAP_SHARED, leased) : NULL;
        if (fcntl(leased, F_SETLEASE, F_RDLCK) != 0)
            skip("this file system has no leases");
        alarm(30); /* The kernel would take the lease away after 45 s. */
        run_in_child(break_lease);
        CHECK(fcntl(leased, F_GETLEASE) == F_UNLCK && close(leased) == 0);
        CHECK(!view || munmap(view, PAGE) == 0);
    }

    /* Nobody else opens this one, as far as the program knows. */
    handle(SIGIO, on_needless_break, 0);
    leased = create_file("own", 'b', PAGE);
    CHECK(fcntl(leased, F_SETLEASE, F_WRLCK) == 0);
    char *view = map(PAGE, READ_WRITE, MAP_SHARED, leased);
    CHECK(pwrite(leased, "c", 1, 0) == 1 && lseek(leased, 0, SEEK_CUR) == PAGE);
    CHECK(fcntl(leased, F_GETLEASE) == F_WRLCK);

    /* A lease ends with its holder. */
    run_in_child(lease_after_mapping);
    CHECK(open("later", O_RDONLY | O_NONBLOCK) >= 0);
    printf("%c%c %d\n", view[0], view[1], getpid());
}
