/* Whatever is written is read back. */
#include "tracefmt_support.h"

#include <signal.h>
#include <sys/time.h>
#include <xxhash.h>

enum { POOL_SIZE = 3 << 20, EFFECTS_MAX = 5, EVENTS = 30000, SORTS = 20 };

struct sample {
    struct tracefmt_event event;
    struct tracefmt_registers registers;
    struct tracefmt_effect effects[EFFECTS_MAX];
};

/* Often zero, and otherwise of any width or sign. */
static uint64_t any_number(uint64_t *seed) {
    uint64_t choice = random_next(seed), number = random_next(seed) >> (choice >> 58);
    return choice % 4 == 0 ? 0 : choice % 4 == 1 ? ~number : number;
}

static void fill_numbers(uint64_t *seed, uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        numbers[i] = any_number(seed);
}

static void make_effect(uint64_t *seed, const uint8_t *pool, struct tracefmt_effect *effect) {
    effect->kind = random_next(seed) % TRACEFMT_EFFECT_KINDS;
    fill_numbers(seed, effect->words, TRACEFMT_EFFECT_WORDS);
    effect->size = random_next(seed) % 10000 ? any_number(seed) % 300 : POOL_SIZE;
    if (effect->kind == TRACEFMT_EFFECT_REGISTERS || effect->kind == TRACEFMT_EFFECT_SPAWN)
        effect->size = sizeof(struct tracefmt_registers);
    effect->data = pool + random_next(seed) % (POOL_SIZE - effect->size + 1);
}

static void make_sample(uint64_t *seed, const uint8_t *pool, struct sample *sample) {
    struct tracefmt_event *event = &sample->event;
    event->kind = random_next(seed) % TRACEFMT_EVENT_KINDS;
    event->reach = random_next(seed) % TRACEFMT_REACHES;
    event->task = (uint32_t)any_number(seed);
    event->ticks = any_number(seed);
    event->pc = any_number(seed);
    event->arrivals = any_number(seed);
    event->register_hash = any_number(seed);
    event->wall_ns = any_number(seed);
    event->code = any_number(seed);
    if (event->kind == TRACEFMT_EVENT_INSTRUCTION)
        event->code %= TRACEFMT_INSTRUCTIONS;
    event->result = (int64_t)any_number(seed);
    fill_numbers(seed, event->arguments, 6);
    memcpy(&sample->registers, pool + random_next(seed) % 1000, sizeof sample->registers);
    event->registers = random_next(seed) % 4 ? NULL : &sample->registers;
    event->effects = sample->effects;
    event->effect_count = random_next(seed) % (EFFECTS_MAX + 1);
    for (size_t i = 0; i < event->effect_count; i++)
        make_effect(seed, pool, &sample->effects[i]);
}

static void assert_same_event(const struct tracefmt_event *a, const struct tracefmt_event *b) {
    assert_true(a->kind == b->kind && a->reach == b->reach && a->task == b->task);
    assert_true(a->ticks == b->ticks && a->pc == b->pc && a->arrivals == b->arrivals);
    assert_true(a->register_hash == b->register_hash && a->wall_ns == b->wall_ns);
    assert_true(a->code == b->code && a->result == b->result);
    assert_memory_equal(a->arguments, b->arguments, sizeof a->arguments);
    assert_int_equal(!a->registers, !b->registers);
    if (a->registers && b->registers)
        assert_memory_equal(a->registers, b->registers, sizeof *a->registers);
    assert_int_equal(a->effect_count, b->effect_count);
    for (size_t i = 0; i < a->effect_count; i++) {
        const struct tracefmt_effect *x = &a->effects[i], *y = &b->effects[i];
        assert_true(x->kind == y->kind && x->size == y->size);
        assert_memory_equal(x->words, y->words, sizeof x->words);
        assert_int_equal(memcmp(x->data, y->data, x->size), 0);
    }
}

static void ignore_signal(int number) {
    (void)number;
}

static void random_events_survive_a_storm_of_signals(void **state) {
    (void)state;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    AUTO_FREE uint8_t *pool = random_bytes(POOL_SIZE);
    struct sample sample;
    uint64_t seed = 1;
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    for (int i = 0; i < EVENTS; i++) {
        make_sample(&seed, pool, &sample);
        append(writer, sample.event);
        if (i % 7001 == 0)
            assert_ok(tracefmt_writer_flush(writer, &failure));
    }
    finish_trace(writer);

    seed = 1;
    struct tracefmt_reader *reader = open_trace("trace");
    const struct tracefmt_event *event;
    for (int i = 0; i < EVENTS; i++) {
        if (i == EVENTS / 4)
            tracefmt_reader_read_ahead(reader);
        make_sample(&seed, pool, &sample);
        assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
        assert_int_equal(event->number, i + 1);
        assert_same_event(event, &sample.event);
    }
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 0);
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 0);
    tracefmt_reader_close(reader);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

/* Changes a little of one of a few events, or now and then makes it anew. */
static const struct tracefmt_event *vary(uint64_t *seed, const uint8_t *pool,
                                         struct sample samples[SORTS]) {
    struct sample *sample = &samples[random_next(seed) % SORTS];
    struct tracefmt_event *event = &sample->event;
    if (!event->effects || random_next(seed) % 100 == 0) {
        make_sample(seed, pool, sample);
        event->code %= TRACEFMT_INSTRUCTIONS;
        sample->effects->kind =
            random_next(seed) % 2 ? TRACEFMT_EFFECT_WRITE : sample->effects->kind;
    }
    struct tracefmt_effect *effect = &sample->effects[random_next(seed) % 2];
    uint64_t *numbers[] = {&event->ticks,
                           &event->arrivals,
                           &event->wall_ns,
                           &event->arguments[5],
                           (uint64_t *)&event->result,
                           &effect->words[5],
                           &sample->registers.gs_base,
                           &event->register_hash};
    *numbers[random_next(seed) % ARRAY_LENGTH(numbers)] = any_number(seed);
    event->task ^= random_next(seed) % 8 == 0;
    event->pc += event->reach > TRACEFMT_REACH_STOP;
    event->register_hash += random_next(seed) % 3;
    if (event->registers && random_next(seed) % 8)
        event->register_hash = tracefmt_linear_hash(event->registers);
    effect->data = pool + random_next(seed) % 4;
    if (effect->kind == TRACEFMT_EFFECT_WRITE)
        effect->size = random_next(seed) % 4 * 8;
    return event;
}

static void similar_events_survive_as_echoes(void **state) {
    (void)state;
    enum { COUNT = 100000 };
    AUTO_FREE uint8_t *pool = random_bytes(POOL_SIZE + 4); /* vary() shifts the data. */
    struct sample written[SORTS] = {0}, expected[SORTS] = {0};
    uint64_t seed = 1;
    struct tracefmt_writer *writer = start_compact_trace("trace");
    for (int i = 0; i < COUNT; i++)
        append(writer, *vary(&seed, pool, written));
    finish_trace(writer);

    seed = 1;
    struct tracefmt_reader *reader = open_trace("trace");
    const struct tracefmt_event *event;
    for (int i = 1; i <= COUNT; i++) {
        if (i % 4999 == 0)
            assert_ok(tracefmt_reader_seek(reader, i / 2, &failure)
                          ?: tracefmt_reader_seek(reader, i, &failure));
        if (i % 7001 == 0)
            tracefmt_reader_read_ahead(reader);
        if (i % 7001 == 100)
            assert_ok(tracefmt_reader_seek(reader, i, &failure));
        assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
        assert_int_equal(event->number, i);
        assert_same_event(event, vary(&seed, pool, expected));
    }
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 0);
    tracefmt_reader_close(reader);
}

static void append_as_repeat(struct tracefmt_writer *writer, struct tracefmt_event event,
                             size_t size, const struct tracefmt_repeat *repeats, size_t count) {
    struct tracefmt_effect write = {.write.address = 64, .data = repeats->words, .size = size};
    event.ticks = repeats->ticks;
    event.register_hash = repeats->register_hash;
    event.effects = &write;
    event.effect_count = size > 0;
    append(writer, event);
    assert_ok(tracefmt_writer_repeat(writer, &event, repeats + 1, count - 1, &failure));
}

static uint64_t hash_events(const char *trace) {
    size_t size;
    AUTO_FREE char *path = alloc_printf("%s/events", trace), *bytes = get_file(path, &size);
    return XXH3_64bits(bytes, size);
}

static void repeats_are_ordinary_events(void **state) {
    (void)state;
    enum { COUNT = 70000, MOST_TICKS = 200 };
    AUTO_FREE struct tracefmt_repeat *repeats = alloc_zeroed(COUNT * sizeof *repeats);
    uint64_t seed = 1;
    for (uint64_t i = 0; i < COUNT; i++)
        repeats[i] = (struct tracefmt_repeat){
            i / 3 % 256, 99 * i + random_next(&seed) % 9 / 7, {i / 50, any_number(&seed)}};
    const struct tracefmt_event call = {.kind = TRACEFMT_EVENT_SYSCALL, .task = 5, .result = -1};
    for (size_t size = 0; size <= sizeof repeats->words; size += sizeof(uint64_t)) {
        AUTO_FREE char *runs = alloc_printf("runs%zu", size), *singles = alloc_printf("%zu", size);
        struct tracefmt_writer *writer = start_compact_trace(runs);
        /* Short runs are encoded on another thread, and a long one on this. */
        for (size_t done = 0, count; done < COUNT; done += count)
            append_as_repeat(writer, call, size, repeats + done,
                             count = done < COUNT / 2 ? 1 + done % 300 : COUNT - done);
        finish_trace(writer);
        writer = start_compact_trace(singles);
        for (size_t i = 0; i < COUNT; i++)
            append_as_repeat(writer, call, size, repeats + i, 1);
        finish_trace(writer);
        assert_int_equal(hash_events(runs), hash_events(singles));
        assert_int_equal(verify_trace(runs, NULL), COUNT);

        struct tracefmt_reader *reader = open_trace(runs);
        const struct tracefmt_event *event;
        size_t done = 0, in_runs = 0;
        while (tracefmt_reader_next(reader, &event, &failure) > 0) {
            assert_int_equal(event->register_hash, repeats[done].register_hash);
            if (size > 0)
                assert_memory_equal(event->effects->data, repeats[done].words, size);
            assert_int_equal(event->number, ++done);
            struct tracefmt_repeat got[50];
            size_t count = tracefmt_reader_repeats(reader, got, ARRAY_LENGTH(got), MOST_TICKS);
            for (size_t i = 0; i < count; i++, in_runs++) {
                assert_true(got[i].ticks <= MOST_TICKS);
                assert_memory_equal(&got[i], &repeats[done++], 2 * sizeof(uint64_t) + size);
            }
            if (done > COUNT / 2)
                tracefmt_reader_read_ahead(reader);
        }
        assert_true(done == COUNT && in_runs > COUNT / 2);
        tracefmt_reader_close(reader);
    }
}

static void an_event_may_exceed_the_queue(void **state) {
    (void)state;
    size_t size = 40 << 20;
    AUTO_FREE void *data = random_bytes(size);
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    append_effect(writer, TRACEFMT_EVENT_SYSCALL, 1,
                  (struct tracefmt_effect){.data = data, .size = size});
    append(writer, (struct tracefmt_event){.pc = 7});
    finish_trace(writer);

    struct tracefmt_reader *reader = open_trace("trace");
    const struct tracefmt_event *event;
    tracefmt_reader_read_ahead(reader);
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
    assert_int_equal(event->effects[0].size, size);
    assert_int_equal(memcmp(event->effects[0].data, data, size), 0);
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
    assert_int_equal(event->pc, 7);
    tracefmt_reader_close(reader);
}

static void staged_data_reads_whole_or_in_pieces(void **state) {
    (void)state;
    enum { SIZE = 12 << 20, HELD = 100, ZEROS = 4096 };
    AUTO_FREE uint8_t *bytes = random_bytes(SIZE);
    memset(bytes + SIZE - ZEROS, 0, ZEROS);
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    assert_ok(tracefmt_writer_stage(writer, 0, bytes, SIZE - ZEROS, &failure));
    assert_ok(tracefmt_writer_stage(writer, SIZE - ZEROS, bytes + SIZE - ZEROS, ZEROS, &failure));
    const struct tracefmt_effect effects[] = {
        {.kind = TRACEFMT_EFFECT_WRITE, .data = bytes, .size = HELD, .rest = {SIZE - HELD, HELD}},
        {.kind = TRACEFMT_EFFECT_OUTPUT_DATA, .rest.size = SIZE},
        {.kind = TRACEFMT_EFFECT_NOTE, .data = bytes, .size = HELD},
    };
    append(writer, (struct tracefmt_event){
                       .wall_ns = 5, .register_hash = 6, .effects = effects, .effect_count = 3});
    finish_trace(writer);

    for (int abridged = 0; abridged < 2; abridged++) {
        struct tracefmt_reader *reader;
        const struct tracefmt_event *event;
        assert_ok((abridged ? tracefmt_reader_open_abridged
                            : tracefmt_reader_open)("trace", &reader, &failure));
        assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
        for (size_t i = event->effect_count; i-- > 0;) {
            const struct tracefmt_effect *effect = &event->effects[i];
            struct tracefmt_piece piece = {0};
            while (tracefmt_effect_next_piece(effect, &piece, &failure) > 0)
                assert_int_equal(memcmp(piece.bytes, bytes + piece.offset, piece.size), 0);
            assert_int_equal(piece.offset, effects[i].size + effects[i].rest.size);
            assert_int_equal(effect->rest.size > 0, abridged && effects[i].rest.size);
        }
        tracefmt_reader_close(reader);
    }
}

static void the_header_survives(void **state) {
    (void)state;
    struct tracefmt_header header = {
        .recorder = "reprise 1",
        .command = (const char *[]){"a b", "", "\xff\n"},
        .command_count = 3,
        .directory = "/here",
        .start_ns = UINT64_MAX,
        .counter = "pmu",
        .event = "r5100d1",
        .tick_kind = TRACEFMT_TICKS_EVENT,
        .intercepts = TRACEFMT_INTERCEPT_RDTSC | TRACEFMT_INTERCEPT_UNTRAPPED,
        .cpu = 300,
        .xcr0 = 0x2e7,
        .cpuid = (struct tracefmt_cpuid[]){{1, 2, 3, 4, 5, 6}, {7, 8, 9, 10, 11, UINT32_MAX}},
        .cpuid_count = 2,
        .reserved = &(struct tracefmt_reserved){1, 2, 3, 4},
        .reserved_count = 1,
    };
    struct tracefmt_writer *writer;
    assert_ok(tracefmt_writer_create("trace", NULL, &header, &writer, &failure));
    finish_trace(writer);

    struct tracefmt_reader *reader = open_trace("trace");
    const struct tracefmt_header *got = tracefmt_reader_header(reader);
    assert_int_equal(got->format_version, 1);
    assert_string_equal(got->recorder, header.recorder);
    assert_int_equal(got->command_count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_string_equal(got->command[i], header.command[i]);
    assert_string_equal(got->directory, header.directory);
    assert_string_equal(got->counter, header.counter);
    assert_string_equal(got->event, header.event);
    assert_true(got->start_ns == header.start_ns && got->tick_kind == header.tick_kind);
    assert_true(got->intercepts == header.intercepts && got->cpu == 300 && got->xcr0 == 0x2e7);
    assert_true(got->cpuid_count == 2 && got->reserved_count == 1);
    assert_memory_equal(got->cpuid, header.cpuid, 2 * sizeof *header.cpuid);
    assert_memory_equal(got->reserved, header.reserved, sizeof *header.reserved);
    tracefmt_reader_close(reader);
}

static void spawn(struct tracefmt_writer *writer, uint32_t by, uint64_t task, uint64_t process) {
    struct tracefmt_registers registers = {0};
    append_effect(writer, TRACEFMT_EVENT_SYSCALL, by,
                  (struct tracefmt_effect){.kind = TRACEFMT_EFFECT_SPAWN,
                                           .spawn = {task, process, 0},
                                           .data = &registers,
                                           .size = sizeof registers});
}

static void assert_summary(bool closed) {
    struct tracefmt_reader *reader = open_trace("trace");
    const struct tracefmt_event *event;
    struct tracefmt_summary summary;
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
    assert_ok(tracefmt_reader_summary(reader, &summary, &failure));
    assert_true(summary.complete == closed && tracefmt_reader_was_closed(reader) == closed);
    assert_true(summary.events == 8 && summary.ticks == 12 && summary.wall_ns == 90);
    assert_true(summary.threads == 4 && summary.processes == 3 && summary.status == 0x300);
    uint64_t features;
    assert_ok(tracefmt_reader_cpu_needs(reader, &features, &failure));
    assert_int_equal(features, 3);
    assert_int_equal(event->task, 10);
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
    assert_int_equal(event->number, 2);
    tracefmt_reader_close(reader);
}

static void the_summary_is_the_same_stored_or_derived(void **state) {
    (void)state;
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    append(writer, (struct tracefmt_event){.kind = TRACEFMT_EVENT_START, .task = 10, .ticks = 5});
    spawn(writer, 10, 11, 10);
    spawn(writer, 11, 12, 12);
    for (uint64_t features = 1; features <= 2; features++)
        append_effect(writer, TRACEFMT_EVENT_SYSCALL, 12,
                      (struct tracefmt_effect){.kind = TRACEFMT_EFFECT_CPU_NEEDS,
                                               .cpu_needs.features = features});
    append(writer, (struct tracefmt_event){
                       .kind = TRACEFMT_EVENT_EXIT, .task = 10, .result = 0x300, .wall_ns = 90});
    spawn(writer, 12, 10, 10); /* The id is used again. */
    append(writer, (struct tracefmt_event){.kind = TRACEFMT_EVENT_EXIT, .task = 10, .ticks = 7});
    assert_ok(tracefmt_writer_flush(writer, &failure));
    assert_summary(false);
    finish_trace(writer);
    assert_summary(true);
}

static void add_number(void *digits, const struct tracefmt_event *event) {
    *(uint64_t *)digits = *(uint64_t *)digits * 10 + event->number;
}

static void a_watcher_sees_reading_and_verifying(void **state) {
    (void)state;
    struct tracefmt_writer *writer = start_trace("trace", NULL);
    append(writer, (struct tracefmt_event){.kind = TRACEFMT_EVENT_START, .task = 10});
    append(writer, (struct tracefmt_event){.kind = TRACEFMT_EVENT_EXIT, .task = 10});
    finish_trace(writer);

    struct tracefmt_reader *reader = open_trace("trace");
    const struct tracefmt_event *event;
    struct tracefmt_summary summary;
    uint64_t digits = 0;
    tracefmt_reader_watch(reader, add_number, &digits);
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
    assert_ok(tracefmt_reader_verify(reader, &summary, &failure));
    tracefmt_reader_watch(reader, NULL, NULL);
    assert_int_equal(tracefmt_reader_next(reader, &event, &failure), 1);
    assert_int_equal(digits, 112);
    tracefmt_reader_close(reader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(random_events_survive_a_storm_of_signals),
        TEST_IN_FOLDER(similar_events_survive_as_echoes),
        TEST_IN_FOLDER(repeats_are_ordinary_events),
        TEST_IN_FOLDER(an_event_may_exceed_the_queue),
        TEST_IN_FOLDER(staged_data_reads_whole_or_in_pieces),
        TEST_IN_FOLDER(the_header_survives),
        TEST_IN_FOLDER(the_summary_is_the_same_stored_or_derived),
        TEST_IN_FOLDER(a_watcher_sees_reading_and_verifying),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
