#include "header.h"

#include "envelope.h"
#include "fail.h"

#include <inttypes.h>

enum {
    KNOWN_INTERCEPTS = TRACEFMT_INTERCEPT_RDTSC | TRACEFMT_INTERCEPT_CPUID |
                       TRACEFMT_INTERCEPT_UNTRAPPED | TRACEFMT_INTERCEPT_VARIANCES |
                       TRACEFMT_INTERCEPT_COMPONENTS | TRACEFMT_INTERCEPT_TRAP_FLAG |
                       TRACEFMT_INTERCEPT_COMPACT
};

_Static_assert(sizeof(struct tracefmt_cpuid) == 24 && sizeof(struct tracefmt_reserved) == 32,
               "these tables are stored as they are in memory");

enum { FEATURE_RING = 1 << 16 };

static struct tf_envelope_kind kind_with(uint64_t features) {
    return (struct tf_envelope_kind){TF_HEADER_FILE, TF_HEADER_MAGIC, TF_BODY_MAX, features};
}

struct builder {
    struct tf_buffer buffer;
    bool failed;
};

static void add_bytes(struct builder *builder, const void *bytes, size_t size) {
    builder->failed |= !tf_buffer_add(&builder->buffer, bytes, size);
}

static void add_number(struct builder *builder, uint64_t value) {
    uint8_t bytes[TF_VARINT_MAX];
    add_bytes(builder, bytes, (size_t)(tf_put_varint(bytes, value) - bytes));
}

static void add_string(struct builder *builder, const char *string) {
    if (!string)
        string = "";
    add_bytes(builder, string, strlen(string) + 1);
}

static void add_table(struct builder *builder, const void *rows, size_t count, size_t row_size) {
    add_number(builder, count);
    add_bytes(builder, rows, count * row_size);
}

int tf_header_write(struct tf_folder *folder, const struct tracefmt_header *header,
                    struct tracefmt_error *error) {
    struct builder body = {0};
    add_string(&body, header->recorder);
    add_number(&body, header->command_count);
    for (size_t i = 0; i < header->command_count; i++)
        add_string(&body, header->command[i]);
    add_string(&body, header->directory);
    add_number(&body, header->start_ns);
    add_string(&body, header->counter);
    add_string(&body, header->event);
    add_number(&body, header->tick_kind);
    add_number(&body, header->intercepts);
    add_number(&body, header->cpu);
    add_number(&body, header->xcr0);
    add_table(&body, header->cpuid, header->cpuid_count, sizeof *header->cpuid);
    add_table(&body, header->reserved, header->reserved_count, sizeof *header->reserved);
    struct tf_envelope_kind header_file = kind_with(folder->is_ring ? FEATURE_RING : 0);
    int status = body.failed ? tf_fail_memory(error)
                             : tf_envelope_write(folder, &header_file, body.buffer.bytes,
                                                 body.buffer.size, &folder->identity, error);
    tf_buffer_free(&body.buffer);
    return status;
}

/* Returns an aligned copy, or NULL if memory ran out. */
static void *take_table(struct tf_cursor *body, size_t *count, size_t row_size) {
    *count = tf_take_at_most(body, tf_cursor_left(body) / row_size);
    void *rows = calloc(*count + 1, row_size);
    if (rows)
        tf_take_copy(body, rows, *count * row_size);
    return rows;
}

int tf_header_read(struct tf_folder *folder, struct tf_header *header,
                   struct tracefmt_error *error) {
    struct tf_envelope envelope;
    struct tf_envelope_kind header_file = kind_with(FEATURE_RING);
    int status = tf_envelope_read(folder, &header_file, &envelope, error);
    header->file = envelope.bytes;
    if (status < 0)
        return status;
    folder->identity = envelope.checksum;
    folder->is_ring = envelope.features & FEATURE_RING;

    struct tf_cursor *body = &envelope.body;
    struct tracefmt_header *fields = &header->fields;
    fields->format_version = TRACEFMT_VERSION;
    fields->recorder = tf_take_string(body);
    fields->command_count = tf_take_at_most(body, tf_cursor_left(body));
    fields->command = header->command = calloc(fields->command_count + 1, sizeof(char *));
    if (!header->command)
        return tf_fail_memory(error);
    for (size_t i = 0; i < fields->command_count; i++)
        header->command[i] = tf_take_string(body);
    fields->directory = tf_take_string(body);
    fields->start_ns = tf_take_varint(body);
    fields->counter = tf_take_string(body);
    fields->event = tf_take_string(body);
    uint64_t tick_kind = tf_take_varint(body);
    uint64_t intercepts = tf_take_varint(body);
    fields->cpu = (uint32_t)tf_take_at_most(body, UINT32_MAX);
    fields->xcr0 = tf_take_varint(body);
    fields->cpuid = header->cpuid = take_table(body, &fields->cpuid_count, sizeof *fields->cpuid);
    fields->reserved = header->reserved =
        take_table(body, &fields->reserved_count, sizeof *fields->reserved);

    if (!header->cpuid || !header->reserved)
        return tf_fail_memory(error);
    if (body->failed)
        return tf_fail_damaged(error, folder->path, TF_HEADER_FILE, TF_BODY_OFFSET,
                               "its fields are malformed");
    if (tick_kind > TRACEFMT_TICKS_EVENT)
        return tf_fail_newer(error, folder->path, "tick kind %" PRIu64, tick_kind);
    if (intercepts & ~(uint64_t)KNOWN_INTERCEPTS)
        return tf_fail_newer(error, folder->path, "the intercepts %#" PRIx64, intercepts);
    fields->tick_kind = (enum tracefmt_tick_kind)tick_kind;
    fields->intercepts = (uint32_t)intercepts;
    return 0;
}

void tf_header_free(struct tf_header *header) {
    free(header->file);
    free(header->command);
    free(header->cpuid);
    free(header->reserved);
}
