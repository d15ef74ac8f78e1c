// Hides from its own user: becomes undumpable, and maps a file that it can no longer open.
#include <sys/prctl.h>
#include <sys/stat.h>

#include "support.h"

int main(void) {
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_GET_DUMPABLE) == 0);
    run_in_child(run_new_code);
    int fd = create_file("secret", 's', PAGE);
    CHECK(fchmod(fd, 0) == 0);
    const volatile char *view = map(PAGE, PROT_READ, MAP_SHARED, fd);
    CHECK(pwrite(fd, "t", 1, 0) == 1 && view[0] == 't' && view[1] == 's');
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0 && prctl(PR_GET_DUMPABLE) == 1);
    printf("%d\n", getpid());
}
