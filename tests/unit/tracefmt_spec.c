/* Traces built byte by byte from docs/trace-format.md. If one of these tests has to change, old
 * traces have stopped working. */
#include "tracefmt_support.h"

#include <xxhash.h>
#include <zstd.h>

#define BYTES(literal) literal, sizeof(literal) - 1

#define HEADER_START                                                                               \
    "rec\0\x01"                                                                                    \
    "cmd\0/\0\x05soft\0\0"
#define HEADER_BODY HEADER_START "\x01\x07\x02\x03\0\0"

/* A system call of task 9, before its presence bits. */
#define CALL "\x01\x01\x09"
#define ONLY_EFFECTS "\x80\x40"

static uint64_t put_header(uint32_t version, uint64_t features, const void *body, uint32_t size) {
    uint8_t file[256] = "REPRISE\n";
    memcpy(file + 8, &version, 4);
    memcpy(file + 12, &size, 4);
    memcpy(file + 16, &features, 8);
    memcpy(file + 24, body, size);
    uint64_t checksum = XXH3_64bits(file, 24 + size);
    memcpy(file + 24 + size, &checksum, 8);
    mkdir("trace", 0700);
    put_file("trace/header", file, 32 + size);
    put_file("trace/events", "", 0);
    return checksum;
}

static void put_frame_after(uint64_t identity, const void *records, size_t size, uint64_t count,
                            uint64_t claimed_size) {
    uint64_t file[128] = {0x28184d2a5e, 1, count};
    size_t stored = ZSTD_compress(&file[6], sizeof file - 48, records, size, 3);
    file[3] = claimed_size | stored << 32;
    file[4] = XXH3_64bits(&file[6], stored);
    file[5] = XXH3_64bits_withSeed(file, 40, identity);
    put_file("trace/events", file, 48 + stored);
}

static void put_frame(const void *records, size_t size, uint64_t count, uint64_t claimed_size) {
    put_frame_after(put_header(1, 0, BYTES(HEADER_BODY)), records, size, count, claimed_size);
}

static void put_record(const void *body, uint32_t size) {
    uint8_t record[512];
    memcpy(record, &size, 4);
    memcpy(record + 4, body, size);
    put_frame(record, 4 + size, 1, 4 + size);
}

static const struct tracefmt_event *first_event(struct tracefmt_reader *reader) {
    const struct tracefmt_event *event;
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
    return event;
}

static void assert_refused(int code, const char *reason) {
    assert_int_equal(verify_trace("trace", NULL), -code);
    assert_contains(failure.message, reason);
}

static void fields_are_where_the_spec_says(void **state) {
    (void)state;
    put_record(BYTES(CALL "\x9f\x78\xac\x02\x10\x27\x03\x04\x06\x0e"
                          "\x01\x02\x03\x04\x05\x06\x07\x08"
                          "\x01\x02\x41\x80\x20\x02hi"));
    struct tracefmt_reader *reader = open_trace("trace");
    const struct tracefmt_header *header = tracefmt_reader_header(reader);
    assert_string_equal(header->command[0], "cmd");
    assert_string_equal(header->counter, "soft");
    assert_true(header->start_ns == 5 && header->tick_kind == TRACEFMT_TICKS_BRANCHES);
    assert_true(header->intercepts == 7 && header->cpu == 2 && header->xcr0 == 3);
    const struct tracefmt_event *event = first_event(reader);
    assert_true(event->kind == TRACEFMT_EVENT_SYSCALL && event->reach == TRACEFMT_REACH_STOP);
    assert_true(event->task == 9 && event->ticks == 300 && event->pc == 16 && event->code == 39);
    assert_true(event->result == -2 && event->arguments[0] == 4 && event->arguments[1] == 0);
    assert_true(event->arrivals == 6 && event->wall_ns == 7);
    assert_int_equal(event->register_hash, 0x0807060504030201);
    assert_true(event->effect_count == 1 && event->effects->kind == TRACEFMT_EFFECT_WRITE);
    assert_true(event->effects->write.address == 4096 && event->effects->size == 2);
    assert_memory_equal(event->effects->data, "hi", 2);
    tracefmt_reader_close(reader);
}

static void later_optional_parts_are_skipped(void **state) {
    (void)state;
    put_record(BYTES(CALL "\x80\xc0\x80\x80\x10\x02\xc9\x01\x41\x05\x03new\x05\x40\x01!later"));
    struct tracefmt_reader *reader = open_trace("trace");
    const struct tracefmt_event *event = first_event(reader);
    assert_true(event->effect_count == 1 && event->effects->kind == TRACEFMT_EFFECT_NOTE);
    assert_int_equal(event->effects->words[0], 0);
    tracefmt_reader_close(reader);
    put_header(1, 0, BYTES(HEADER_BODY "later"));
    assert_int_equal(verify_trace("trace", NULL), 0);
}

static void later_required_parts_are_refused_by_name(void **state) {
    (void)state;
    put_header(2, 0, BYTES("anything"));
    assert_refused(EPROTONOSUPPORT, "version 2");
    put_header(1, 0x10, BYTES(HEADER_BODY));
    assert_refused(EPROTONOSUPPORT, "features 0x10");
    put_header(1, 0, BYTES(HEADER_START "\x63\x07\x02\x03\0\0"));
    assert_refused(EPROTONOSUPPORT, "tick kind 99");
    put_header(1, 0, BYTES(HEADER_START "\x01\x40\x02\x03\0\0"));
    assert_refused(EPROTONOSUPPORT, "intercepts 0x40");
    put_record(BYTES("\x63\x01\x09\0"));
    assert_refused(EPROTONOSUPPORT, "event kind 99");
    put_record(BYTES("\x01\x63\x09\0"));
    assert_refused(EPROTONOSUPPORT, "reach 99");
    put_record(BYTES("\x04\x01\x09\x04\x63"));
    assert_refused(EPROTONOSUPPORT, "instruction 99");
    put_record(BYTES(CALL "\x80\x80\x80\x80\x08"));
    assert_refused(EPROTONOSUPPORT, "event field 31");
    put_record(BYTES(CALL ONLY_EFFECTS "\x01\xc8\x01\0"));
    assert_refused(EPROTONOSUPPORT, "effect 200");
}

static void false_sizes_are_refused_despite_good_checksums(void **state) {
    (void)state;
    put_header(1, 0, BYTES(HEADER_START "\x01\x07\x02\x03\xff\xff\xff\xff\x0f\0"));
    assert_refused(EBADMSG, "malformed");
    put_frame(BYTES("\x04\0\0\0" CALL "\0"), 1, UINT32_MAX);
    assert_refused(EBADMSG, "limits");
    put_frame(BYTES("\x04\0\0\0" CALL "\0"), 1, 9);
    assert_refused(EBADMSG, "decompress");
    put_frame(BYTES("\x04\0\0\0" CALL "\0"), 2, 8);
    assert_refused(EBADMSG, "malformed");
    put_record(BYTES(CALL ONLY_EFFECTS "\xff\xff\xff\x01"));
    assert_refused(EBADMSG, "malformed");
    put_record(BYTES(CALL ONLY_EFFECTS "\x01\x02\x40\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"));
    assert_refused(EBADMSG, "malformed");
    put_record(BYTES(CALL ONLY_EFFECTS "\x01\x04\x40\x01r"));
    assert_refused(EBADMSG, "malformed");
    put_record(BYTES(CALL "\0extra"));
    assert_refused(EBADMSG, "malformed");
}

static void any_record_is_read_or_refused(void **state) {
    (void)state;
    uint64_t seed = 1;
    size_t accepted = 0, refused = 0;
    for (int round = 0; round < 2000; round++) {
        uint8_t body[] = CALL "\x83\x50\x05\x06\x07\x02\x02\x41\x08\x02hi\x08\x03\x01\x02";
        body[random_next(&seed) % (sizeof body - 1)] = (uint8_t)random_next(&seed);
        put_record(body, sizeof body - 1);
        int64_t verdict = verify_trace("trace", NULL);
        accepted += verdict == 1;
        refused += verdict == -EBADMSG || verdict == -EPROTONOSUPPORT;
    }
    assert_true(accepted > 0 && refused > 0 && accepted + refused == 2000);
}

/* Noise; a site with a WRITE of two words; then echoes with an unseen hash, with the hash that the
 * trend gives, and with a memo of the first. */
static const char echoes[] = "\x02\x0e"
                             "\x0e\xff\x05\0\0\0\0\0\0\0\x14\x03\x01\x71"
                             "\x01\x1b\0\0\0" CALL "\x81\x40\x07\x01\x02\x41\x40\x10"
                             "\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0"
                             "\x03\x23\x08\x02"
                             "\x03\x9c\x01\x20\x06\x01\x02\x01\x10\x10\x01"
                             "\x03\x01\0";

static void put_echoes(const void *bytes) {
    uint64_t identity = put_header(1, 0, BYTES(HEADER_START "\x01\x87\x01\x02\x03\0\0"));
    put_frame_after(identity, bytes, sizeof echoes - 1, 4, sizeof echoes - 1);
}

static void echoes_are_as_the_spec_says(void **state) {
    (void)state;
    put_echoes(echoes);
    struct tracefmt_reader *reader = open_trace("trace");
    assert_int_equal(first_event(reader)->ticks, 7);
    const struct tracefmt_event *event = first_event(reader);
    assert_true(event->ticks == 8 && event->wall_ns == 7 && event->register_hash == 5);
    assert_memory_equal(event->effects->data, ((uint64_t[]){1, 12}), 16);
    event = first_event(reader);
    assert_true(event->ticks == 8 && event->wall_ns == 0 && event->result == -1);
    assert_true(event->arguments[5] == 3 && event->task == 10 && event->register_hash == 0);
    assert_int_equal(event->effects->write.address, 72);
    assert_memory_equal(event->effects->data, ((int64_t[]){-1, 12}), 16);
    assert_int_equal(first_event(reader)->register_hash, 5);
    tracefmt_reader_close(reader);
}

static void any_echo_is_read_or_refused(void **state) {
    (void)state;
    uint64_t seed = 1;
    size_t accepted = 0, refused = 0;
    for (int round = 0; round < 2000; round++) {
        char bytes[sizeof echoes];
        memcpy(bytes, echoes, sizeof echoes);
        bytes[random_next(&seed) % (sizeof bytes - 1)] = (char)random_next(&seed);
        put_echoes(bytes);
        int64_t verdict = verify_trace("trace", NULL);
        accepted += verdict == 4;
        refused += verdict == -EBADMSG || verdict == -EPROTONOSUPPORT;
    }
    assert_true(accepted > 0 && refused > 0 && accepted + refused == 2000);
}

static int compare_hashes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

/* A plain sum of products would miss any two top bits. */
static void the_linear_hash_is_fixed_and_sees_any_two_bits(void **state) {
    (void)state;
    struct tracefmt_registers registers = {.flags = 0x400, .fs_base = 17, .gs_base = 18};
    for (size_t i = 0; i < 16; i++)
        registers.general[i] = (i + 1) * 0x100000001;
    uint64_t hashes[1 + 18 * 64] = {tracefmt_linear_hash(&registers)};
    assert_int_equal(hashes[0], 0xc1c2c9bc2d328feb);
    for (size_t bit = 0; bit + 1 < ARRAY_LENGTH(hashes); bit++) {
        struct tracefmt_registers other = registers;
        size_t i = bit / 64;
        *(i < 16    ? &other.general[i]
          : i == 16 ? &other.fs_base
                    : &other.gs_base) ^= 1UL << bit % 64;
        hashes[1 + bit] = tracefmt_linear_hash(&other);
    }
    qsort(hashes, ARRAY_LENGTH(hashes), sizeof *hashes, compare_hashes);
    for (size_t i = 1; i < ARRAY_LENGTH(hashes); i++)
        assert_int_not_equal(hashes[i - 1], hashes[i]);
}

static void the_register_hash_is_fixed(void **state) {
    (void)state;
    struct tracefmt_registers registers = {.flags = 0x400, .fs_base = 17, .gs_base = 18};
    for (size_t i = 0; i < 16; i++)
        registers.general[i] = i + 1;
    assert_int_equal(tracefmt_register_hash(&registers), 0x461c462e77ab0a);
    registers.pc = 1;
    registers.flags = UINT64_MAX;
    assert_int_equal(tracefmt_register_hash(&registers), 0x461c462e77ab0a);
    registers.flags = 0;
    assert_int_not_equal(tracefmt_register_hash(&registers), 0x461c462e77ab0a);
}

static void the_content_hash_is_fixed(void **state) {
    (void)state;
    char file[8195] = {[0] = 'a', [8194] = 'z'};
    put_file("source", file, sizeof file);
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    struct tracefmt_content content = add_path(writer, "source");
    finish_trace(writer);
    assert_true(exists("trace/file-83c2a54170d126e6409d2368f321c188"));

    uint8_t hashed[8 + 4096 + 8 + 3 + 8] = {[8] = 'a', [4114] = 'z'};
    memcpy(hashed + 4104, &(uint64_t){8192}, 8);
    memcpy(hashed + 4115, &(uint64_t){sizeof file}, 8);
    XXH128_hash_t expected = XXH3_128bits(hashed, sizeof hashed);
    assert_true(content.low == expected.low64 && content.high == expected.high64);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(fields_are_where_the_spec_says),
        TEST_IN_FOLDER(later_optional_parts_are_skipped),
        TEST_IN_FOLDER(later_required_parts_are_refused_by_name),
        TEST_IN_FOLDER(false_sizes_are_refused_despite_good_checksums),
        TEST_IN_FOLDER(any_record_is_read_or_refused),
        TEST_IN_FOLDER(echoes_are_as_the_spec_says),
        TEST_IN_FOLDER(any_echo_is_read_or_refused),
        cmocka_unit_test(the_linear_hash_is_fixed_and_sees_any_two_bits),
        cmocka_unit_test(the_register_hash_is_fixed),
        TEST_IN_FOLDER(the_content_hash_is_fixed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
