/* tracefmt_support.h: what the tests of traces share. Each test runs in a new, empty folder. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tracefmt.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

#define TEST_IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

static struct tracefmt_error failure;

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s: %s", #call, failure.message);                                            \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("'%s' is not in '%s'", part, text);                                           \
    } while (0)

static inline int enter_folder(void **state) {
    char *folder = alloc_printf("%s/reprise-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static inline int leave_folder(void **state) {
    AUTO_FREE char *folder = *state;
    return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline uint64_t random_next(uint64_t *seed) {
    *seed ^= *seed << 13;
    *seed ^= *seed >> 7;
    return *seed ^= *seed << 17;
}

static inline void *random_bytes(size_t size) {
    uint8_t *bytes = alloc_zeroed(size);
    uint64_t seed = size + 1;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(random_next(&seed) >> 32);
    return bytes;
}

static inline bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

static inline struct stat stat_of(const char *path) {
    struct stat status;
    assert_return_code(stat(path, &status), errno);
    return status;
}

/* Makes a new file, leaving other links to the old one alone. */
static inline void put_file(const char *path, const void *bytes, size_t size) {
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, bytes, size), size);
}

static inline char *get_file(const char *path, size_t *size) {
    char *bytes;
    assert_int_equal(file_read_all(path, &bytes, size), 0);
    return bytes;
}

static inline char *stored_path(const char *folder, struct tracefmt_content content) {
    return alloc_printf("%s/file-%016lx%016lx", folder, content.high, content.low);
}

static inline struct tracefmt_writer *start_trace(const char *path, const char *store) {
    struct tracefmt_writer *writer;
    assert_ok(tracefmt_writer_create(path, store, &(struct tracefmt_header){0}, &writer, &failure));
    return writer;
}

static inline struct tracefmt_writer *start_compact_trace(const char *path) {
    struct tracefmt_writer *writer;
    const struct tracefmt_header header = {.intercepts = TRACEFMT_INTERCEPT_COMPACT};
    assert_ok(tracefmt_writer_create(path, NULL, &header, &writer, &failure));
    return writer;
}

static inline void append(struct tracefmt_writer *writer, struct tracefmt_event event) {
    assert_ok(tracefmt_writer_append(writer, &event, &failure));
}

static inline void append_effect(struct tracefmt_writer *writer, enum tracefmt_event_kind kind,
                                 uint32_t task, struct tracefmt_effect effect) {
    append(writer, (struct tracefmt_event){
                       .kind = kind, .task = task, .effects = &effect, .effect_count = 1});
}

static inline struct tracefmt_content add_path(struct tracefmt_writer *writer, const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct tracefmt_content content;
    assert_ok(tracefmt_writer_add_file(writer, fd, stat_of(path).st_size, &content, &failure));
    return content;
}

static inline struct tracefmt_content add_text(struct tracefmt_writer *writer, const char *text) {
    put_file("source", text, strlen(text));
    return add_path(writer, "source");
}

static inline void finish_trace(struct tracefmt_writer *writer) {
    assert_ok(tracefmt_writer_close(writer, true, &failure));
}

static inline struct tracefmt_reader *open_trace(const char *path) {
    struct tracefmt_reader *reader;
    assert_ok(tracefmt_reader_open(path, &reader, &failure));
    return reader;
}

/* Returns the number of events, or the error. */
static inline int64_t verify_trace(const char *path, bool *complete) {
    struct tracefmt_reader *reader;
    struct tracefmt_summary summary = {0};
    int status = tracefmt_reader_open(path, &reader, &failure);
    if (status < 0)
        return status;
    status = tracefmt_reader_verify(reader, &summary, &failure);
    tracefmt_reader_close(reader);
    if (complete)
        *complete = summary.complete;
    return status < 0 ? status : (int64_t)summary.events;
}
