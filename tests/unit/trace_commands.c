/* info, ps, verify, ls and rm, on traces written through the library. */
#include "tracefmt_support.h"

#include <jansson.h>
#include <signal.h>

#include "base/error.h"
#include "cli/command.h"

#define HOSTILE "\x1b[2J\xff\n"
#define reprise(...) run_command((const char *[]){__VA_ARGS__, NULL})

static char *output; /* Of the last command, from both streams. */

static int run_command(const char **words) {
    int count = 0;
    while (words[count])
        count++;
    const struct command *command;
    struct arguments arguments;
    assert_int_equal(command_find(words[0], &command), 0);
    assert_int_equal(arguments_parse(command, count, (char **)words, &arguments), 0);
    setenv("REPRISE_TRACE_DIR", "traces", 1);

    fflush(stdout);
    AUTO_CLOSE int old_stdout = dup(STDOUT_FILENO);
    AUTO_CLOSE int old_stderr = dup(STDERR_FILENO);
    AUTO_CLOSE int capture = creat("output", 0600);
    dup2(capture, STDOUT_FILENO);
    dup2(capture, STDERR_FILENO);
    int status = command->run(&arguments);
    fflush(stdout);
    dup2(old_stdout, STDOUT_FILENO);
    dup2(old_stderr, STDERR_FILENO);

    arguments_free(&arguments);
    free(output);
    output = get_file("output", NULL);
    assert_null(strpbrk(output, "\x1b\xff"));
    return status;
}

static void assert_json(const char *key, const char *expected) {
    json_t *document = json_loads(output, 0, NULL);
    assert_non_null(document);
    json_t *value = json_is_array(document) ? json_array_get(document, strtoul(key, NULL, 10))
                                            : json_object_get(document, key);
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_non_null(text);
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    assert_string_equal(text, expected);
    json_decref(document);
}

#define IMAGE(id, strings)                                                                         \
    (struct tracefmt_effect) {                                                                     \
        .kind = TRACEFMT_EFFECT_IMAGE, .image.task = (id), .data = (strings),                      \
        .size = sizeof(strings)                                                                    \
    }

static void spawn(struct tracefmt_writer *writer, uint32_t by, uint64_t task, uint64_t process) {
    struct tracefmt_registers registers = {0};
    append_effect(writer, TRACEFMT_EVENT_SYSCALL, by,
                  (struct tracefmt_effect){.kind = TRACEFMT_EFFECT_SPAWN,
                                           .spawn = {task, process, 0},
                                           .data = &registers,
                                           .size = sizeof registers});
}

static void end(struct tracefmt_writer *writer, uint32_t task, int status) {
    append(writer, (struct tracefmt_event){
                       .kind = TRACEFMT_EVENT_EXIT, .task = task, .result = status, .ticks = 10});
}

/* A shell forks; the child's second thread execs and crashes; the child's id is used again. */
static struct tracefmt_content write_trace(const char *name, enum tracefmt_tick_kind tick_kind,
                                           bool complete) {
    static uint64_t start_ns = 1700000000000000000;
    struct tracefmt_header header = {
        .command = (const char *[]){"sh", HOSTILE},
        .command_count = 2,
        .directory = HOSTILE,
        .start_ns = start_ns++,
        .counter = tick_kind == TRACEFMT_TICKS_NONE ? "none" : "soft",
        .tick_kind = tick_kind,
    };
    mkdir("traces", 0700);
    AUTO_FREE char *path = alloc_printf("traces/%s", name);
    struct tracefmt_writer *writer;
    assert_ok(tracefmt_writer_create(path, "traces/.store", &header, &writer, &failure));
    struct tracefmt_content content = add_text(writer, name);
    append_effect(writer, TRACEFMT_EVENT_START, 10, IMAGE(10, "/bin/sh\0sh"));
    spawn(writer, 10, 11, 11);
    spawn(writer, 11, 12, 11);
    end(writer, 11, 0);
    append_effect(writer, TRACEFMT_EVENT_SYSCALL, 12, IMAGE(11, "/bin/cc\0cc\0\0" HOSTILE));
    end(writer, 11, SIGSEGV);
    spawn(writer, 10, 11, 11);
    end(writer, 10, 3 << 8);
    assert_ok(tracefmt_writer_close(writer, complete, &failure));
    return content;
}

static void info_gives_the_totals(void **state) {
    (void)state;
    write_trace("counted", TRACEFMT_TICKS_BRANCHES, true);
    assert_int_equal(reprise("info", "--json", "counted"), 0);
    assert_json("format_version", "1");
    assert_json("command", "['sh','\\u001B[2J\\\\xff\\n']");
    assert_json("counter", "'soft'");
    assert_json("complete", "true");
    assert_json("events", "8");
    assert_json("ticks", "30");
    assert_json("threads", "4");
    assert_json("processes", "3");
    assert_json("exit_status", "3");
    assert_int_equal(reprise("info", "counted"), 0);
    assert_contains(output, "exited with status 3\n");
    assert_contains(output, "30 (conditional branches)\n");

    write_trace("uncounted", TRACEFMT_TICKS_NONE, false);
    assert_int_equal(reprise("info", "--json", "uncounted"), 0);
    assert_json("ticks", "null");
    assert_json("complete", "false");
    assert_int_equal(reprise("info", "traces"), -ENOENT);
    assert_contains(error_message(), "not a trace");
}

static void ps_follows_forks_and_execs(void **state) {
    (void)state;
    write_trace("trace", TRACEFMT_TICKS_NONE, true);
    assert_int_equal(reprise("ps", "--json", "trace"), 0);
    assert_json("0",
                "{'pid':10,'parent':null,'exit_status':3,'signal':null,'exec':true,'recorded':true,"
                "'executable':'/bin/sh','command':['sh'],'threads':[10]}");
    assert_json("1",
                "{'pid':11,'parent':10,'exit_status':null,'signal':11,'exec':true,'recorded':true,"
                "'executable':'/bin/cc','command':['cc','','\\u001B[2J\\\\xff\\n'],"
                "'threads':[11,12]}");
    assert_json(
        "2", "{'pid':11,'parent':10,'exit_status':null,'signal':null,'exec':false,'recorded':true,"
             "'executable':'/bin/sh','command':['sh'],'threads':[11]}");
    assert_int_equal(reprise("ps", "trace"), 0);
    assert_contains(output, "\n10      -       3       1       sh\n"
                            "11      10      SIGSEGV 2       cc '' ");
    assert_contains(output, "\n11      10      -       1       (fork) sh\n");
}

static void verify_tells_whole_from_incomplete_from_damaged(void **state) {
    (void)state;
    struct tracefmt_content content = write_trace("trace", TRACEFMT_TICKS_NONE, true);
    assert_int_equal(reprise("verify", "trace"), 0);
    unlink("traces/trace/summary");
    assert_int_equal(reprise("verify", "trace"), 3);
    AUTO_FREE char *stored = stored_path("traces/trace", content);
    put_file(stored, "other", 5);
    assert_int_equal(reprise("verify", "trace"), 1);
    assert_contains(output, stored);
    assert_int_equal(reprise("verify", "traces"), -ENOENT);
}

static void ls_lists_only_traces_oldest_first(void **state) {
    (void)state;
    assert_int_equal(reprise("ls"), 0);
    assert_contains(output, "no traces");
    write_trace("broken", TRACEFMT_TICKS_NONE, true);
    put_file("traces/broken/summary", "", 0);
    write_trace("older", TRACEFMT_TICKS_NONE, true);
    write_trace("later" HOSTILE, TRACEFMT_TICKS_NONE, false);
    mkdir("traces/unrelated", 0700);
    assert_int_equal(reprise("ls"), 0);
    const char *rest = output;
    const char *parts[] = {"\nbroken",  " damaged", "\nolder",
                           " complete", "\nlater",  " incomplete"};
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
        assert_contains(rest, parts[i]);
        rest = strstr(rest, parts[i]);
    }
    assert_null(strstr(output, "unrelated"));
}

static void rm_removes_traces_and_nothing_else(void **state) {
    (void)state;
    AUTO_FREE char *freed =
        stored_path("traces/.store", write_trace("one", TRACEFMT_TICKS_NONE, true));
    AUTO_FREE char *kept =
        stored_path("traces/.store", write_trace("two", TRACEFMT_TICKS_NONE, true));
    mkdir("plain", 0700);
    assert_int_equal(reprise("rm", "plain", "absent", "one"), EXIT_REPRISE_FAILED);
    assert_contains(output, "plain is not a trace");
    assert_true(exists("plain") && !exists("traces/one") && !exists(freed) && exists(kept));
    assert_int_equal(reprise("rm", "traces/two/"), 0);
    assert_false(exists("traces/two") || exists(kept));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(info_gives_the_totals),
        TEST_IN_FOLDER(ps_follows_forks_and_execs),
        TEST_IN_FOLDER(verify_tells_whole_from_incomplete_from_damaged),
        TEST_IN_FOLDER(ls_lists_only_traces_oldest_first),
        TEST_IN_FOLDER(rm_removes_traces_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
