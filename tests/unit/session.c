/* The corners of a debugging session that a random walk would seldom find. */
#include <errno.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/error.h"
#include "outline/index.h"
#include "replay/session.h"
#include "tracee/memory.h"

static struct session_options options;
static struct outline outline;
static struct session *session;
static struct session_stop stop;
static uint64_t data, code; /* The addresses that the scene shows. */

static void must(int status) {
    if (status < 0)
        fail_msg("%s", error_message());
}

static unsigned catch_start_and_signals(void *context, const struct tracefmt_event *event) {
    if (event->kind == TRACEFMT_EVENT_SIGNAL && event->code == SIGVTALRM)
        return SESSION_CATCH_BEFORE;
    return event->kind == TRACEFMT_EVENT_SYSCALL && event->code == SYS_getppid ? SESSION_CATCH_AFTER
                                                                               : 0;
}

static struct task *task(void) {
    return session_task(session, stop.thread);
}

static void expect_stop(enum session_direction direction, enum session_reason reason) {
    must(session_run(session, direction, 0, &stop));
    assert_int_equal(stop.reason, reason);
}

static long word_at(uint64_t address) {
    long word = -1;
    must(memory_read_all(task(), address, &word, sizeof word));
    return word;
}

static void watch(uint64_t address, uint64_t length) {
    must(traps_add_watchpoint(session_traps(session), (struct watchpoint){address, length, false}));
}

/* Records the scene that the state names, and goes to its start. */
static int open_scene(void **state) {
    AUTO_FREE char *program = alloc_printf("%s/scenes", getenv("PROGRAMS"));
    const char *command[] = {
        getenv("REPRISE") ?: "", "record", "--counter=soft", "-o", "trace", program, *state, NULL};
    struct tracefmt_error error;
    pid_t recorder;
    int status;
    assert_int_equal(posix_spawn(&recorder, *command, NULL, NULL, (char **)command, environ), 0);
    while (waitpid(recorder, &status, 0) < 0)
        assert_int_equal(errno, EINTR);
    assert_int_equal(status, 0);
    options = (struct session_options){
        .replay.path = "trace", .checkpoint_bytes = 1 << 30, .catches = catch_start_and_signals};
    assert_int_equal(tracefmt_reader_open("trace", &options.replay.reader, &error), 0);
    must(setup_for_replay(&options.replay.setup, NULL, options.replay.reader));
    must(index_load(&outline, options.replay.reader));
    options.replay.outline = &outline;
    must(session_open(&options, &session));
    must(session_go_to_event(session, 2, false, &stop));
    expect_stop(SESSION_FORWARDS, SESSION_AFTER_EVENT);
    data = task()->registers.general[RDI];
    code = task()->registers.general[RSI];
    return 0;
}

static int close_scene(void **state) {
    struct tracefmt_error error;
    session_close(session);
    outline_free(&outline);
    tracefmt_reader_close(options.replay.reader);
    assert_int_equal(waitpid(-1, NULL, WNOHANG | __WALL), -1);
    return tracefmt_remove("trace", &error);
}

/* The scene stores 1 and then 2 at `data`. */
static void expect_two_writes(void) {
    for (long value = 1; value <= 2; value++) {
        expect_stop(SESSION_FORWARDS, SESSION_WATCHPOINT);
        assert_int_equal(word_at(data), value);
    }
    expect_stop(SESSION_FORWARDS, SESSION_END);
    for (long value = 1; value >= 0; value--) {
        expect_stop(SESSION_BACKWARDS, SESSION_WATCHPOINT);
        assert_int_equal(word_at(data), value);
    }
    expect_stop(SESSION_BACKWARDS, SESSION_AFTER_EVENT);
}

static void a_write_from_elsewhere_meets_a_watchpoint(void **state) {
    watch(data, sizeof(long));
    expect_two_writes();
}

static void expect_repeated_stores(void) {
    expect_two_writes();
    expect_stop(SESSION_FORWARDS, SESSION_WATCHPOINT);
    assert_int_equal(word_at(data + 63 * sizeof(long)), 1);
}

static void a_repeated_store_is_one_hit_of_all_four_registers(void **state) {
    watch(data, DEBUG_SLOTS * sizeof(long));
    expect_repeated_stores();
}

static void a_repeated_store_is_one_hit_of_more_than_they_hold(void **state) {
    watch(data, DEBUG_SLOTS * sizeof(long));
    watch(data + 64, 300);
    expect_repeated_stores();
}

static void a_breakpoint_in_the_linkage_table_is_met(void **state) {
    traps_add_breakpoint(session_traps(session), code);
    for (long value = 0; value < 2; value++) {
        expect_stop(SESSION_FORWARDS, SESSION_BREAKPOINT);
        assert_int_equal(word_at(data), value);
    }
}

static void a_loop_with_no_tick_runs_backwards_pass_by_pass(void **state) {
    expect_stop(SESSION_FORWARDS, SESSION_BEFORE_EVENT);
    long passes = word_at(data);
    assert_true(passes > 100000);
    watch(data, sizeof(long));
    for (long undone = 1; undone <= 3; undone++) {
        expect_stop(SESSION_BACKWARDS, SESSION_WATCHPOINT);
        assert_int_equal(word_at(data), passes - undone);
    }
    traps_free(session_traps(session));
    expect_stop(SESSION_FORWARDS, SESSION_BEFORE_EVENT);
    assert_int_equal(word_at(data), passes);
}

/* The loop leaves a probe's unit behind, which a checkpoint does not inherit. */
static void a_checkpoint_outlives_the_translation_that_it_was_made_with(void **state) {
    struct bookmark *bookmark;
    expect_stop(SESSION_FORWARDS, SESSION_BEFORE_EVENT);
    must(session_go_to_event(session, stop.event + 2, false, &stop));
    must(session_add_bookmark(session, &bookmark));
    traps_add_breakpoint(session_traps(session), code);
    for (int round = 0; round < 2; round++) {
        must(session_go_to_bookmark(session, bookmark, &stop));
        expect_stop(SESSION_FORWARDS, SESSION_BREAKPOINT);
    }
}

static bool interrupt(void *context, uint64_t event) {
    return true;
}

static void an_interrupted_run_can_go_on(void **state) {
    options.poll = interrupt;
    expect_stop(SESSION_FORWARDS, SESSION_INTERRUPTED);
    options.poll = NULL;
    long passes = word_at(data);
    expect_stop(SESSION_FORWARDS, SESSION_BEFORE_EVENT);
    assert_true(word_at(data) > passes);
    expect_stop(SESSION_BACKWARDS, SESSION_AFTER_EVENT);
    assert_int_equal(word_at(data), 0);
}

static void a_truncation_does_not_reach_into_the_past(void **state) {
    struct bookmark *bookmark;
    must(session_add_bookmark(session, &bookmark));
    expect_stop(SESSION_FORWARDS, SESSION_END);
    assert_int_equal(word_at(data), 0);
    must(session_go_to_bookmark(session, bookmark, &stop));
    assert_int_equal(word_at(data), 7);
}

#define IN_SCENE(scene, test)                                                                      \
    cmocka_unit_test_prestate_setup_teardown(test, open_scene, close_scene, (char *)(scene))

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCENE("share", a_write_from_elsewhere_meets_a_watchpoint),
        IN_SCENE("receive", a_write_from_elsewhere_meets_a_watchpoint),
        IN_SCENE("receive", a_breakpoint_in_the_linkage_table_is_met),
        IN_SCENE("fill", a_repeated_store_is_one_hit_of_all_four_registers),
        IN_SCENE("fill", a_repeated_store_is_one_hit_of_more_than_they_hold),
        IN_SCENE("spin", a_loop_with_no_tick_runs_backwards_pass_by_pass),
        IN_SCENE("spin", a_checkpoint_outlives_the_translation_that_it_was_made_with),
        IN_SCENE("spin", an_interrupted_run_can_go_on),
        IN_SCENE("cut", a_truncation_does_not_reach_into_the_past),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
