#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/json.h"

static void expect_text(char *actual, const char *expected) {
    assert_string_equal(actual, expected);
    free(actual);
}

static void printable_text_stays(void **state) {
    const char *text = "a b\\c \"é\" 日本 🙂";
    expect_text(text_escape(text), text);
    expect_text(text_escape(""), "");
}

static void everything_else_is_escaped(void **state) {
    static const char *const cases[][2] = {
        {"\x1b[2J\x7f", "\\x1b[2J\\x7f"},
        {"a\n\t\r", "a\\n\\t\\r"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* C1's CSI */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* Overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* A surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* Past U+10FFFF */
        {"\xe6\x97", "\\xe6\\x97"},                   /* Cut short */
        {"\xff\x80é", "\\xff\\x80é"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_text(text_escape(cases[i][0]), cases[i][1]);
    const uint8_t override_and_zero[] = {0xe2, 0x80, 0xae, 0};
    expect_text(text_escape_bytes(override_and_zero, 4), "\\xe2\\x80\\xae\\x00");
    expect_text(text_escape_bytes("é", 1), "\\xc3");
}

static void commands_are_quoted_only_where_needed(void **state) {
    const char *words[] = {"a=b", "-x=1", "", "it's", "é", "'\\\n"};
    expect_text(text_quote_command(words, ARRAY_LENGTH(words)),
                "'a=b' -x=1 '' 'it'\\''s' é $'\\'\\\\\\n'");
}

static void bash_reads_every_byte_back(void **state) {
    for (int byte = 1; byte < 256; byte++) {
        char word[] = {(char)byte, 'a', (char)byte, 0};
        const char *words[] = {"printf", "%s", word};
        AUTO_FREE char *quoted = text_quote_command(words, ARRAY_LENGTH(words));
        AUTO_FREE char *script = alloc_printf("%s >word", quoted);
        pid_t child = fork();
        if (child == 0)
            _exit(execlp("bash", "bash", "-c", script, NULL));
        assert_int_equal(waitpid(child, NULL, 0), child);
        char *printed;
        assert_int_equal(file_read_all("word", &printed, NULL), 0);
        expect_text(printed, word);
    }
}

static void statuses_are_described(void **state) {
    expect_text(text_wait_status(W_EXITCODE(3, 0)), "exited with status 3");
    expect_text(text_wait_status(SIGSEGV | WCOREFLAG), "was killed by SIGSEGV");
    expect_text(text_signal_name(SIGRTMIN + 2), "SIGRTMIN+2");
    expect_text(text_signal_name(99), "signal 99");
    expect_text(text_signal_name(-1), "signal -1");
}

static void log_prefixes_and_escapes_each_line(void **state) {
    char *text;
    size_t size;
    FILE *original = stderr;
    stderr = open_memstream(&text, &size);
    log_message("one %s\n\ntwo\n", "\x1b[H");
    fclose(stderr);
    stderr = original;
    expect_text(text, "reprise: one \\x1b[H\nreprise: \nreprise: two\n");
}

static void json_takes_any_bytes(void **state) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    json_print_line(out, json_from_bytes("é\xff\0\x1b\xc2\x9b", 7));
    json_print(out, json_from_texts((const char *[]){"a", ""}, 2));
    fclose(out);
    expect_text(text, "\"\\u00E9\\\\xff\\u0000\\u001B\\u009B\"\n[\n  \"a\",\n  \"\"\n]\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(printable_text_stays),
        cmocka_unit_test(everything_else_is_escaped),
        cmocka_unit_test(commands_are_quoted_only_where_needed),
        cmocka_unit_test(bash_reads_every_byte_back),
        cmocka_unit_test(statuses_are_described),
        cmocka_unit_test(log_prefixes_and_escapes_each_line),
        cmocka_unit_test(json_takes_any_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
