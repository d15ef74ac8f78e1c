#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/error.h"
#include "cli/traces.h"

static void expect_path(char *actual, const char *expected) {
    assert_non_null(actual);
    assert_string_equal(actual, expected);
    free(actual);
}

static char *claim(const char *program) {
    char *path = NULL;
    assert_int_equal(traces_claim(program, &path), 0);
    return path;
}

static char *resolve(const char *operand) {
    char *path = NULL;
    assert_int_equal(traces_resolve(operand, &path), 0);
    return path;
}

static void expect_unresolved(const char *operand, const char *reason) {
    char *path;
    assert_int_equal(traces_resolve(operand, &path), -ENOENT);
    assert_non_null(strstr(error_message(), reason));
}

static void folders_follow_the_environment(void **state) {
    clearenv();
    char *folder;
    assert_int_equal(traces_folder(&folder), -ENOENT);
    assert_non_null(strstr(error_message(), "REPRISE_TRACE_DIR"));
    assert_null(traces_store_folder());
    assert_null(traces_cache_folder());
    assert_null(traces_latest());

    setenv("HOME", "/h", 1);
    setenv("XDG_DATA_HOME", "relative", 1);
    setenv("REPRISE_TRACE_DIR", "", 1);
    expect_path(traces_store_folder(), "/h/.local/share/reprise/.store");
    expect_path(traces_cache_folder(), "/h/.cache/reprise");
    setenv("XDG_DATA_HOME", "/d", 1);
    setenv("XDG_CACHE_HOME", "/c", 1);
    expect_path(traces_store_folder(), "/d/reprise/.store");
    expect_path(traces_cache_folder(), "/c/reprise");
    setenv("REPRISE_TRACE_DIR", "/t", 1);
    assert_int_equal(traces_folder(&folder), 0);
    expect_path(folder, "/t");
}

static void names_are_numbered_and_safe(void **state) {
    setenv("REPRISE_TRACE_DIR", "a/b", 1);
    expect_path(claim("/bin/ls"), "a/b/ls-0");
    expect_path(claim("ls"), "a/b/ls-1");
    assert_int_equal(rmdir("a/b/ls-0"), 0);
    expect_path(claim("ls"), "a/b/ls-2");
    expect_path(claim("./-.my é*\xff"), "a/b/my_é__xff-0");
    expect_path(claim(".."), "a/b/trace-0");
    AUTO_FREE char *long_name = alloc_printf("%0300d", 0);
    AUTO_FREE char *shortened = claim(long_name);
    assert_in_range(strlen(shortened), 32, 80);

    setenv("REPRISE_TRACE_DIR", "/dev/null/traces", 1);
    char *path;
    assert_int_equal(traces_claim("ls", &path), -ENOTDIR);
    assert_non_null(strstr(error_message(), "set REPRISE_TRACE_DIR"));
}

static void rivals_get_different_folders(void **state) {
    setenv("REPRISE_TRACE_DIR", "race", 1);
    for (int rival = 0; rival < 4; rival++) {
        if (fork() != 0)
            continue;
        char *path;
        for (int i = 0; i < 50; i++)
            if (traces_claim("x", &path) < 0 || traces_set_latest(path) < 0)
                _exit(1);
        _exit(0);
    }
    for (int status; wait(&status) > 0;)
        assert_int_equal(status, 0);
    expect_path(claim("x"), "race/x-200");
}

static void operands_are_paths_names_or_the_latest(void **state) {
    setenv("REPRISE_TRACE_DIR", "traces", 1);
    expect_unresolved(NULL, "there is no latest trace");
    expect_unresolved("ls-0", "cannot find the trace 'ls-0'");
    expect_unresolved("", "cannot find the trace ''");
    free(claim("ls"));
    expect_path(resolve("ls-0"), "traces/ls-0");
    expect_unresolved("./ls-0", "cannot find");

    assert_int_equal(mkdir("ls-0", 0700), 0);
    expect_path(resolve("ls-0"), "ls-0");
    assert_int_equal(traces_set_latest("ls-0"), 0);
    AUTO_FREE char *absolute = realpath("ls-0", NULL);
    expect_path(resolve(NULL), absolute);
    assert_int_equal(rmdir("ls-0"), 0);
    expect_unresolved(NULL, "is gone");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_follow_the_environment),
        cmocka_unit_test(names_are_numbered_and_safe),
        cmocka_unit_test(rivals_get_different_folders),
        cmocka_unit_test(operands_are_paths_names_or_the_latest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
