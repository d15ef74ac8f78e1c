// Gives up root and dumpability, then runs new code, starts a thread and execs with a deep stack.
#include <grp.h>
#include <sys/prctl.h>

#include "support.h"

static void *run_in_thread(void *unused) {
    run_new_code();
    return unused;
}

int main(void) {
    enum { NOBODY = 65534 };
    if (geteuid() != 0)
        skip("only root can change its user");
    int fd = create_file("data", 'd', PAGE);
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_GET_DUMPABLE) == 0);
    CHECK(*(char *)map(PAGE, READ_WRITE, MAP_SHARED, fd) == 'd');
    join_thread(start_thread(run_in_thread, NULL));
    execl("/bin/bash", "bash", "-c",
          "down() { (($1)) && down $(($1 - 1)) || echo $$; }; down 500; ((UID))", NULL);
    return 1;
}
