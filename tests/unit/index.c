/* An index spares a reader the events that it covers, and one that is no good is passed over. */
#include "outline/index.h"

#include "tracefmt_support.h"

enum { FRAMES = 5000, EVENTS_PER_FRAME = 8, EVENTS = FRAMES * EVENTS_PER_FRAME };

/* Most events have no time, and some have one from the past. */
static uint64_t stamp_of(uint64_t number) {
    return number % 10 == 0 ? number * 1000 : number % 10 == 5;
}

static void add_frames(struct tracefmt_writer *writer, struct outline *outline, unsigned frames) {
    for (unsigned i = 1; i <= frames * EVENTS_PER_FRAME; i++) {
        uint64_t number = outline->events + 1;
        struct tracefmt_event event = {number,
                                       number == 1 ? TRACEFMT_EVENT_START : TRACEFMT_EVENT_SYSCALL,
                                       .task = 7, .ticks = 3, .wall_ns = stamp_of(number)};
        append(writer, event);
        outline_add(outline, &event);
        if (i % EVENTS_PER_FRAME == 0)
            assert_ok(tracefmt_writer_flush(writer, &failure));
    }
}

/* As a recorder leaves it that is killed one frame after saving the index. */
static void make_trace(unsigned frames) {
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    struct outline outline = {0};
    add_frames(writer, &outline, frames - 1);
    assert_int_equal(index_save_recorded(&outline, writer), 0);
    add_frames(writer, &outline, 1);
    finish_trace(writer);
    outline_free(&outline);
    unlink("trace/summary");
}

static void spoil(const char *path, off_t offset) {
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "spoilt", 6, offset), 6);
}

static void expect_outline(uint64_t events, int verdict) {
    struct tracefmt_reader *reader = open_trace("trace");
    struct outline outline = {0};
    struct tracefmt_summary summary;
    assert_int_equal(index_verify(reader), verdict);
    assert_int_equal(index_load(&outline, reader), 0);
    assert_int_equal(outline.events, events);
    assert_int_equal(outline_thread_at(&outline, 7, events)->ticks, 3 * events);
    assert_ok(tracefmt_reader_summary(reader, &summary, &failure));
    assert_true(summary.events == events && summary.ticks == 3 * events && summary.processes == 1);
    outline_free(&outline);
    tracefmt_reader_close(reader);
}

static void write_index_again(void) {
    struct tracefmt_reader *reader, *second;
    struct outline outline = {0};
    assert_ok(tracefmt_reader_open_locked("trace", &reader, &failure));
    assert_int_equal(tracefmt_reader_open_locked("trace", &second, &failure), -EBUSY);
    assert_int_equal(outline_read(&outline, reader, UINT64_MAX), 0);
    assert_int_equal(index_save_read(&outline, reader), 0);
    outline_free(&outline);
    tracefmt_reader_close(reader);
}

static void not_even_the_labels_of_early_frames_are_read(void **state) {
    make_trace(FRAMES);
    size_t size;
    AUTO_FREE char *intact = get_file("trace/events", &size);
    spoil("trace/events", 8);
    expect_outline(EVENTS, 0);
    put_file("trace/events", intact, size);
    unlink("trace/index");
    put_file("trace/partial", "left", 4);
    write_index_again();
    spoil("trace/events", 8);
    expect_outline(EVENTS, 0);
}

static void an_index_that_is_no_good_is_passed_over(void **state) {
    make_trace(4);
    size_t size;
    AUTO_FREE char *intact = get_file("trace/index", &size);
    spoil("trace/index", 40);
    expect_outline(4UL * EVENTS_PER_FRAME, -EBADMSG);
    assert_ok(tracefmt_remove("trace", &failure));
    make_trace(2);
    put_file("trace/index", intact, size); /* It is ahead of the events. */
    expect_outline(2UL * EVENTS_PER_FRAME, 0);
    unlink("trace/index");
    expect_outline(2UL * EVENTS_PER_FRAME, 0);
}

static void each_event_has_the_latest_time_so_far(void **state) {
    make_trace(FRAMES);
    struct tracefmt_reader *reader = open_trace("trace");
    struct outline outline = {0};
    assert_int_equal(index_load(&outline, reader), 0);
    assert_true(outline.times.shift > 0);
    for (uint64_t event = 10; event <= EVENTS; event += 37) {
        uint64_t stamped = event - event % 10;
        assert_int_equal(times_at_event(&outline.times, reader, event), stamped * 1000);
    }
    outline_free(&outline);
    tracefmt_reader_close(reader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(not_even_the_labels_of_early_frames_are_read),
        TEST_IN_FOLDER(an_index_that_is_no_good_is_passed_over),
        TEST_IN_FOLDER(each_event_has_the_latest_time_so_far),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
