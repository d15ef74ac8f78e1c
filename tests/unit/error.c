#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/file.h"

static void context_goes_first_and_the_hint_last(void **state) {
    assert_int_equal(error_hint(error_set(EIO, "inner"), "try %d", 1), -EIO);
    assert_int_equal(error_prepend(-EIO, "outer"), -EIO);
    assert_int_equal(error_prepend(3, "a success"), 3);
    assert_int_equal(error_hint(0, "a success"), 0);
    assert_int_equal(error_fallback_hint(-EIO, "a second"), -EIO);
    assert_string_equal(error_message(), "outer: inner; try 1");
    error_fallback_hint(error_set(EIO, "new"), "\nbelow");
    assert_string_equal(error_message(), "new\nbelow");
}

static void a_kept_error_outlasts_the_next(void **state) {
    error_set(EAGAIN, "first");
    {
        AUTO_KEEP_ERROR;
        error_set(EIO, "second");
        assert_false(error_has_hint());
    }
    assert_non_null(strstr(error_message(), "first; raise the hard limit on processes"));
}

static void a_failed_assertion_names_its_place(void **state) {
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(fileno(fopen("said", "w")), STDERR_FILENO);
        debug_place = (struct debug_place){.thread = 7, .event = 42};
        ASSERT(child != 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WTERMSIG(status), SIGABRT);
    AUTO_FREE char *said = NULL;
    assert_int_equal(file_read_all("said", &said, NULL), 0);
    assert_non_null(strstr(said, "at event 42, thread 7"));
    assert_non_null(strstr(said, "expects child != 0"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_goes_first_and_the_hint_last),
        cmocka_unit_test(a_kept_error_outlasts_the_next),
        cmocka_unit_test(a_failed_assertion_names_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
