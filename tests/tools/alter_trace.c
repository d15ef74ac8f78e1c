/* Usage: alter_trace FROM TO CHANGE [EVENT [SEED]]
 * Copies a trace with one thing changed. Every checksum is right, so only replay can tell. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tracefmt.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "translate/features.h"

static struct tracefmt_error error;

static void require(bool condition, const char *failure) {
    if (condition)
        return;
    fprintf(stderr, "alter_trace: %s\n", failure);
    exit(1);
}

static void add_tick(struct tracefmt_event *event) {
    event->ticks++;
}

static void drop_tick(struct tracefmt_event *event) {
    event->ticks--;
}

static void flip_hash_bit(struct tracefmt_event *event) {
    event->register_hash ^= 1;
}

static void flip_input_bit(struct tracefmt_event *event) {
    static struct tracefmt_effect effects[8];
    static uint8_t data[256];
    require(event->effect_count <= ARRAY_LENGTH(effects), "the event has too many effects");
    event->effects = memcpy(effects, event->effects, event->effect_count * sizeof *effects);
    for (struct tracefmt_effect *effect = effects; effect < effects + event->effect_count; effect++)
        if (effect->kind == TRACEFMT_EFFECT_WRITE && effect->size <= sizeof data) {
            effect->data = memcpy(data, effect->data, effect->size);
            data[0] ^= 1;
            return;
        }
    require(false, "the event has no short input");
}

static unsigned short random_state[3];

static uint64_t draw(uint64_t limit) {
    return (uint64_t)nrand48(random_state) * limit >> 31;
}

static uint64_t odd_number(uint64_t old) {
    const uint64_t choices[] = {
        0,          1,         old + 1,  old - 1,   old + 4096, old ^ 1ULL << draw(64),
        1ULL << 47, INT64_MAX, -4096ULL, UINT64_MAX};
    return choices[draw(ARRAY_LENGTH(choices))];
}

/* Leaves the ticks alone, since any number of them is a fair thing to wait for. */
static void make_nonsense(struct tracefmt_event *event) {
    static struct tracefmt_effect *effects;
    size_t count = event->effect_count;
    event->effects = effects = count ? alloc_copy(event->effects, count * sizeof *effects) : NULL;
    struct tracefmt_effect *effect = count ? &effects[draw(count)] : NULL;
    uint64_t choice = draw(count ? 12 : 3);
    if (choice == 0) {
        event->kind = draw(TRACEFMT_EVENT_KINDS);
        event->code %=
            event->kind == TRACEFMT_EVENT_INSTRUCTION ? TRACEFMT_INSTRUCTIONS : UINT64_MAX;
    } else if (choice == 1) {
        event->reach = draw(TRACEFMT_REACHES);
    } else if (choice == 2) {
        event->task = (uint32_t)odd_number(event->task);
    } else if (choice == 3) {
        memmove(effect, effect + 1, (effects + --event->effect_count - effect) * sizeof *effect);
    } else if (choice == 4) {
        *effect = effects[draw(count)];
    } else if (choice <= 7) {
        static const struct tracefmt_registers zeros;
        effect->kind = draw(TRACEFMT_EFFECT_KINDS);
        if (effect->kind == TRACEFMT_EFFECT_REGISTERS || effect->kind == TRACEFMT_EFFECT_SPAWN) {
            effect->data = &zeros;
            effect->size = sizeof zeros;
        }
    } else {
        uint64_t *word = &effect->words[draw(1 + draw(TRACEFMT_EFFECT_WORDS))];
        *word = odd_number(*word);
    }
}

/* No CPU has both XOP and AVX-512. */
static void add_needs(struct tracefmt_event *event) {
    static struct tracefmt_effect *effects;
    effects = alloc_zeroed((event->effect_count + 1) * sizeof *effects);
    for (size_t i = 0; i < event->effect_count; i++)
        effects[i] = event->effects[i];
    effects[event->effect_count++] = (struct tracefmt_effect){
        .kind = TRACEFMT_EFFECT_CPU_NEEDS, .cpu_needs.features = FEATURE(XOP) | FEATURE(AVX512F)};
    event->effects = effects;
}

static void change_model(struct tracefmt_cpuid *row) {
    row->eax ^= row->leaf == 1 ? 0x10 : 0;
}

static void move_avx_state(struct tracefmt_cpuid *row) {
    row->ebx += row->leaf == 0xd && row->subleaf == 2 ? 64 : 0;
}

/* XOP, AVX-512 and AMX. */
static void add_features(struct tracefmt_cpuid *row) {
    row->ecx |= row->leaf == 0x80000001 ? 1 << 11 : 0;
    row->ebx |= row->leaf == 7 && row->subleaf == 0 ? 1 << 16 : 0;
    row->edx |= row->leaf == 7 && row->subleaf == 0 ? 1 << 24 : 0;
}

/* The other vendor's MXCSR_MASK, and PKRU further on. */
static void change_saves(struct tracefmt_cpuid *row) {
    row->ecx ^= row->leaf == 0x80000001 ? 1 << 7 : 0;
    row->ebx += row->leaf == 0xd && row->subleaf == 9 ? 64 : 0;
}

static void change_vendor(struct tracefmt_cpuid *row) {
    change_model(row);
    change_saves(row);
    row->ebx ^= row->leaf == 0;
}

static void raise_version(const char *trace) {
    enum { VERSION_OFFSET = 8 };
    AUTO_FREE char *path = alloc_printf("%s/header", trace), *bytes = NULL;
    size_t size;
    require(file_read_all(path, &bytes, &size) == 0, error_message());
    bytes[VERSION_OFFSET]++;
    uint64_t checksum = XXH3_64bits(bytes, size - sizeof checksum);
    memcpy(bytes + size - sizeof checksum, &checksum, sizeof checksum);
    unlink(path);
    AUTO_CLOSE int fd = creat(path, 0600);
    require(write(fd, bytes, size) == (ssize_t)size, "cannot write the header");
}

static const struct change {
    const char *name;
    void (*of_event)(struct tracefmt_event *event);
    void (*of_cpuid)(struct tracefmt_cpuid *row);
    void (*of_folder)(const char *trace);
} changes[] = {
    {"add-tick", .of_event = add_tick},           {"drop-tick", .of_event = drop_tick},
    {"input", .of_event = flip_input_bit},        {"cpu-model", .of_cpuid = change_model},
    {"xsave-layout", .of_cpuid = move_avx_state}, {"cpu-features", .of_cpuid = add_features},
    {"version", .of_folder = raise_version},      {"nonsense", .of_event = make_nonsense},
    {"cpu-needs", .of_event = add_needs},         {"cpu-vendor", .of_cpuid = change_vendor},
    {"cpu-saves", .of_cpuid = change_saves},      {"hash", .of_event = flip_hash_bit},
};

static struct tracefmt_writer *start_copy(struct tracefmt_header header, const char *path,
                                          const struct change *change) {
    AUTO_FREE struct tracefmt_cpuid *rows =
        alloc_copy(header.cpuid, header.cpuid_count * sizeof *rows);
    for (size_t i = 0; change->of_cpuid && i < header.cpuid_count; i++)
        change->of_cpuid(&rows[i]);
    header.cpuid = rows;
    struct tracefmt_writer *writer;
    require(tracefmt_writer_create(path, NULL, &header, &writer, &error) == 0, error.message);
    return writer;
}

static void copy_file(struct tracefmt_reader *reader, struct tracefmt_writer *writer,
                      struct tracefmt_content content) {
    if (!content.low && !content.high)
        return;
    AUTO_CLOSE int fd = tracefmt_reader_open_file(reader, content, &error);
    struct stat status;
    require(fd >= 0 && fstat(fd, &status) == 0 &&
                tracefmt_writer_add_file(writer, fd, status.st_size, &content, &error) == 0,
            error.message);
}

int main(int argc, char **argv) {
    require(argc >= 4, "usage: alter_trace FROM TO CHANGE [EVENT [SEED]]");
    const struct change *change = changes;
    while (strcmp(change->name, argv[3]) != 0)
        require(++change < changes + ARRAY_LENGTH(changes), "unknown change");
    uint64_t chosen = argc > 4 ? strtoull(argv[4], NULL, 10) : 0;
    uint64_t seed = argc > 5 ? XXH3_64bits(argv[5], strlen(argv[5])) : 0;
    memcpy(random_state, &seed, sizeof random_state);

    struct tracefmt_reader *reader;
    require(tracefmt_reader_open(argv[1], &reader, &error) == 0, error.message);
    struct tracefmt_writer *writer = start_copy(*tracefmt_reader_header(reader), argv[2], change);
    int more;
    for (const struct tracefmt_event *next;
         (more = tracefmt_reader_next(reader, &next, &error)) > 0;) {
        struct tracefmt_event event = *next;
        for (size_t i = 0; i < event.effect_count; i++)
            if (event.effects[i].kind == TRACEFMT_EFFECT_OBJECT)
                copy_file(reader, writer, event.effects[i].object.content);
        if (change->of_event && event.number == chosen)
            change->of_event(&event);
        require(tracefmt_writer_append(writer, &event, &error) == 0, error.message);
    }
    require(more == 0 && tracefmt_writer_close(writer, true, &error) == 0, error.message);
    tracefmt_reader_close(reader);
    if (change->of_folder)
        change->of_folder(argv[2]);
}
