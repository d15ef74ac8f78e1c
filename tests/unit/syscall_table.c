/* The table as a whole: complete, consistent, and safe with any arguments. No call is made. */
#include "syscall_support.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "syscall/display.h"
#include "syscall/kinds.h"
#include "syscall/sources.h"

enum { NUMBERS = 512 };

static void every_call_in_the_headers_has_its_row(void **state) {
    const char *path = "/usr/include/x86_64-linux-gnu/asm/unistd_64.h";
    FILE *header = fopen(exists(path) ? path : "/usr/include/asm/unistd_64.h", "r");
    assert_non_null(header);
    char line[200], name[100];
    unsigned number, count = 0;
    while (fgets(line, sizeof line, header)) {
        if (sscanf(line, "#define __NR_%99s %u", name, &number) != 2)
            continue;
        if (!syscall_row(number))
            fail_msg("%s (%u) has no row", name, number);
        assert_string_equal(syscall_row(number)->name, name);
        count++;
    }
    fclose(header);
    assert_true(count > 300);
    for (number = 0; number <= __NR_rseq_slice_yield; number++)
        assert_int_equal(syscall_row(number) != NULL,
                         number <= __NR_uprobe || number >= __NR_pidfd_send_signal);
}

static bool is_number(enum syscall_kind kind) {
    return kind == INT || kind == UINT || kind == SIZE;
}

static void check_row(const struct syscall_row *row, struct syscall_call call) {
    struct syscall_form form;
    syscall_form_find(&form, &call);
    assert_int_equal(row->refusal != 0, row->reason != NULL);
    for (size_t i = 0; i < SYSCALL_OUTPUTS && row->outputs[i].shape; i++) {
        const struct syscall_output *output = &row->outputs[i];
        enum syscall_kind kind = form.arguments[output->argument];
        bool is_counted = output->shape == SHAPE_ARRAY || output->shape == SHAPE_BITMAP ||
                          output->shape == SHAPE_VECTOR || output->shape == SHAPE_MESSAGES;
        if ((kind != POINTER && kind != TIME_LIMIT && kind < STRING) || kind >= ACCESS_MODE ||
            (is_counted && !is_number(form.arguments[output->count])))
            fail_msg("output %zu of %s does not fit its arguments", i, row->name);
    }
    for (size_t i = 0; i < form.argument_count; i++)
        if (form.arguments[i] == DATA_IN || form.arguments[i] == VECTOR_IN)
            assert_true(i + 1 < form.argument_count && is_number(form.arguments[i + 1]));
    if (row == form.rows[0] && (row->flags & SYSCALL_ON_DESCRIPTOR))
        assert_int_equal(row->arguments[0], FD);
}

/* Each operation is found by its own code, so no two share one. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than SYSCALL_DEPTH.
static void check_tree(const struct syscall_row *row, struct syscall_call call, size_t level) {
    struct syscall_form form;
    syscall_form_find(&form, &call);
    assert_ptr_equal(form.rows[level], row);
    check_row(row, call);
    for (size_t i = 0; row->operations && i < row->operations->known.count; i++) {
        const struct syscall_row *operation = &row->operations->known.rows[i];
        assert_int_equal(form.arguments[row->operations->argument], OPERATION);
        call.arguments[row->operations->argument] = operation->key;
        check_tree(operation, call, level + 1);
    }
}

static void rows_agree_with_themselves(void **state) {
    bool hooked[SYSCALL_HOOKS] = {0};
    for (uint64_t number = 0; number < NUMBERS; number++) {
        const struct syscall_row *row = syscall_row(number);
        if (row) {
            check_tree(row, (struct syscall_call){.number = number}, 0);
            hooked[row->hook] = true;
        }
    }
    for (size_t hook = 0; hook < SYSCALL_HOOKS; hook++)
        assert_true(hooked[hook]);
}

static void the_manual_names_every_refused_call(void **state) {
    AUTO_FREE char *path = alloc_printf("%s/../docs/system-calls.md", getenv("TESTS") ?: "tests");
    AUTO_FREE char *manual = get_file(path, NULL);
    for (uint64_t number = 0; number < NUMBERS; number++) {
        const struct syscall_row *row = syscall_row(number);
        if (row && row->refusal) {
            AUTO_FREE char *name = alloc_printf("`%s`", row->name);
            assert_contains(manual, name);
        }
    }
}

static void expect_refusal(struct syscall_call call, int error, bool warns) {
    syscall_plan_make(&plan, &call, &own_memory);
    assert_int_equal(plan.refusal, error);
    assert_int_equal(plan.reason != NULL, warns);
    assert_int_equal(plan.buffers.count, 0);
}

static void the_unknown_is_refused_as_the_kernel_would(void **state) {
    const struct syscall_call unknown[] = {
        {.number = 400},        {.number = UINT64_MAX},    CALL_OF(fcntl, STDERR_FILENO, 9999),
        CALL_OF(prctl, 9999),   CALL_OF(arch_prctl, 9999), CALL_OF(futex, &plan, 99),
        CALL_OF(shmctl, 0, 99),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(unknown); i++)
        expect_refusal(unknown[i], (int)-run_raw(&unknown[i]), true);
    assert_int_equal(plan.request, 99);
    expect_refusal(CALL_OF(io_uring_setup, 4, &plan), ENOSYS, true);
    expect_refusal(CALL_OF(clone3, &plan, 88), ENOSYS, false);
    expect_refusal(CALL_OF(rseq, &plan, 32), ENOSYS, false);
    expect_refusal(CALL_OF(arch_prctl, 0x3001, &plan), EINVAL, false);
    expect_refusal(CALL_OF(setsockopt, 3, SOL_XDP, 4), ENOPROTOOPT, true);
    assert_string_equal(plan.operation, "SOL_XDP");

    struct syscall_call call = CALL_OF(ioctl, 3, _IO(0xee, 1), &plan);
    expect_refusal(CALL_OF(ioctl, 3, _IO(0xee, 1), NULL), 0, false);
    syscall_plan_make(&plan, &call, &own_memory);
    assert_true(plan.guessed && plan.blocks && plan.buffers.items[0].in_place);
    assert_int_equal(plan.buffers.items[0].capacity, PAGE);
}

static uint64_t random_word(uint64_t *seed) {
    uint64_t value = random_next(seed);
    const uint64_t words[] = {
        0,     value % 20,        value % 2000,
        value, 0ul - value % 600, (uintptr_t)arena + (value % ARENA_SIZE & ~7ul)};
    return words[random_next(seed) % ARRAY_LENGTH(words)];
}

static void check_excerpt(void *context, unsigned index, const void *bytes, size_t size) {
    const struct syscall_call *call = context;
    assert_true(index < SYSCALL_ARGUMENTS && call->arguments[index] != 0 && size <= PATH_MAX);
}

static void any_arguments_give_a_sound_plan(void **state) {
    uint64_t seed = 1;
    for (size_t i = 0; i < ARENA_SIZE / sizeof seed; i++)
        ((uint64_t *)arena)[i] = random_word(&seed);
    for (int round = 0; round < 400 * NUMBERS; round++) {
        struct syscall_call call = {.number = round % NUMBERS, .result = random_word(&seed)};
        for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
            call.arguments[i] = random_word(&seed);
        syscall_plan_make(&plan, &call, &own_memory);
        syscall_plan_finish(&plan, &call, &own_memory);
        syscall_displayed_arguments(&call, &own_memory, check_excerpt, &call);
        vec_each (buffer, &plan.buffers) {
            assert_true(buffer->address > 0 && buffer->written <= buffer->capacity);
            assert_in_range(buffer->capacity, 1, INT32_MAX);
            assert_true(buffer->address + buffer->capacity > buffer->address);
            if (buffer->parent < 0) {
                assert_int_equal(call.arguments[buffer->pointer], buffer->address);
                continue;
            }
            const struct syscall_buffer *parent = &plan.buffers.items[buffer->parent];
            assert_true(parent < buffer && parent->is_read && parent->in_place == buffer->in_place);
            assert_true(buffer->pointer + sizeof(void *) <= parent->capacity);
            assert_memory_equal((char *)parent->address + buffer->pointer, &buffer->address, 8);
        }
    }
}

static char collected[2 * PATH_MAX];

static void collect_range(void *context, uint64_t address, uint64_t length) {
    sprintf(collected + strlen(collected), "%.*s|", (int)length, (const char *)address);
}

static void expect_sources(struct syscall_call call, int64_t result, size_t count,
                           const char *expected) {
    collected[0] = '\0';
    call.result = result;
    assert_int_equal(syscall_sources(&call, &own_memory, collect_range, NULL), count);
    assert_string_equal(collected, expected);
}

static const struct iovec PIECES[] = {{(void *)"abc", 3}, {NULL, 0}, {(void *)"defg", 4}};
static const struct msghdr MESSAGE = {.msg_iov = (struct iovec *)PIECES, .msg_iovlen = 3};

static void sources_add_up_to_the_result(void **state) {
    expect_sources(CALL_OF(write, 1, "hello", 5), 4, 1, "hell|");
    expect_sources(CALL_OF(sendto, 1, "hello", 5), -EPIPE, 0, "");
    expect_sources(CALL_OF(writev, 1, PIECES, 3), 5, 2, "abc|de|");
    expect_sources(CALL_OF(vmsplice, 1, PIECES, 3), 3, 1, "abc|");
    expect_sources(CALL_OF(sendmsg, 1, &MESSAGE, 0), 7, 2, "abc|defg|");
    expect_sources(CALL_OF(sendmsg, 1, UNMAPPED, 0), 7, 0, "");
    expect_sources(CALL_OF(pwritev, 1, UNMAPPED, 3), 7, 0, "");
}

static void collect_argument(void *context, unsigned index, const void *bytes, size_t size) {
    sprintf(collected + strlen(collected), "%u=%.*s|", index, (int)size, (const char *)bytes);
}

static const char *displayed(struct syscall_call call) {
    collected[0] = '\0';
    syscall_displayed_arguments(&call, &own_memory, collect_argument, NULL);
    return collected;
}

static void displayed_arguments_are_strings_and_the_start_of_data(void **state) {
    assert_string_equal(displayed(CALL_OF(renameat, 3, "old", 4, "")), "1=old|3=|");
    assert_string_equal(displayed(CALL_OF(rename, NULL, UNMAPPED)), "");
    assert_string_equal(displayed(CALL_OF(chdir, memcpy(space_at_end(3), "end", 3))), "0=end|");
    assert_string_equal(displayed(CALL_OF(writev, 1, PIECES, 3)), "1=abcdefg|");
    assert_string_equal(displayed(CALL_OF(sendmsg, 1, &MESSAGE, 0)), "1=abcdefg|");
    assert_string_equal(displayed(CALL_OF(read, 0, "stale", 5)), "");
    char *text = memset(space(1001), 'x', 1000);
    text[1000] = '\0';
    assert_int_equal(strlen(displayed(CALL_OF(unlink, text))), strlen("0=|") + 1000);
    assert_int_equal(strlen(displayed(CALL_OF(write, 1, text, 1000))),
                     strlen("1=|") + SYSCALL_DISPLAYED_DATA);
}

#define TEST_IN_ARENA(test) cmocka_unit_test_setup_teardown(test, start_in_place, finish_calls)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_in_the_headers_has_its_row),
        cmocka_unit_test(rows_agree_with_themselves),
        cmocka_unit_test(the_manual_names_every_refused_call),
        TEST_IN_ARENA(the_unknown_is_refused_as_the_kernel_would),
        TEST_IN_ARENA(any_arguments_give_a_sound_plan),
        TEST_IN_ARENA(sources_add_up_to_the_result),
        TEST_IN_ARENA(displayed_arguments_are_strings_and_the_start_of_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
