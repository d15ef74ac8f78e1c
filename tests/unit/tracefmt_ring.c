/* A ring reads as an ordinary trace at each step of its writing, and keeps what a reader has open.
 */
#include "tracefmt_support.h"

enum { TASK = 7, SERIAL = 3, ADDRESS = 1 << 20, NS_PER_EVENT = 10, HEAD_EVENTS = 2 };

static struct tracefmt_writer *writer;
static struct tracefmt_snapshot_writer *snapshots;
static uint64_t events; /* Each has one tick, and its number as its pc. */

static void start_ring(void) {
    const struct tracefmt_header header = {.start_ns = 1000,
                                           .intercepts = TRACEFMT_INTERCEPT_COMPACT};
    assert_ok(tracefmt_ring_create("t", &header, &writer, &failure));
    assert_ok(tracefmt_ring_open_snapshots("t", &snapshots, &failure));
    events = 0;
}

static void end_ring(void) {
    tracefmt_snapshot_writer_close(snapshots);
    assert_ok(tracefmt_writer_close(writer, true, &failure));
}

static void run(size_t count, struct tracefmt_writer *bridge) {
    while (count-- > 0) {
        events++;
        struct tracefmt_event event = {.kind = TRACEFMT_EVENT_SYSCALL,
                                       .task = TASK,
                                       .ticks = 1,
                                       .pc = events,
                                       .wall_ns = events * NS_PER_EVENT};
        append(writer, event);
        if (bridge)
            append(bridge, event);
    }
    assert_ok(tracefmt_writer_flush(writer, &failure));
}

/* Its page begins with the number of its event. */
static void take_snapshot(void) {
    struct tracefmt_snapshot_label label = {
        events, TASK, &(struct tracefmt_snapshot_thread){TASK, TASK, events, SERIAL}, 1, NULL, 0};
    uint64_t page[TRACEFMT_PAGE_BYTES / sizeof(uint64_t)] = {events};
    struct tracefmt_pages pages = {TASK, .start = ADDRESS, .mask = {1}, .size = sizeof page};
    assert_ok(tracefmt_snapshot_begin(snapshots, &label, &failure));
    assert_ok(tracefmt_snapshot_add_pages(snapshots, &pages, page, false, &failure));
    assert_ok(tracefmt_snapshot_commit(snapshots, &failure));
}

static void begin_lap(size_t bridged) {
    struct tracefmt_writer *head, *bridge;
    assert_ok(tracefmt_ring_begin_lap(writer, events * NS_PER_EVENT, &head, &bridge, &failure));
    take_snapshot();
    append(head, (struct tracefmt_event){.kind = TRACEFMT_EVENT_START, .task = TASK});
    run(bridged, bridge);
}

static void add_lap(size_t bridged) {
    begin_lap(bridged);
    assert_ok(tracefmt_ring_cut(writer, &failure));
    assert_ok(tracefmt_ring_add_pages(writer, snapshots, events - bridged, TASK, 0, &failure));
    assert_ok(tracefmt_ring_commit_lap(writer, &failure));
}

static void drop_lap(void) {
    assert_ok(tracefmt_ring_drop_lap(writer, snapshots, &failure));
}

/* It has the state after event `origin`, unless that is 0, and then the events up to `last`. */
static void assert_reads(struct tracefmt_reader *reader, uint64_t origin, uint64_t last) {
    const struct tracefmt_event *event;
    struct tracefmt_summary summary;
    uint64_t head = origin ? HEAD_EVENTS : 0;
    assert_int_equal(tracefmt_reader_header(reader)->start_ns, 1000 + origin * NS_PER_EVENT);
    assert_ok(tracefmt_reader_summary(reader, &summary, &failure));
    assert_int_equal(summary.events, head + last - origin);
    assert_int_equal(summary.ticks, last - origin);
    assert_int_equal(summary.wall_ns, (last - origin) * NS_PER_EVENT);
    for (uint64_t number = last; number > origin; number--) {
        assert_ok(tracefmt_reader_seek(reader, head + number - origin, &failure));
        assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
        assert_int_equal(event->pc, number);
        assert_int_equal(event->wall_ns, (number - origin) * NS_PER_EVENT);
    }
    if (origin) {
        assert_ok(tracefmt_reader_seek(reader, HEAD_EVENTS, &failure));
        assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
        assert_int_equal(event->effects[0].write.address, ADDRESS);
        assert_memory_equal(event->effects[0].data, &origin, sizeof origin);
    }
    assert_ok(tracefmt_reader_verify(reader, &summary, &failure));
}

static struct tracefmt_reader *open_ring(void) {
    struct tracefmt_reader *reader;
    assert_ok(tracefmt_reader_open("t", &reader, &failure));
    return reader;
}

static void assert_window(uint64_t origin, uint64_t last) {
    struct tracefmt_reader *reader = open_ring();
    assert_reads(reader, origin, last);
    tracefmt_reader_close(reader);
}

static void each_step_leaves_a_trace(void **state) {
    (void)state;
    start_ring();
    assert_window(0, 0);
    run(5, NULL);
    begin_lap(2);
    assert_window(0, 7);
    tracefmt_snapshot_remove(snapshots, 5, TASK);
    tracefmt_ring_abandon_lap(writer, snapshots);
    add_lap(3);
    run(4, NULL);
    assert_window(0, 14);
    drop_lap();
    assert_window(7, 14);
    begin_lap(1);
    assert_ok(tracefmt_ring_cut(writer, &failure));
    run(2, NULL);
    tracefmt_ring_abandon_lap(writer, snapshots);
    assert_int_equal(tracefmt_ring_drop_lap(writer, snapshots, &failure), -EINVAL);
    add_lap(0);
    run(3, NULL);
    assert_window(7, 20);
    drop_lap();
    end_ring();
    assert_window(17, 20);
    assert_int_equal(tracefmt_snapshot_verify("t", &failure), 1);
    assert_ok(tracefmt_remove("t", &failure));
}

static void a_ring_that_has_no_window_yet_is_empty(void **state) {
    (void)state;
    start_ring();
    unlink("t/window");
    assert_window(0, 0);
    run(1, NULL);
    struct tracefmt_reader *reader;
    assert_int_equal(tracefmt_reader_open("t", &reader, &failure), -EBADMSG);
    end_ring();
}

static void snapshots_have_the_windows_numbers(void **state) {
    (void)state;
    start_ring();
    run(4, NULL);
    take_snapshot();
    run(6, NULL);
    add_lap(2);
    run(3, NULL);
    take_snapshot();
    drop_lap();
    struct tracefmt_snapshot_list list;
    struct tracefmt_snapshot *snapshot;
    const struct tracefmt_event *event;
    assert_ok(tracefmt_snapshot_list("t", &list, &failure));
    assert_int_equal(list.count, 1);
    assert_int_equal(list.labels[0].event, HEAD_EVENTS + 5);
    assert_int_equal(list.labels[0].threads[0].ticks, 5);
    assert_ok(tracefmt_snapshot_open("t", list.labels, &snapshot, &failure));
    assert_int_equal(tracefmt_snapshot_next(snapshot, &event, &failure), 1);
    assert_int_equal(event->number, HEAD_EVENTS + 5);
    assert_memory_equal(event->effects[0].data, &events, sizeof events);
    tracefmt_snapshot_close(snapshot);
    tracefmt_snapshot_list_free(&list);
    assert_false(exists("t/ring/at-4-7"));
    end_ring();
}

static void what_is_held_goes_only_afterwards(void **state) {
    (void)state;
    start_ring();
    run(2, NULL);
    add_lap(0);
    drop_lap();
    put_file("mapped", "bytes", 5);
    AUTO_FREE char *stored = stored_path("t", add_path(writer, "mapped"));
    run(3, NULL);
    tracefmt_hold("t");
    uint64_t bytes = tracefmt_snapshot_writer_bytes(snapshots);
    add_lap(1);
    drop_lap();
    assert_int_equal(tracefmt_snapshot_writer_bytes(snapshots), bytes);
    assert_int_equal(tracefmt_ring_usage(writer).file_bytes, 0);
    assert_true(exists(stored));
    assert_window(2, 5);

    tracefmt_hold(NULL);
    tracefmt_ring_sweep(writer, snapshots);
    assert_false(exists(stored) || exists("t/ring/events-2") || exists("t/ring/at-2-7"));
    assert_window(5, 6);
    end_ring();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(each_step_leaves_a_trace),
        TEST_IN_FOLDER(a_ring_that_has_no_window_yet_is_empty),
        TEST_IN_FOLDER(snapshots_have_the_windows_numbers),
        TEST_IN_FOLDER(what_is_held_goes_only_afterwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
