/* Takes any bytes for what gdb sends: as a stream of packets, as the fields of one, and as a
 * breakpoint's condition. Whatever is written into a packet must also be read back unchanged. */
#include <string.h>

#include "base/alloc.h"
#include "fuzz.h"
#include "gdb/condition.h"
#include "gdb/packet.h"

static bool holds(const byte_buffer *buffer, const void *bytes, size_t size) {
    return buffer->count == size && (size == 0 || memcmp(buffer->items, bytes, size) == 0);
}

static void scan_one(struct scanner *scanner, uint8_t choice) {
    byte_buffer bytes = {0};
    struct scanner field;
    switch (choice % 7) {
    case 0:
        scan_number(scanner);
        break;
    case 1:
        field = scan_field(scanner, ';');
        REQUIRE(field.next <= field.end && field.end <= scanner->next);
        break;
    case 2:
        scan_hex(scanner, &bytes);
        break;
    case 3:
        free(scan_hex_text(scanner));
        break;
    case 4:
        scan_thread_id(scanner);
        break;
    case 5:
        if (!scan_accept(scanner, "vCont;"))
            scan_expect(scanner, ",");
        break;
    default:
        scan_binary(scanner, &bytes);
    }
    vec_free(&bytes);
}

/* The first few bytes choose which fields to read the rest as. */
static void scan_fields(const char *body, size_t size) {
    enum { FIELDS = 4 };
    if (size < FIELDS)
        return;
    AUTO_FREE char *exact = alloc_copy(body, size); /* So that reading past the end is seen. */
    struct scanner scanner = {.next = exact + FIELDS, .end = exact + size};
    for (int i = 0; i < FIELDS; i++) {
        struct scanner before = scanner;
        scan_one(&scanner, body[i]);
        REQUIRE(scanner.next >= before.next && scanner.next <= scanner.end);
        REQUIRE(scanner.failed || !before.failed);
    }
}

static void decode_stream(const char *stream, size_t size) {
    struct packet_decoder decoder = {0};
    for (size_t i = 0; i < size; i++) {
        if (packet_decode(&decoder, stream[i]) == PACKET_WHOLE)
            scan_fields(decoder.body.items, decoder.body.count);
        REQUIRE(decoder.body.count <= PACKET_LIMIT);
    }
    vec_free(&decoder.body);
}

static void send_and_receive(const char *bytes, size_t size) {
    byte_buffer body = {0}, wire = {0}, from_hex = {0}, from_binary = {0};
    put_hex(&body, bytes, size);
    put_raw(&body, ":", 1);
    put_binary(&body, bytes, size);
    packet_frame(&wire, body.items, body.count);
    struct packet_decoder decoder = {0};
    for (size_t i = 0; i < wire.count; i++)
        REQUIRE(packet_decode(&decoder, wire.items[i]) ==
                (i + 1 < wire.count ? PACKET_NOTHING : PACKET_WHOLE));
    struct scanner scanner = {.next = decoder.body.items,
                              .end = decoder.body.items + decoder.body.count};
    scan_hex(&scanner, &from_hex);
    scan_expect(&scanner, ":");
    scan_binary(&scanner, &from_binary);
    REQUIRE(scan_finished(&scanner));
    REQUIRE(holds(&from_hex, bytes, size) && holds(&from_binary, bytes, size));
    byte_buffer *buffers[] = {&body, &wire, &from_hex, &from_binary, &decoder.body};
    for (size_t i = 0; i < ARRAY_LENGTH(buffers); i++)
        vec_free(buffers[i]);
}

static bool read_register(void *context, unsigned number, uint64_t *value) {
    (void)context;
    *value = (uint64_t)INT64_MIN >> number % 64;
    return number < 64;
}

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *value) {
    (void)context;
    REQUIRE(size >= 1 && size <= sizeof *value);
    *value = ~address >> 8 * (sizeof *value - size);
    return address != 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = (const char *)data;
    decode_stream(text, size);
    scan_fields(text, size);
    send_and_receive(text, size);
    condition_may_be_true(data, size,
                          &(struct condition_subject){read_register, read_memory, NULL});
    return 0;
}
