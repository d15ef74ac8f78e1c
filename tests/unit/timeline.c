/* Times, where families ran side by side. */
#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "report/timeline.h"

/* A call, with its times in microseconds. A `turn` of 0 says nothing, and so does an `end`. */
struct step {
    uint32_t task;
    uint64_t turn, end;
};

/* Gives "TRACK:START-END " for each slice of the category, in the order of the file. */
static char *draw(const struct step *steps, size_t count, const char *category) {
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct timeline *timeline = timeline_begin(out, (struct process_choice){0});
    for (size_t i = 0; i < count; i++) {
        struct tracefmt_effect timing = {.kind = TRACEFMT_EFFECT_TIMING};
        timing.timing.turn = steps[i].turn ? (steps[i].end - steps[i].turn) * 1000 : 0;
        timeline_add(timeline, &(struct tracefmt_event){.number = i + 1,
                                                        .kind = TRACEFMT_EVENT_SYSCALL,
                                                        .reach = TRACEFMT_REACH_STOP,
                                                        .code = SYS_getpid,
                                                        .task = steps[i].task,
                                                        .wall_ns = steps[i].end * 1000,
                                                        .effects = &timing,
                                                        .effect_count = 1});
    }
    timeline_end(timeline);
    fclose(out);

    json_t *file = json_loads(text, 0, NULL), *entry;
    char *slices;
    size_t index;
    out = open_memstream(&slices, &size);
    json_array_foreach(json_object_get(file, "traceEvents"), index, entry) {
        json_int_t tid, start, length;
        const char *kind;
        if (json_unpack(entry, "{ss sI sI sI}", "cat", &kind, "tid", &tid, "ts", &start, "dur",
                        &length) == 0 &&
            strcmp(kind, category) == 0)
            fprintf(out, "%lld:%lld-%lld ", tid % 16, start, start + length);
    }
    fclose(out);
    json_decref(file);
    return slices;
}

static void expect_slices(const struct step *steps, size_t count, const char *category,
                          const char *const *expected) {
    AUTO_FREE char *slices = draw(steps, count, category);
    size_t length = 0;
    for (; *expected; length += strlen(*expected++) + 1)
        if (!strstr(slices, *expected))
            fail_msg("no %s in %s", *expected, slices);
    assert_int_equal(strlen(slices), length);
}

#define EXPECT_SLICES(steps, category, ...)                                                        \
    expect_slices(steps, ARRAY_LENGTH(steps), category, (const char *const[]){__VA_ARGS__})

static void threads_that_take_turns_have_no_lanes(void **state) {
    const struct step steps[] = {{5, 0, 10}, {6, 0, 0}, {6, 0, 30}, {5, 0, 35}, {5, 50, 60}};
    EXPECT_SLICES(steps, "running", "5:0-10", "6:10-30", "5:30-35", "5:50-60", NULL);
    EXPECT_SLICES(steps, "lane", NULL);
}

static void turns_that_overlap_fill_lanes(void **state) {
    const struct step steps[] = {{5, 1, 10}, {6, 4, 20},  {5, 0, 0},  {6, 4, 42},
                                 {5, 1, 40}, {7, 41, 60}, {6, 4, 70}, {5, 61, 80}};
    EXPECT_SLICES(steps, "running", "5:1-40", "6:4-70", "7:41-60", "5:61-80", NULL);
    EXPECT_SLICES(steps, "lane", "1:1-40", "2:4-70", "1:41-60", "1:61-80", NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_take_turns_have_no_lanes),
        cmocka_unit_test(turns_that_overlap_fill_lanes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
