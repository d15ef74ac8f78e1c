/* The annotation parser, which needs no assembler and no process. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/alloc.h"
#include "measure/snippet/source.h"

#define A "# LLVM-EXEGESIS-"

static struct snippet_source parse(const char *text) {
    struct snippet_source source;
    if (snippet_source_parse(&source, "a.s", text, strlen(text)) < 0)
        fail_msg("%s", error_message());
    return source;
}

static const char every_form[] =
    A "DEFREG r9d 0xFF\r\n" A "LIVEIN RDI\r" A "MEM-DEF m 5000 0a0b\n"
      "nop //LLVM-EXEGESIS-MEM-MAP\tm\t8192 # two pages\n"
      "/* LLVM-EXEGESIS-SNIPPET-ADDRESS 20000 */ .ascii \"\\\"#\"\n" A "LOOP-REGISTER R12";

static void reads_every_annotation(void **state) {
    struct snippet_source source = parse(every_form);
    assert_int_equal(source.registers.count, 1);
    assert_int_equal(source.registers.items[0].value.target.index, R9);
    assert_int_equal(source.live_in, 1 << RDI);
    assert_int_equal(source.definitions.items[0].size, 5000);
    assert_memory_equal(source.definitions.items[0].pattern, "\x0b\x0a", 2);
    assert_int_equal(source.maps.items[0].start, 0x2000);
    assert_int_equal(source.maps.items[0].end, 0x4000);
    assert_int_equal(source.address, 0x20000);
    assert_int_equal(source.loop_register, R12);
    assert_int_equal(source.loop_register_line, 6);
    AUTO_FREE char *line = snippet_source_line(&source, 5);
    assert_string_equal(line, ".ascii \"\\\"#\"");
    snippet_source_free(&source);
}

static void extends_values_as_llvm_exegesis_does(void **state) {
    static const struct {
        const char *text;
        uint64_t low, high;
    } cases[] = {
        {A "DEFREG RCX 9", 9, 0},
        {A "DEFREG RCX", 0, 0},
        {A "DEFREG CL 0000000000000080", 0x80, 0},
        {A "DEFREG XMM1 42", 0x42, 0},
        {A "DEFREG XMM1 82", -0x7e, -1},
        {A "DEFREG XMM1 082", 0x82, 0},
        {"#\xc2\xa0llvm-exegesis-defreg xmm1 10000000000000002", 2, 1},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct snippet_source source = parse(cases[i].text);
        uint64_t expected[] = {cases[i].low, cases[i].high};
        assert_int_equal(source.registers.count, 1);
        assert_memory_equal(source.registers.items[0].value.bytes, expected, sizeof expected);
        snippet_source_free(&source);
    }
}

static void leaves_other_comments_and_strings_alone(void **state) {
    struct snippet_source source = parse("# CHECK: LLVM-EXEGESIS-DEFREG RAX 1\n"
                                         "#" A "DEFREG RAX 1\n"
                                         "# llvm-exegesis-style input\n"
                                         ".ascii \"" A "DEFREG RAX 1\"\n");
    assert_int_equal(source.registers.count, 0);
    snippet_source_free(&source);
}

static void names_the_line_and_the_fault(void **state) {
    static const char *const cases[][2] = {
        {"\n\r\n" A "DEFERG RAX 1", "a.s:3: unknown annotation 'LLVM-EXEGESIS-DEFERG'; did you"},
        {A "SOMETHING-ELSE", "a.s:1: unknown annotation"},
        {A "DEFREG", "a.s:1: expected 'LLVM-EXEGESIS-DEFREG REGISTER"},
        {A "LIVEIN RDI RSI RDX RCX", "a.s:1: expected"},
        {A "DEFREG XMM32 1", "a.s:1: unknown register 'XMM32'"},
        {A "DEFREG RAX -1", "a.s:1: the value '-1' is not hexadecimal"},
        {A "DEFREG RAX 0x", "a.s:1: the value '0x' is not hexadecimal"},
        {A "DEFREG AX 10000", "a.s:1: the value 10000 does not fit the 16 bits of AX"},
        {A "MEM-DEF m 4k 00", "a.s:1: '4k' is not a decimal number"},
        {A "MEM-DEF m 0 00", "a.s:1: the size must be"},
        {A "MEM-DEF m 18446744073709555712 00", "a.s:1: the size must be"},
        {A "MEM-DEF m 8 7", "a.s:1: the value 7 is not whole bytes"},
        {A "MEM-DEF m 8 00\n" A "MEM-DEF m 8 00", "a.s:2: line 1 defines 'm' already"},
        {A "MEM-MAP m 4096", "a.s:1: no LLVM-EXEGESIS-MEM-DEF above"},
        {A "MEM-DEF m 8 00\n" A "MEM-MAP m 10000", "a.s:2: the address 10000, read as 0x2710"},
        {A "MEM-DEF m 8 00\n" A "MEM-MAP m 0xfffffffffffff000", "a.s:2: memory at"},
        {A "MEM-DEF m 1073741824 00\n" A "MEM-MAP m 0\n" A "MEM-MAP m 0x40000000",
         "a.s:3: the maps add up"},
        {A "SNIPPET-ADDRESS 1000\n" A "SNIPPET-ADDRESS 2000", "a.s:2: line 1 has this"},
        {A "LOOP-REGISTER EAX", "a.s:1: the loop needs a 64-bit general register"},
        {"nop\n/* open\nnop", "a.s:2: this comment has no '*/'"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct snippet_source source;
        const char *text = cases[i][0], *expected = cases[i][1];
        assert_int_equal(snippet_source_parse(&source, "a.s", text, strlen(text)), -EINVAL);
        if (strncmp(error_message(), expected, strlen(expected)) != 0)
            fail_msg("expected \"%s\" but got \"%s\"", expected, error_message());
        snippet_source_free(&source);
    }
}

/* Every cut of the text, with each byte that the scanner cares about at its end. */
static void damaged_text_is_parsed_or_located(void **state) {
    for (size_t size = 1; size < sizeof every_form; size++)
        for (const char *last = "\"'\\/*#\r\n\xff"; *last; last++) {
            AUTO_FREE char *text = alloc_copy(every_form, size);
            text[size - 1] = *last;
            struct snippet_source source;
            if (snippet_source_parse(&source, "a.s", text, size) < 0)
                assert_memory_equal(error_message(), "a.s:", 4);
            else
                assert_int_equal(source.assembly[strlen(source.assembly) - 1], '\n');
            snippet_source_free(&source);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_annotation),
        cmocka_unit_test(extends_values_as_llvm_exegesis_does),
        cmocka_unit_test(leaves_other_comments_and_strings_alone),
        cmocka_unit_test(names_the_line_and_the_fault),
        cmocka_unit_test(damaged_text_is_parsed_or_located),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
