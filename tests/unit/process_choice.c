#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/error.h"
#include "cli/process_choice.h"

#define STRINGS(text) text, sizeof text

static struct outline outline;

static void add(uint32_t task, enum tracefmt_event_kind kind, int64_t result,
                const struct tracefmt_effect *effect) {
    outline_add(&outline, &(struct tracefmt_event){.number = outline.events + 1,
                                                   .kind = kind,
                                                   .task = task,
                                                   .result = result,
                                                   .effects = effect,
                                                   .effect_count = effect != NULL});
}

static void spawn(uint32_t parent, uint32_t task, uint32_t process) {
    add(parent, TRACEFMT_EVENT_SYSCALL, task,
        &(struct tracefmt_effect){TRACEFMT_EFFECT_SPAWN, .spawn = {task, process}});
}

static void run(uint32_t task, const char *strings, size_t size) {
    add(task, TRACEFMT_EVENT_SYSCALL, 0,
        &(struct tracefmt_effect){TRACEFMT_EFFECT_IMAGE, .image = {task}, strings, size});
}

static int make_outline(void **state) {
    run(10, STRINGS("/usr/bin/dash\0sh\0-e\0./run.sh"));
    spawn(10, 11, 11);
    for (uint32_t id = 12; id <= 14; id += 2) {
        spawn(10, id, id);
        run(id, STRINGS("/src/flaky\0./flaky\0a\nb"));
    }
    spawn(12, 13, 12);
    add(14, TRACEFMT_EVENT_EXIT, SIGSEGV, NULL);
    spawn(10, 15, 15);
    run(15, STRINGS("/bin/nice\0nice\0./flaky"));
    return 0;
}

static int choose(const char *wanted) {
    struct process_choice choice;
    TRY(process_choose(&outline, wanted, &choice));
    return (int)choice.id;
}

static void a_number_is_a_process_or_a_thread(void **state) {
    assert_int_equal(choose("11"), 11);
    assert_int_equal(choose("13"), 12);
    assert_int_equal(choose("4294967306"), -EINVAL);
    assert_int_equal(choose("10x"), -EINVAL);
    assert_int_equal(choose(""), -EINVAL);
}

static void a_name_prefers_a_program_to_its_forks(void **state) {
    const char *names[] = {"sh", "dash", "/usr/bin/dash", "run.sh", "./run.sh"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        assert_int_equal(choose(names[i]), 10);
}

static void several_matches_are_listed(void **state) {
    assert_int_equal(choose("flaky"), -EINVAL);
    assert_string_equal(error_message(), "2 processes are named 'flaky'; choose one with -p PID:\n"
                                         "  12      ./flaky $'a\\nb'\n"
                                         "  14      ./flaky $'a\\nb'  (was killed by SIGSEGV)");
}

static void an_unknown_name_lists_all(void **state) {
    assert_int_equal(choose("flakey"), -EINVAL);
    assert_non_null(strstr(error_message(), "no process 'flakey'; did you mean 'flaky'?"));
    assert_non_null(strstr(error_message(), "\n  11      (fork) sh -e ./run.sh\n"));
    assert_non_null(strstr(error_message(), "\n  15      nice ./flaky"));
}

static void a_reused_pid_is_another_process(void **state) {
    spawn(10, 14, 14);
    run(14, STRINGS("/bin/late\0late"));
    const struct outline_process *first = outline_process_at(&outline, 14, 0);
    const struct outline_process *second = outline_process_at(&outline, 14, outline.events);
    assert_int_equal(first->status, SIGSEGV);
    assert_int_equal(second->status, -1);

    struct process_choice choice;
    assert_int_equal(process_choose(&outline, "late", &choice), 0);
    assert_true(!outline_is_chosen(first, choice) && outline_is_chosen(second, choice));
    assert_int_equal(process_choose(&outline, "14", &choice), 0);
    assert_true(outline_is_chosen(first, choice) && outline_is_chosen(second, choice));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_is_a_process_or_a_thread),
        cmocka_unit_test(a_name_prefers_a_program_to_its_forks),
        cmocka_unit_test(several_matches_are_listed),
        cmocka_unit_test(an_unknown_name_lists_all),
        cmocka_unit_test(a_reused_pid_is_another_process),
    };
    return cmocka_run_group_tests(tests, make_outline, NULL);
}
