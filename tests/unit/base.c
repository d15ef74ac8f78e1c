#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "base/map.h"
#include "base/vec.h"

static void folders_are_made_with_their_parents(void **state) {
    assert_int_equal(file_make_folders("a//b/c/", 0700), 0);
    assert_int_equal(file_make_folders("a/b/c", 0700), 0);
    struct stat status;
    assert_int_equal(stat("a/b/c", &status), 0);
    assert_int_equal(status.st_mode, S_IFDIR | 0700);
    assert_int_equal(file_make_folders("/dev/null", 0700), -ENOTDIR);
    assert_int_equal(file_make_folders("/dev/null/a", 0700), -ENOTDIR);
}

static void files_are_read_to_their_end(void **state) {
    FILE *file = fopen("long", "w");
    fprintf(file, "%100000s", "end");
    fclose(file);
    AUTO_FREE char *bytes = NULL;
    size_t size;
    assert_int_equal(file_read_all("long", &bytes, &size), 0);
    assert_int_equal(size, 100000);
    assert_string_equal(bytes + size - 3, "end");

    assert_int_equal(file_read_all(".", &bytes, NULL), -EISDIR);
    assert_int_equal(file_read_all("absent", &bytes, NULL), -ENOENT);
    assert_string_equal(error_message(), "cannot open absent: No such file or directory");
}

static void a_message_can_wrap_the_last_one(void **state) {
    error_set(EIO, "inner");
    assert_int_equal(error_set(EINVAL, "outer: %s", error_message()), -EINVAL);
    assert_string_equal(error_message(), "outer: inner");
}

static void vec_keeps_order(void **state) {
    VEC(int) numbers = {0};
    for (int i = 0; i < 100; i++)
        vec_push(&numbers, i);
    vec_remove(&numbers, 1, 97);
    *vec_make_room(&numbers, 1, 1) = 7;
    assert_int_equal(numbers.count, 4);
    assert_memory_equal(numbers.items, ((int[]){0, 7, 98, 99}), 4 * sizeof(int));
    int sum = 0;
    vec_each (number, &numbers)
        sum += *number;
    assert_int_equal(sum, 204);
    vec_free(&numbers);
}

static void map_survives_growth_and_removal(void **state) {
    struct map map = {0};
    for (uint64_t i = 0; i < 5000; i++)
        map_put(&map, i * i, i + 1);
    for (uint64_t i = 0; i < 5000; i += 3)
        map_remove(&map, i * i);
    for (uint64_t i = 0; i < 5000; i++)
        assert_int_equal(map_get(&map, i * i), i % 3 ? i + 1 : 0);
    map_free(&map);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_are_made_with_their_parents),
        cmocka_unit_test(files_are_read_to_their_end),
        cmocka_unit_test(a_message_can_wrap_the_last_one),
        cmocka_unit_test(vec_keeps_order),
        cmocka_unit_test(map_survives_growth_and_removal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
