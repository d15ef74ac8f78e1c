/* Events as text, and the dump command, on events made by hand. */
#include "tracefmt_support.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/text.h"
#include "syscall/describe.h"
#include "syscall/numbers.h"

#define HOSTILE "\x1b[2J\xff\n\"\\"

// clang-format off
#define EFFECTS(...) \
    .effects = (struct tracefmt_effect[]){__VA_ARGS__}, \
    .effect_count = sizeof((struct tracefmt_effect[]){__VA_ARGS__}) / sizeof(struct tracefmt_effect)
#define TEXT(type, word, text) \
    {.kind = TRACEFMT_EFFECT_##type, .words = {word}, .data = (text), .size = sizeof(text) - 1}
#define OBJECT(type, word, object) \
    {.kind = TRACEFMT_EFFECT_##type, .words = {word}, .data = &(object), .size = sizeof(object)}
#define EVENT(type, ...) (struct tracefmt_event){.kind = TRACEFMT_EVENT_##type, __VA_ARGS__}
#define CALL(name, returned, ...) \
    EVENT(SYSCALL, .code = __NR_##name, .result = (returned), .arguments = __VA_ARGS__)
// clang-format on

static void expect_action(struct tracefmt_event event, const char *expected) {
    AUTO_FREE char *text = event_describe_action(&event);
    assert_string_equal(text, expected);
}

static void numbers_flags_and_errors_have_names(void **state) {
    expect_action(CALL(mmap, 0x7000, {0, 8192, 3, MAP_PRIVATE | MAP_ANONYMOUS | 1 << 23, -1, 0}),
                  "mmap(NULL, 8192, PROT_READ|PROT_WRITE, MAP_PRIVATE|MAP_ANONYMOUS|0x800000, -1, "
                  "0) = 0x7000");
    expect_action(CALL(open, -ENOENT, {0x10, O_RDONLY, 0xbad}),
                  "open(0x10, O_RDONLY) = -ENOENT (No such file or directory)");
    expect_action(CALL(open, 3, {0x10, O_RDWR | O_TMPFILE | O_SYNC, 0600}),
                  "open(0x10, O_RDWR|O_SYNC|O_TMPFILE, 0600) = 3");
    expect_action(CALL(pause, -514, {0}), "pause() = -ERESTARTNOHAND (Interrupted by a signal)");
    expect_action(CALL(kill, -4000, {0xffffffff, SIGTERM}), "kill(-1, SIGTERM) = -4000");
    expect_action(CALL(kill, 0, {7, 0}), "kill(7, 0) = 0");
    expect_action(CALL(clone, 9, {CLONE_VM | SIGCHLD}),
                  "clone(CLONE_VM|SIGCHLD, NULL, NULL, NULL, NULL) = 9");
    expect_action(CALL(futex, 1, {0x10, FUTEX_WAKE_PRIVATE, 1}),
                  "futex(0x10, FUTEX_WAKE_PRIVATE, 1) = 1");
    expect_action(CALL(ioctl, 0, {1, TIOCGWINSZ, 0x10}), "ioctl(1, TIOCGWINSZ, 0x10) = 0");
    expect_action(CALL(ioctl, 0, {1, 0xee71, 0x10}), "ioctl(1, 0xee71, 0x10) = 0");
    expect_action(CALL(fcntl, 1, {1, F_GETFD, 0xbad}), "fcntl(1, F_GETFD) = 1");
    expect_action(EVENT(SYSCALL, .code = 999, .arguments = {1}),
                  "syscall_999(0x1, 0, 0, 0, 0, 0) = 0");
}

static void pointers_show_what_the_effects_hold(void **state) {
    expect_action(CALL(openat, 3, {AT_FDCWD, 0x10, O_WRONLY | O_CREAT, 0644},
                       EFFECTS(TEXT(ARGUMENT, 1, "é" HOSTILE))),
                  "openat(AT_FDCWD, \"é\\x1b[2J\\xff\\n\\\"\\\\\", O_WRONLY|O_CREAT, 0644) = 3");
    expect_action(CALL(write, 9, {1, 0x10, 9}, EFFECTS(TEXT(ARGUMENT, 1, "a\0b"))),
                  "write(1, \"a\\x00b\"..., 9) = 9");
    expect_action(CALL(read, 36, {0, 0x10, 99},
                       EFFECTS(TEXT(WRITE, 0x10, "0123456789abcdefghijklmnopqrstuvwxyz"))),
                  "read(0, \"0123456789abcdefghijklmnopqrstuv\"..., 99) = 36");
    expect_action(CALL(read, 0, {0, 0x10, 99}), "read(0, \"\", 99) = 0");
    expect_action(
        CALL(readv, 3, {0, 0x10, 2}, EFFECTS(TEXT(WRITE, 0x90, "ab"), TEXT(WRITE, 0x50, "c"))),
        "readv(0, \"abc\", 2) = 3");
    struct msghdr message = {.msg_name = (void *)0x100};
    expect_action(CALL(recvmsg, 2, {3, 0x10, 0},
                       EFFECTS(OBJECT(WRITE, 0x10, message), TEXT(WRITE, 0x100, "name"),
                               TEXT(WRITE, 0x200, "hi"))),
                  "recvmsg(3, \"hi\", 0) = 2");
    struct sockaddr_in peer = {AF_INET, htons(80), {htonl(INADDR_LOOPBACK)}, {0}};
    expect_action(CALL(connect, 0, {3, 0x10, 16}, EFFECTS(OBJECT(ARGUMENT, 1, peer))),
                  "connect(3, {AF_INET 127.0.0.1:80}, 16) = 0");
    int ends[] = {3, 4}, status = SIGKILL;
    expect_action(CALL(pipe, 0, {0x10}, EFFECTS(OBJECT(WRITE, 0x10, ends))), "pipe([3, 4]) = 0");
    expect_action(CALL(pipe, 0, {0x10}, EFFECTS(OBJECT(WRITE, 0x10, status))), "pipe(0x10) = 0");
    expect_action(CALL(wait4, 7, {-1, 0x10}, EFFECTS(OBJECT(WRITE, 0x10, status))),
                  "wait4(-1, [was killed by SIGKILL], 0, NULL) = 7");
}

static void other_events(void **state) {
    struct tracefmt_registers before = {.general = {7}}, after = {.general = {1, 2, 3, 4}};
    expect_action(EVENT(INSTRUCTION, .code = TRACEFMT_CPUID, .pc = 0x40, .registers = &before,
                        EFFECTS(OBJECT(REGISTERS, 0, after))),
                  "cpuid(0x7, 0) at 0x40 = eax 0x1, ebx 0x4, ecx 0x2, edx 0x3");
    expect_action(EVENT(INSTRUCTION, .code = TRACEFMT_RDTSC, .pc = 0x40,
                        EFFECTS(OBJECT(REGISTERS, 0, after))),
                  "rdtsc at 0x40 = 12884901889");
    before = after;
    before.general[3] = 0;
    expect_action(EVENT(INSTRUCTION, .code = TRACEFMT_RDRAND, .pc = 0x40, .registers = &before,
                        EFFECTS(OBJECT(REGISTERS, 0, after))),
                  "rdrand at 0x40 = rbx 0x4");
    siginfo_t info = {.si_signo = SIGSEGV, .si_code = SEGV_MAPERR, .si_addr = (void *)8};
    expect_action(EVENT(SIGNAL, .code = SIGSEGV, .result = TRACEFMT_SIGNAL_FATAL, .pc = 0x40,
                        EFFECTS(OBJECT(SIGINFO, 0, info))),
                  "SIGSEGV at 0x40, for address 0x8: fatal");
    expect_action(EVENT(PREEMPTION, .pc = 0x40, EFFECTS(TEXT(NOTE, 0, "a\nb"))),
                  "preempted at 0x40  [note: a\\nb]");
}

static void expect_safe_line(char *text) {
    AUTO_FREE char *escaped = text_escape(text);
    assert_string_equal(text, escaped);
    free(text);
}

static void any_event_is_one_safe_line(void **state) {
    uint64_t seed = 1;
    AUTO_FREE uint8_t *noise = random_bytes(1000);
    for (int round = 0; round < 40000; round++) {
        struct tracefmt_effect effects[4];
        struct tracefmt_event event = {
            .kind = random_next(&seed) % (TRACEFMT_EVENT_KINDS + 1),
            .code = random_next(&seed) % (round % 2 ? 480 : 12),
            .result = (int64_t)random_next(&seed) >> (round % 64),
            .effects = effects,
            .effect_count = ARRAY_LENGTH(effects),
        };
        for (size_t i = 0; i < ARRAY_LENGTH(event.arguments); i++)
            event.arguments[i] = random_next(&seed) % 16;
        for (size_t i = 0; i < ARRAY_LENGTH(effects); i++) {
            const enum tracefmt_effect_kind kinds[] = {
                TRACEFMT_EFFECT_WRITE, TRACEFMT_EFFECT_ARGUMENT,
                random_next(&seed) % (TRACEFMT_EFFECT_KINDS + 1)};
            size_t size = random_next(&seed) % (round % 3 ? 20 : 200);
            effects[i] = (struct tracefmt_effect){.kind = kinds[i % ARRAY_LENGTH(kinds)],
                                                  .words = {random_next(&seed) % 6},
                                                  .data = noise + 1000 - size,
                                                  .size = size};
            expect_safe_line(event_describe_effect(&effects[i]));
        }
        expect_safe_line(event_describe(&event));
    }
}

static char *output, *errors; /* Of the last command. */

static int run_reprise(const char **words) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, 2, "err", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child;
    int status;
    assert_int_equal(posix_spawn(&child, words[0], &actions, NULL, (char **)words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);
    free(output);
    free(errors);
    output = get_file("out", NULL);
    errors = get_file("err", NULL);
    assert_null(strpbrk(output, "\x1b\xff"));
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

#define DUMP(...)                                                                                  \
    run_reprise((const char *[]){getenv("REPRISE") ?: "", "dump", __VA_ARGS__, "./trace", NULL})

/* A shell forks and waits in open. The child starts cat, which starts a thread. */
static void write_trace(bool complete) {
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    struct tracefmt_registers registers = {.pc = 0x40};
    struct tracefmt_effect spawn = OBJECT(SPAWN, 11, registers);
    spawn.spawn.process = 11;
    append(writer, EVENT(START, .task = 10, EFFECTS(TEXT(IMAGE, 10, "/bin/sh\0sh\0a b\0"))));
    append(writer, CALL(fork, 11, {0}, .task = 10, .ticks = 7, .wall_ns = 1500000, EFFECTS(spawn)));
    append(writer, EVENT(SYSCALL_ENTRY, .task = 10, .code = __NR_open, .arguments = {0x10},
                         EFFECTS(TEXT(ARGUMENT, 0, "fifo"))));
    append(writer, CALL(execve, 0, {0x10}, .task = 11,
                        EFFECTS(TEXT(ARGUMENT, 0, HOSTILE), TEXT(IMAGE, 11, "/bin/cat\0cat\0"),
                                TEXT(NOTE, 0, HOSTILE))));
    spawn.spawn.task = 12;
    append(writer, CALL(clone, 12, {0}, .task = 11, EFFECTS(spawn)));
    append(writer, CALL(read, 2, {0, 0x10, 5}, .task = 12, EFFECTS(TEXT(WRITE, 0x10, "\xff!"))));
    append(writer,
           EVENT(SYSCALL_EXIT, .task = 10, .code = __NR_open, .arguments = {0x10}, .result = -4));
    append(writer, EVENT(EXIT, .task = 10, .result = 3 << 8));
    assert_ok(tracefmt_writer_close(writer, complete, &failure));
}

static void expect_events(const char *numbers) {
    json_t *events = json_loads(output, JSON_ALLOW_NUL, NULL);
    assert_true(json_is_array(events));
    char found[16] = "";
    for (size_t i = 0; i < json_array_size(events); i++)
        found[i] = '0' + json_integer_value(json_object_get(json_array_get(events, i), "event"));
    assert_string_equal(found, numbers);
    json_decref(events);
}

static void dump_prints_a_line_per_event(void **state) {
    write_trace(true);
    assert_int_equal(DUMP("--to", "3"), 0);
    assert_string_equal(output,
                        "  EVENT     TID     SECONDS      TICKS  ACTION\n"
                        "      1      10           -         +0  started: sh 'a b'\n"
                        "      2      10    0.001500         +7  fork() = 11\n"
                        "      3      10           -         +0  open(\"fifo\", O_RDONLY) ...\n");
    assert_int_equal(DUMP("-v", "--from", "4"), 0);
    assert_contains(output, "NULL, NULL) = 0, now running: cat  [note: \\x1b");
    assert_contains(output, "  ... open(\"fifo\", O_RDONLY) = -EINTR (Interrupted system call)\n");
    assert_contains(output, "  write address=0x10 task=0 size=2 \"\\xff!\"\n");
    assert_contains(output, "  spawn task=12 process=11 flags=0 rax=0 ");
    assert_string_equal(errors, "");
}

static void dump_selects_events_as_json(void **state) {
    write_trace(true);
    assert_int_equal(DUMP("--json", "-v"), 0);
    expect_events("12345678");
    assert_contains(output, "\"result\":-4,\"error\":\"EINTR\"");
    assert_contains(output, "\"exit_status\":3,\"signal\":null");
    assert_contains(output,
                    "{\"kind\":\"write\",\"address\":\"0x10\",\"task\":0,\"hex\":\"ff21\"}");
    assert_int_equal(DUMP("--json", "-p", "11"), 0);
    expect_events("456");
    assert_int_equal(DUMP("--json", "-p", "12"), 0);
    expect_events("6");
    assert_int_equal(DUMP("--json", "-p", "cat", "--from", "5"), 0);
    expect_events("56");
    assert_int_equal(DUMP("--json", "-p", "sh", "--from", "4", "--to", "6"), 0);
    expect_events("");
}

static void dump_explains_what_is_missing(void **state) {
    write_trace(false);
    assert_int_equal(DUMP("--json"), 0);
    expect_events("12345678");
    assert_contains(errors, "incomplete");
    assert_int_equal(DUMP("--json", "-p", "vim"), 125);
    expect_events("");
    assert_contains(errors, "no process 'vim'");
    assert_int_equal(DUMP("--from", "9"), 125);
    assert_contains(errors, "there is no event 9: the trace has 8");
    assert_int_equal(DUMP("--from", "3", "--to", "2"), 125);
    assert_contains(errors, "--to 2 comes before --from 3");
    assert_int_equal(DUMP("-p", "0"), 125);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_flags_and_errors_have_names),
        cmocka_unit_test(pointers_show_what_the_effects_hold),
        cmocka_unit_test(other_events),
        cmocka_unit_test(any_event_is_one_safe_line),
        TEST_IN_FOLDER(dump_prints_a_line_per_event),
        TEST_IN_FOLDER(dump_selects_events_as_json),
        TEST_IN_FOLDER(dump_explains_what_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
