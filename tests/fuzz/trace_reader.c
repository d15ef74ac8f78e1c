// options: -runs=4000
/* Builds a trace from the input, with good checksums unless the input says otherwise, and reads it
 * in every way. The input is a byte of flags, then parts with "|||" between them: the bodies of
 * `header`, `summary` and `packed`, and then the records. An empty record ends a frame.
 * The body of `packed` also serves as that of a snapshot.
 * The third is the body of `index` instead if it starts with "I". With "O" it is a byte that counts
 * the events that the index covers, and then only its outline. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tracefmt.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include "base/alloc.h"
#include "cli/command.h"
#include "fuzz.h"
#include "outline/culprit.h"
#include "outline/index.h"

enum {
    CLOSED = 1,       /* There is a summary. */
    RAW_HEADER = 2,   /* The part is the whole file. */
    RAW_SUMMARY = 4,  /* The same. */
    RAW_EVENTS = 8,   /* The same, for all the remaining parts. */
    RAW_RECORDS = 16, /* Records bring their own sizes. */
    RAW_FRAMES = 32,  /* A record is a label's count and plain size, and then a zstd frame. */
    TORN = 64,        /* `events` lacks its last byte. */
    COPIED = 128,     /* Also write the events to another trace. That is slow. */
};

/* It comes with a `packed` of one byte, and sends the reader in search of its fingerprint. */
#define WRONG_FILE "file-00000000000000000000000000000001"

#define MANIFEST "snapshots/at-1-1"
#define CHUNK "snapshots/pages-00000000000000000000000000000001"

typedef VEC(uint8_t) bytes_t;
typedef VEC(uint64_t) digests_t;

struct part {
    const uint8_t *bytes;
    size_t size;
};

static char *trace, *copy;
static int folder;
static struct tracefmt_error failure;

static struct part next_part(struct part *input) {
    const uint8_t *end = memmem(input->bytes, input->size, "|||", 3);
    struct part part = {input->bytes, end ? (size_t)(end - input->bytes) : input->size};
    size_t used = end ? part.size + 3 : part.size;
    *input = (struct part){input->bytes + used, input->size - used};
    return part;
}

static void add(bytes_t *out, const void *bytes, size_t size) {
    if (size > 0)
        memcpy(vec_extend(out, size), bytes, size);
}

static void put_file(const char *name, const void *bytes, size_t size) {
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    REQUIRE(write(fd, bytes, size) == (ssize_t)size);
}

/* Returns the checksum. */
static uint64_t put_envelope(const char *name, const char *magic, struct part body, uint64_t seed) {
    bytes_t file = {0};
    add(&file, magic, 8);
    add(&file, (uint32_t[]){TRACEFMT_VERSION, body.size, 0, 0}, 16);
    add(&file, body.bytes, body.size);
    uint64_t checksum = XXH3_64bits_withSeed(file.items, file.count, seed);
    add(&file, &checksum, sizeof checksum);
    put_file(name, file.items, file.count);
    vec_free(&file);
    return checksum;
}

struct events {
    bytes_t file;
    uint64_t count, identity;
};

static void add_frame(struct events *events, uint64_t count, uint32_t plain_size,
                      struct part stored) {
    uint64_t label[6] = {0x28184d2a5e, events->count + 1, count, plain_size | stored.size << 32,
                         XXH3_64bits(stored.bytes, stored.size)};
    label[5] = XXH3_64bits_withSeed(label, 40, events->identity);
    add(&events->file, label, sizeof label);
    add(&events->file, stored.bytes, stored.size);
    events->count += count;
}

static void add_raw_frame(struct events *events, struct part part) {
    uint32_t claims[2];
    if (part.size < sizeof claims)
        return;
    memcpy(claims, part.bytes, sizeof claims);
    add_frame(events, claims[0], claims[1],
              (struct part){part.bytes + sizeof claims, part.size - sizeof claims});
}

static void add_frame_of_records(struct events *events, struct part *input, bool with_sizes) {
    bytes_t plain = {0};
    uint64_t count = 0;
    for (struct part record; (record = next_part(input)).size > 0; count++) {
        if (with_sizes)
            add(&plain, &record.size, sizeof(uint32_t));
        add(&plain, record.bytes, record.size);
    }
    size_t room = ZSTD_compressBound(plain.count);
    AUTO_FREE uint8_t *stored = alloc_zeroed(room);
    size_t size = ZSTD_compress(stored, room, plain.items, plain.count, 1);
    add_frame(events, count, plain.count, (struct part){stored, size});
    vec_free(&plain);
}

static void put_summary(struct part part, const struct events *events) {
    AUTO_FREE uint64_t *body = alloc_zeroed(part.size + 3 * sizeof *body);
    memcpy(body, part.bytes, part.size);
    /* Zeros in the input stand for the true size and count. */
    body[1] ^= events->file.count;
    body[2] ^= events->count;
    put_envelope("summary", "REPRSUM\n", (struct part){(uint8_t *)body, part.size},
                 events->identity);
}

/* If its last row has zeros for a checksum, it gets that of the one chunk. */
static void put_snapshot(struct part part, uint64_t identity) {
    enum { CHECKSUM_FROM_END = 48 };
    static const uint8_t plain[2 * TRACEFMT_PAGE_BYTES];
    uint8_t stored[64];
    size_t size = ZSTD_compress(stored, sizeof stored, plain, sizeof plain, 1);
    put_file(CHUNK, stored, size);
    AUTO_FREE uint8_t *body = alloc_copy(part.bytes, part.size);
    uint64_t checksum = XXH3_64bits_withSeed(stored, size, identity);
    for (size_t i = 0; part.size >= CHECKSUM_FROM_END && i < sizeof checksum; i++)
        body[part.size - CHECKSUM_FROM_END + i] ^= checksum >> 8 * i;
    put_envelope(MANIFEST, "REPRSNP\n", (struct part){body, part.size}, identity);
}

static void put_index(struct part part, uint64_t identity) {
    bytes_t body = {0};
    if (part.bytes[0] == 'O') {
        size_t size = part.size - 2, room = ZSTD_compressBound(size);
        add(&body, (uint64_t[10]){part.bytes[1], [9] = size}, 10 * sizeof(uint64_t));
        size = ZSTD_compress(vec_extend(&body, room), room, part.bytes + 2, size, 1);
        body.count -= room - size;
    } else {
        add(&body, part.bytes + 1, part.size - 1);
    }
    put_envelope("index", "REPRIDX\n", (struct part){body.items, body.count}, identity);
    vec_free(&body);
}

static void put_trace(unsigned flags, struct part input) {
    static const char *const names[] = {"header", "summary",  "packed", "events",
                                        "index",  WRONG_FILE, MANIFEST, CHUNK};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        unlinkat(folder, names[i], 0);
    struct part header = next_part(&input), summary = next_part(&input), packed = next_part(&input);
    struct events events = {0};
    if (flags & RAW_HEADER)
        put_file("header", header.bytes, header.size);
    else
        events.identity = put_envelope("header", "REPRISE\n", header, 0);
    if (flags & RAW_EVENTS)
        add(&events.file, input.bytes, input.size);
    while (!(flags & RAW_EVENTS) && input.size > 0)
        if (flags & RAW_FRAMES)
            add_raw_frame(&events, next_part(&input));
        else
            add_frame_of_records(&events, &input, !(flags & RAW_RECORDS));
    events.file.count -= (flags & TORN) && events.file.count > 0;
    put_file("events", events.file.items, events.file.count);
    if (flags & RAW_SUMMARY)
        put_file("summary", summary.bytes, summary.size);
    else if (flags & CLOSED)
        put_summary(summary, &events);
    if (packed.size > 1 && (packed.bytes[0] == 'I' || packed.bytes[0] == 'O'))
        put_index(packed, events.identity);
    else if (packed.size > 0)
        put_envelope("packed", "REPRPAK\n", packed, events.identity);
    if (packed.size > 0)
        put_snapshot(packed, events.identity);
    if (packed.size == 1)
        put_file(WRONG_FILE, "wrong", 5);
    vec_free(&events.file);
}

static uint64_t digest_of(const struct tracefmt_event *event) {
    uint64_t fields[] = {event->number,        event->kind,    event->reach, event->task,
                         event->ticks,         event->pc,      event->code,  event->arrivals,
                         event->register_hash, event->wall_ns, event->result};
    uint64_t digest = XXH3_64bits(fields, sizeof fields);
    digest = XXH3_64bits_withSeed(event->arguments, sizeof event->arguments, digest);
    if (event->registers)
        digest = XXH3_64bits_withSeed(event->registers, sizeof *event->registers, digest);
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        digest = XXH3_64bits_withSeed(effect->words, sizeof effect->words, digest + effect->kind);
        digest = XXH3_64bits_withSeed(effect->data, effect->size, digest);
    }
    return digest;
}

/* Gives each event to `writer`, if there is one. Returns how the reading ended. */
static int read_all(struct tracefmt_reader *reader, struct tracefmt_writer *writer,
                    digests_t *digests) {
    const struct tracefmt_event *event;
    int status;
    while ((status = tracefmt_reader_next(reader, &event, &failure)) > 0) {
        vec_push(digests, digest_of(event));
        REQUIRE(!writer || tracefmt_writer_append(writer, event, &failure) == 0);
    }
    return status;
}

static void require_events(struct tracefmt_reader *reader, const digests_t *digests) {
    const struct tracefmt_event *event;
    for (size_t number = digests->count; number > 0; number /= 2) {
        REQUIRE(tracefmt_reader_seek(reader, number, &failure) == 0);
        for (size_t i = number - 1; i < digests->count; i++)
            REQUIRE(tracefmt_reader_next(reader, &event, &failure) == 1 &&
                    digest_of(event) == digests->items[i]);
    }
}

/* Taking the events in runs, or from another thread, changes nothing. */
static void require_same_in_runs(struct tracefmt_reader *reader, const digests_t *digests,
                                 int ending, bool reads_ahead) {
    if (tracefmt_reader_seek(reader, 1, &failure) < 0)
        return;
    if (reads_ahead)
        tracefmt_reader_read_ahead(reader);
    const struct tracefmt_event *event;
    struct tracefmt_repeat repeats[3];
    size_t done = 0;
    int status;
    while ((status = tracefmt_reader_next(reader, &event, &failure)) > 0) {
        REQUIRE(done < digests->count && digest_of(event) == digests->items[done++]);
        done += tracefmt_reader_repeats(reader, repeats, ARRAY_LENGTH(repeats), UINT8_MAX);
    }
    REQUIRE(status == ending && done == digests->count);
}

static void check_copy(struct tracefmt_writer *writer, const digests_t *digests) {
    struct tracefmt_reader *reader;
    REQUIRE(tracefmt_writer_close(writer, true, &failure) == 0);
    REQUIRE(tracefmt_reader_open(copy, &reader, &failure) == 0);
    require_events(reader, digests);
    tracefmt_reader_close(reader);
    REQUIRE(tracefmt_remove(copy, &failure) == 0);
}

static void check_reader(struct tracefmt_reader *reader, bool is_copied) {
    struct tracefmt_writer *writer = NULL;
    const struct tracefmt_header *header = tracefmt_reader_header(reader);
    REQUIRE(!is_copied || tracefmt_writer_create(copy, NULL, header, &writer, &failure) == 0);
    digests_t digests = {0};
    int status = read_all(reader, writer, &digests);
    REQUIRE(status == 0 || status == -EBADMSG || status == -EPROTONOSUPPORT);
    require_events(reader, &digests);
    require_same_in_runs(reader, &digests, status, false);
    require_same_in_runs(reader, &digests, status, true);
    int beyond = tracefmt_reader_seek(reader, digests.count + 2, &failure);
    REQUIRE(status < 0 || beyond == -ERANGE);
    struct tracefmt_summary summary;
    if (tracefmt_reader_verify(reader, &summary, &failure) == 0)
        REQUIRE(status == 0 && summary.events == digests.count);
    if (writer)
        check_copy(writer, &digests);
    vec_free(&digests);
}

static void check_snapshots(void) {
    struct tracefmt_snapshot_list list;
    struct tracefmt_snapshot *snapshot;
    REQUIRE(tracefmt_snapshot_list(trace, &list, &failure) == 0);
    bool opens =
        list.count > 0 && tracefmt_snapshot_open(trace, list.labels, &snapshot, &failure) == 0;
    REQUIRE(opens == (tracefmt_snapshot_verify(trace, &failure) == 1));
    const struct tracefmt_event *event;
    while (opens && tracefmt_snapshot_next(snapshot, &event, &failure) > 0)
        digest_of(event);
    if (opens)
        tracefmt_snapshot_close(snapshot);
    tracefmt_snapshot_list_free(&list);
}

static void run_command(const char *name, const char *format) {
    const char *words[] = {name, trace, format, NULL};
    const struct command *command;
    struct arguments arguments;
    REQUIRE(command_find(name, &command) == 0);
    REQUIRE(arguments_parse(command, format ? 3 : 2, (char **)words, &arguments) == 0);
    command->run(&arguments);
    arguments_free(&arguments);
}

/* Whatever was loaded or read can be saved, and then loads. */
static void check_outline(void) {
    struct tracefmt_reader *reader;
    struct outline outline = {0};
    REQUIRE(tracefmt_reader_open_locked(trace, &reader, &failure) == 0);
    if (index_load(&outline, reader) == 0 && index_save_read(&outline, reader) == 0) {
        REQUIRE(index_verify(reader) == 0);
        culprit_find(&outline);
        times_at_event(&outline.times, reader, 2);
    }
    outline_free(&outline);
    tracefmt_reader_close(reader);
}

static void make_folder(void) {
    trace = alloc_printf("%s/reprise-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    REQUIRE(mkdtemp(trace));
    copy = alloc_printf("%s/copy", trace);
    folder = open(trace, O_RDONLY | O_DIRECTORY);
    REQUIRE(mkdirat(folder, TRACEFMT_DEBUG, 0700) == 0);
    REQUIRE(mkdirat(folder, "snapshots", 0700) == 0);
    put_file(TRACEFMT_DEBUG "/a", "text", 4);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!trace)
        make_folder();
    if (size == 0)
        return 0;
    put_trace(data[0], (struct part){data + 1, size - 1});
    struct tracefmt_reader *reader;
    if (tracefmt_reader_open(trace, &reader, &failure) < 0)
        return 0;
    check_reader(reader, data[0] & COPIED);
    tracefmt_reader_close(reader);
    check_snapshots();
    static const char *const commands_run[][2] = {
        {"info"}, {"info", "--json"}, {"ps"}, {"ps", "--json"}, {"dump", "-v"}, {"dump", "--json"}};
    for (size_t i = 0; i < ARRAY_LENGTH(commands_run); i++)
        run_command(commands_run[i][0], commands_run[i][1]);
    check_outline();
    return 0;
}
