// Changes its root to a folder with no /proc, and there execs a dynamically linked program.
#include <sys/mount.h>
#include <sys/stat.h>

#include "support.h"

int main(void) {
    static const char *const folders[] = {"/bin", "/lib", "/lib64", "/usr"};
    enter_namespaces(CLONE_NEWNS);
    CHECK(mkdir("root", 0755) == 0 && chdir("root") == 0);
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        CHECK(mkdir(folders[i] + 1, 0755) == 0 &&
              mount(folders[i], folders[i] + 1, NULL, MS_BIND | MS_REC, NULL) == 0);
    CHECK(chroot(".") == 0);
    run_new_code();
    CHECK(*(char *)map(PAGE, READ_WRITE, MAP_SHARED, create_file("/data", 'd', PAGE)) == 'd');
    execl("/bin/sh", "sh", "-c", "echo $$ /*; test ! -e /proc", NULL);
    return 1;
}
