/* The framing and the fields of gdb's packets, and the bytecode of its conditions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "gdb/condition.h"
#include "gdb/packet.h"

/* Returns the last item that the bytes complete. */
static enum packet_item feed(struct packet_decoder *decoder, const char *bytes, size_t size) {
    enum packet_item last = PACKET_NOTHING;
    for (size_t i = 0; i < size; i++) {
        enum packet_item item = packet_decode(decoder, bytes[i]);
        last = item == PACKET_NOTHING ? last : item;
    }
    return last;
}

static struct scanner scanner_of(const char *text) {
    return (struct scanner){text, text + strlen(text)};
}

static void frames_are_told_apart(void **state) {
    static const struct {
        const char *wire;
        enum packet_item item;
    } cases[] = {
        {"+$g#67", PACKET_WHOLE},     {"$g#68", PACKET_CORRUPT}, {"$g#zz", PACKET_CORRUPT},
        {"$cut$g#67", PACKET_WHOLE},  {"\3", PACKET_INTERRUPT},  {"-", PACKET_RESEND},
        {"noise#00", PACKET_NOTHING}, {"$\3-#30", PACKET_WHOLE}, {"$#00", PACKET_WHOLE},
    };
    struct packet_decoder decoder = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_int_equal(feed(&decoder, cases[i].wire, strlen(cases[i].wire)), cases[i].item);
    vec_free(&decoder.body);
}

static void an_oversized_packet_is_skipped(void **state) {
    AUTO_FREE char *body = alloc_zeroed(PACKET_LIMIT + 1);
    struct packet_decoder decoder = {0};
    for (size_t excess = 0; excess <= 1; excess++) {
        byte_buffer wire = {0};
        packet_frame(&wire, body, PACKET_LIMIT + excess);
        assert_int_equal(feed(&decoder, wire.items, wire.count),
                         excess ? PACKET_OVERSIZED : PACKET_WHOLE);
        vec_free(&wire);
    }
    assert_int_equal(feed(&decoder, "$g#67", 5), PACKET_WHOLE);
    vec_free(&decoder.body);
}

static void every_byte_survives_both_encodings(void **state) {
    char all[256];
    for (size_t i = 0; i < sizeof all; i++)
        all[i] = (char)i;
    byte_buffer body = {0}, wire = {0}, bytes = {0};
    put_hex(&body, all, sizeof all);
    put_format(&body, ":");
    put_binary(&body, all, sizeof all);
    packet_frame(&wire, body.items, body.count);
    struct packet_decoder decoder = {0};
    assert_int_equal(feed(&decoder, wire.items, wire.count), PACKET_WHOLE);

    struct scanner scanner = {decoder.body.items, decoder.body.items + decoder.body.count};
    scan_hex(&scanner, &bytes);
    scan_expect(&scanner, ":");
    scan_binary(&scanner, &bytes);
    assert_true(scan_finished(&scanner));
    assert_int_equal(bytes.count, 2 * sizeof all);
    assert_memory_equal(bytes.items, all, sizeof all);
    assert_memory_equal(bytes.items + sizeof all, all, sizeof all);
    vec_free(&body);
    vec_free(&wire);
    vec_free(&bytes);
    vec_free(&decoder.body);
}

static void bad_fields_fail(void **state) {
    struct scanner scanner = scanner_of("0ffffffffffffffff");
    assert_int_equal(scan_number(&scanner), UINT64_MAX);
    assert_true(scan_finished(&scanner));
    const char *numbers[] = {"", "x", "-1", "10000000000000000", "1000000000000000000000"};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        scanner = scanner_of(numbers[i]);
        scan_number(&scanner);
        assert_true(scanner.failed);
    }
    const char *texts[] = {"6", "616", "6x", "610062"};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        scanner = scanner_of(texts[i]);
        free(scan_hex_text(&scanner));
        assert_true(scanner.failed);
    }
    byte_buffer bytes = {0};
    scanner = scanner_of("a}");
    scan_binary(&scanner, &bytes);
    assert_true(scanner.failed);
    vec_free(&bytes);
}

static void thread_ids_have_three_forms(void **state) {
    static const struct {
        const char *text;
        uint32_t process, thread;
    } cases[] = {
        {"p1f.20", 31, 32}, {"p1f", 31, 0}, {"p1f.-1", 31, 0}, {"20", 0, 32}, {"-1", 0, 0}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct scanner scanner = scanner_of(cases[i].text);
        struct thread_id id = scan_thread_id(&scanner);
        assert_true(scan_finished(&scanner));
        assert_int_equal(id.process, cases[i].process);
        assert_int_equal(id.thread, cases[i].thread);
    }
}

/* Register N holds N, and the only byte of memory is 0xfe, at address 7. */
static bool read_register(void *context, unsigned number, uint64_t *value) {
    *value = number;
    return true;
}

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *value) {
    *value = 0xfe;
    return address == 7 && size == 1;
}

static void conditions_are_false_only_when_known_to_be(void **state) {
    static const struct {
        const char *code;
        bool may_hold;
    } cases[] = {
        {"2600071716082202022700", false}, /* *(int8_t *)r7 + 2 */
        {"260007172a082202020e27", false}, /* !(*(uint8_t *)r7 + 2) */
        {"22f9160822020722010227", false}, /* -7 % 2 + 1 */
        {"220122022b1527", false},         /* 2 < 1, after a swap */
        {"2201200008220127220027", false}, /* 1 ? 0 : 1 */
        {"220122021527", true},            /* 1 < 2 */
        {"22081722000f27", true},          /* unreadable memory */
        {"220022000627", true},            /* 0 / 0 */
        {"210000", true},                  /* an endless loop */
        {"2200", true},                    /* no end */
        {"27", true},                      /* no value */
        {"220028210002", true},            /* a stack that overflows */
        {"2200ff27", true},                /* an unknown operation */
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct scanner scanner = scanner_of(cases[i].code);
        byte_buffer code = {0};
        scan_hex(&scanner, &code);
        assert_true(scan_finished(&scanner));
        assert_int_equal(
            condition_may_be_true(code.items, code.count,
                                  &(struct condition_subject){read_register, read_memory}),
            cases[i].may_hold);
        vec_free(&code);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_are_told_apart),
        cmocka_unit_test(an_oversized_packet_is_skipped),
        cmocka_unit_test(every_byte_survives_both_encodings),
        cmocka_unit_test(bad_fields_fail),
        cmocka_unit_test(thread_ids_have_three_forms),
        cmocka_unit_test(conditions_are_false_only_when_known_to_be),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
