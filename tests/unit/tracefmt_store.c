/* Stored files, and the making and removing of trace folders. */
#include "tracefmt_support.h"

#include <sys/mman.h>
#include <sys/wait.h>

static struct tracefmt_content record_text(const char *path, const char *store, const char *text) {
    struct tracefmt_writer *writer = start_trace(path, store);
    struct tracefmt_content content = add_text(writer, text);
    finish_trace(writer);
    return content;
}

static void assert_holds(const char *path, struct tracefmt_content content, const char *text) {
    struct tracefmt_reader *reader = open_trace(path);
    AUTO_CLOSE int fd = tracefmt_reader_open_file(reader, content, &failure);
    assert_ok(fd);
    char found[64] = "";
    assert_int_equal(read(fd, found, sizeof found - 1), strlen(text));
    assert_string_equal(found, text);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    tracefmt_reader_close(reader);
}

static struct stat stat_stored(const char *folder, struct tracefmt_content content) {
    AUTO_FREE char *path = stored_path(folder, content);
    return stat_of(path);
}

static void traces_share_one_copy(void **state) {
    (void)state;
    struct tracefmt_content content = record_text("one", "a/b/store", "library");
    record_text("two", "a/b/store", "library");
    assert_int_equal(stat_stored("a/b/store", content).st_nlink, 3);
    assert_int_equal(stat_stored("two", content).st_mode & 0777, 0444);
    assert_holds("two", content, "library");
}

static void without_a_usable_store_files_are_copied(void **state) {
    (void)state;
    put_file("file", "", 0);
    assert_holds("one", record_text("one", "file/store", "library"), "library");
    assert_holds("two", record_text("two", NULL, "library"), "library");
}

static void a_damaged_entry_is_replaced(void **state) {
    (void)state;
    struct tracefmt_content content = record_text("first", "store", "library");
    AUTO_FREE char *entry = stored_path("store", content);
    const char *damage[] = {"lib", "librarx"};
    for (size_t i = 0; i < ARRAY_LENGTH(damage); i++) {
        struct stat before = stat_of(entry);
        put_file(entry, damage[i], strlen(damage[i]));
        if (i == 0) /* Only the size tells. */
            utimensat(AT_FDCWD, entry, (struct timespec[]){before.st_atim, before.st_mtim}, 0);
        record_text(damage[i], "store", "library");
        assert_holds(damage[i], content, "library");
        assert_int_equal(stat_of(entry).st_ino, stat_stored(damage[i], content).st_ino);
    }
}

/* A power cut can keep an entry's size and time, and lose its data. */
static void an_entry_from_before_a_restart_is_read_again(void **state) {
    (void)state;
    struct tracefmt_content content = record_text("first", "store", "library");
    AUTO_FREE char *entry = stored_path("store", content);
    struct timespec seal = stat_of(entry).st_mtim;
    struct timespec without_boot[] = {{0}, {1, (long)(content.low % 1000000000)}};
    utimensat(AT_FDCWD, entry, without_boot, 0);
    record_text("sound", "store", "library");
    assert_int_equal(stat_of(entry).st_nlink, 3);
    assert_int_equal(stat_of(entry).st_mtim.tv_nsec, seal.tv_nsec);

    put_file(entry, (char[7]){0}, 7);
    utimensat(AT_FDCWD, entry, without_boot, 0);
    assert_holds("lost", record_text("lost", "store", "library"), "library");
}

static void holes_do_not_change_the_name(void **state) {
    (void)state;
    enum { SIZE = 1 << 20, PLACE = 300001 };
    AUTO_FREE char *bytes = alloc_zeroed(SIZE);
    bytes[PLACE] = 'x';
    put_file("dense", bytes, SIZE);
    AUTO_CLOSE int fd = open("sparse", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(pwrite(fd, "x", 1, PLACE), 1);

    struct tracefmt_writer *writer = start_trace("trace", NULL);
    struct tracefmt_content dense = add_path(writer, "dense"), other;
    assert_ok(tracefmt_writer_add_file(writer, fd, SIZE, &other, &failure)); /* Past its end. */
    assert_memory_equal(&other, &dense, sizeof dense);
    assert_return_code(ftruncate(fd, SIZE), errno);
    other = add_path(writer, "sparse");
    assert_memory_equal(&other, &dense, sizeof dense);
    assert_ok(tracefmt_writer_add_file(writer, fd, PLACE, &other, &failure));
    assert_true(other.low == 0 && other.high == 0);
    finish_trace(writer);

    size_t size;
    AUTO_FREE char *path = stored_path("trace", dense);
    AUTO_FREE char *copy = get_file(path, &size);
    assert_int_equal(size, SIZE);
    assert_memory_equal(copy, bytes, SIZE);
}

static void a_huge_sparse_file_stays_small(void **state) {
    (void)state;
    off_t size = (off_t)1 << 40;
    AUTO_CLOSE int fd = memfd_create("sparse", MFD_CLOEXEC);
    assert_return_code(ftruncate(fd, size), errno);
    assert_int_equal(pwrite(fd, "x", 1, size / 2), 1);
    lseek(fd, 123, SEEK_SET);
    struct tracefmt_writer *writer = start_trace("trace", "store");
    struct tracefmt_content content;
    assert_ok(tracefmt_writer_add_file(writer, fd, size, &content, &failure));
    finish_trace(writer);
    assert_int_equal(lseek(fd, 0, SEEK_CUR), 123);
    assert_int_equal(stat_stored("trace", content).st_size, size);
    assert_in_range(stat_stored("trace", content).st_blocks, 0, 8192);
    assert_int_equal(verify_trace("trace", NULL), 0);
}

static void a_changing_source_is_named_by_what_was_copied(void **state) {
    (void)state;
    AUTO_CLOSE int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    struct tracefmt_writer *writer = start_trace("trace", "store");
    struct tracefmt_content content;
    assert_ok(tracefmt_writer_add_file(writer, fd, 100000, &content, &failure));
    finish_trace(writer);
    assert_int_equal(stat_stored("trace", content).st_size, 100000);
    assert_int_equal(verify_trace("trace", NULL), 0);
}

/* Each patch is deleted once it has been used, so a reader that went back to it would fail. */
static void the_next_version_needs_only_its_own_patch(void **state) {
    (void)state;
    enum { FILES = 2, VERSIONS = 5, SIZE = 1 << 20 };
    struct tracefmt_content contents[VERSIONS][FILES];
    const char *paths[FILES] = {"one", "two"};
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    AUTO_FREE char *bytes = alloc_zeroed(SIZE);
    for (int i = 0; i < FILES; i++) {
        memset(bytes, 'a' + i, SIZE);
        AUTO_CLOSE int fd = open(paths[i], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        assert_int_equal(write(fd, bytes, SIZE), SIZE);
        for (int version = 0; version < VERSIONS; version++) {
            assert_int_equal(pwrite(fd, &version, 1, 0), 1);
            contents[version][i] = add_path(writer, paths[i]);
        }
    }
    finish_trace(writer);

    struct tracefmt_reader *reader = open_trace("trace");
    int opened[VERSIONS][FILES];
    for (int version = 1; version < VERSIONS; version++)
        for (int i = 0; i < FILES; i++) {
            struct tracefmt_content content = contents[version][i];
            opened[version][i] = tracefmt_reader_open_file(reader, content, &failure);
            assert_ok(opened[version][i]);
            AUTO_FREE char *patch =
                alloc_printf("trace/patch-%016lx%016lx", content.high, content.low);
            assert_return_code(unlink(patch), errno);
        }
    tracefmt_reader_close(reader);
    for (int version = 1; version < VERSIONS; version++)
        for (int i = 0; i < FILES; i++) {
            AUTO_CLOSE int fd = opened[version][i];
            assert_int_equal(read(fd, bytes, SIZE), SIZE);
            assert_true(bytes[0] == version && bytes[SIZE - 1] == 'a' + i);
        }
}

static bool record_and_remove(const char *path, int source) {
    struct tracefmt_writer *writer;
    struct tracefmt_content content;
    if (tracefmt_writer_create(path, "store", &(struct tracefmt_header){0}, &writer, &failure) <
            0 ||
        tracefmt_writer_add_file(writer, source, 7, &content, &failure) < 0 ||
        tracefmt_writer_close(writer, true, &failure) < 0)
        return false;
    AUTO_FREE char *stored = stored_path(path, content);
    return exists(stored) && verify_trace(path, NULL) == 0 &&
           tracefmt_remove(path, &failure) == 0 && tracefmt_store_prune("store", &failure) == 0;
}

static void recordings_and_pruning_run_at_once(void **state) {
    (void)state;
    const char *paths[] = {"one", "two", "three"};
    put_file("source", "library", 7);
    AUTO_CLOSE int source = open("source", O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
        if (fork() != 0)
            continue;
        for (int round = 0; round < 100; round++)
            if (!record_and_remove(paths[i], source))
                _exit(1);
        _exit(0);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
        int status = -1;
        wait(&status);
        assert_int_equal(status, 0);
    }
}

static void pruning_frees_only_what_no_trace_links(void **state) {
    (void)state;
    AUTO_FREE char *kept = stored_path("store", record_text("one", "store", "kept"));
    AUTO_FREE char *freed = stored_path("store", record_text("two", "store", "freed"));
    put_file("store/notes", "", 0);
    assert_ok(tracefmt_remove("two", &failure));
    assert_ok(tracefmt_store_prune("store", &failure));
    assert_true(exists(kept) && exists("store/notes") && !exists(freed) && !exists("two"));
    assert_ok(tracefmt_store_prune("absent", &failure));
}

static void only_a_traces_own_files_are_removed(void **state) {
    (void)state;
    mkdir("plain", 0700);
    put_file("plain/header", "someone's own", 13);
    assert_int_equal(tracefmt_remove("plain", &failure), -ENOENT);
    assert_true(exists("plain/header"));

    struct tracefmt_writer *writer = start_trace("trace", NULL);
    assert_int_equal(tracefmt_remove("trace", &failure), -EBUSY);
    finish_trace(writer);
    put_file("trace/file-notes", "", 0);
    assert_int_equal(tracefmt_remove("trace", &failure), -ENOTEMPTY);
    assert_true(exists("trace/file-notes") && !exists("trace/header"));
}

static void a_used_path_is_refused_and_left_alone(void **state) {
    (void)state;
    record_text("trace", NULL, "library");
    struct tracefmt_writer *writer;
    struct tracefmt_header header = {0};
    assert_int_equal(tracefmt_writer_create("trace", NULL, &header, &writer, &failure), -ENOTEMPTY);
    assert_contains(failure.message, "already holds files");
    assert_int_equal(tracefmt_writer_create("source", NULL, &header, &writer, &failure), -ENOTDIR);
    assert_int_equal(verify_trace("trace", NULL), 0);
    assert_int_equal(verify_trace("source", NULL), -ENOENT);
}

static void discarding_undoes_creating(void **state) {
    (void)state;
    tracefmt_writer_discard(start_trace("new", NULL));
    assert_false(exists("new"));

    mkdir("given", 0755);
    struct tracefmt_writer *writer = start_trace("given", "store");
    assert_int_equal(stat_of("given").st_mode & 0777, 0700);
    add_text(writer, "library");
    append(writer, (struct tracefmt_event){0});
    tracefmt_writer_discard(writer);
    assert_return_code(rmdir("given"), errno);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(traces_share_one_copy),
        TEST_IN_FOLDER(without_a_usable_store_files_are_copied),
        TEST_IN_FOLDER(a_damaged_entry_is_replaced),
        TEST_IN_FOLDER(an_entry_from_before_a_restart_is_read_again),
        TEST_IN_FOLDER(holes_do_not_change_the_name),
        TEST_IN_FOLDER(a_huge_sparse_file_stays_small),
        TEST_IN_FOLDER(a_changing_source_is_named_by_what_was_copied),
        TEST_IN_FOLDER(the_next_version_needs_only_its_own_patch),
        TEST_IN_FOLDER(recordings_and_pruning_run_at_once),
        TEST_IN_FOLDER(pruning_frees_only_what_no_trace_links),
        TEST_IN_FOLDER(only_a_traces_own_files_are_removed),
        TEST_IN_FOLDER(a_used_path_is_refused_and_left_alone),
        TEST_IN_FOLDER(discarding_undoes_creating),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
