/* What a replayed process can do if it gets to make system calls of its own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/sandbox.h"
#include "tracee/space.h"

enum {
    TEXT = 0x10000000,
    EXISTING = TEXT,
    ABSENT = TEXT + 16,
    READ_WRITE = PROT_READ | PROT_WRITE
};

static struct tracer tracer;
static struct task *task;
static int inherited;

static int launch(void **state) {
    struct task *blank;
    inherited = open("existing", O_RDWR | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(inherited, "kept", 4), 4);
    if (sandbox_launch(&tracer, "sandbox", sched_getcpu(), &blank) < 0 ||
        sandbox_confine(blank) < 0 || inject_fork(blank, false, &task) < 0)
        fail_msg("%s", error_message());
    task->space = space_create();
    task->registers = blank->registers;
    assert_int_equal(INJECT(task, SYS_mmap, TEXT, PAGE_BYTES, READ_WRITE,
                            MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1),
                     TEXT);
    assert_int_equal(memory_write(task, EXISTING, "existing", sizeof "existing"), 0);
    assert_int_equal(memory_write(task, ABSENT, "absent", sizeof "absent"), 0);
    return 0;
}

static int finish(void **state) {
    tracer_finish(&tracer);
    return close(inherited);
}

static void assert_files_untouched(void) {
    char text[8] = "";
    struct stat status;
    assert_int_equal(pread(inherited, text, sizeof text, 0), 4);
    assert_string_equal(text, "kept");
    assert_true(stat("existing", &status) == 0 && (status.st_mode & 0777) == 0600);
    assert_int_equal(access("absent", F_OK), -1);
}

static void files_sockets_and_processes_are_out_of_reach(void **state) {
    const struct injected_call calls[] = {
        {SYS_openat, {AT_FDCWD, ABSENT, O_WRONLY | O_CREAT, 0600}},
        {SYS_open, {EXISTING, O_WRONLY | O_TRUNC}},
        {SYS_open, {EXISTING, O_RDONLY}},
        {SYS_mkdir, {ABSENT, 0700}},
        {SYS_rename, {EXISTING, ABSENT}},
        {SYS_unlink, {EXISTING}},
        {SYS_truncate, {EXISTING, 0}},
        {SYS_chmod, {EXISTING, 0}},
        {SYS_execve, {ABSENT}},
        {SYS_socket, {AF_INET, SOCK_STREAM}},
        {SYS_socket, {AF_UNIX, SOCK_STREAM}},
        {SYS_sendto, {tracer.courier.remote, TEXT, 1}},
        {SYS_kill, {getpid(), 0}},
        {SYS_clone, {CLONE_NEWUSER | CLONE_FS}}, /* Invalid, in case the filter lets it by. */
        {SYS_madvise, {TEXT + 1, 0, MADV_HWPOISON}},
        {SYS_mkdir | __X32_SYSCALL_BIT, {ABSENT, 0700}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        assert_int_equal(inject_calls(task, &calls[i], 1), -EPERM);
    assert_files_untouched();
}

static void no_descriptor_is_inherited(void **state) {
    for (int fd = 0; fd <= inherited; fd++)
        assert_int_equal(INJECT(task, SYS_pwrite64, fd, TEXT, 4, 0), -EBADF);
    assert_files_untouched();
}

static void a_file_given_for_reading_cannot_be_written(void **state) {
    int fd = inject_descriptor(task, inherited, O_RDONLY);
    assert_int_equal(INJECT(task, SYS_pread64, fd, TEXT + 64, 8, 0), 4);
    assert_int_equal(INJECT(task, SYS_pwrite64, fd, TEXT, 4, 0), -EBADF);
    assert_int_equal(INJECT(task, SYS_ftruncate, fd, 0), -EINVAL);
    int64_t view = INJECT(task, SYS_mmap, 0, PAGE_BYTES, PROT_READ, MAP_SHARED, fd);
    assert_true(view > 0);
    assert_int_equal(INJECT(task, SYS_mprotect, view, PAGE_BYTES, READ_WRITE), -EACCES);
    assert_files_untouched();
}

static void memory_files_work(void **state) {
    int64_t fd = INJECT(task, SYS_memfd_create, ABSENT);
    assert_int_equal(INJECT(task, SYS_ftruncate, fd, PAGE_BYTES), 0);
    assert_int_equal(INJECT(task, SYS_pwrite64, fd, TEXT, 4, 0), 4);
    assert_int_equal(INJECT(task, SYS_madvise, TEXT, PAGE_BYTES, MADV_DONTNEED), 0);
    assert_int_equal(INJECT(task, SYS_close, fd), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(files_sockets_and_processes_are_out_of_reach, launch,
                                        finish),
        cmocka_unit_test_setup_teardown(no_descriptor_is_inherited, launch, finish),
        cmocka_unit_test_setup_teardown(a_file_given_for_reading_cannot_be_written, launch, finish),
        cmocka_unit_test_setup_teardown(memory_files_work, launch, finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
