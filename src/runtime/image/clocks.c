/* Answers the calls that a library makes only because it finds no vdso, from the one that the
 * supervisor has hidden. They are logged as the system calls that they are. */
#include <sys/syscall.h>

#include "runtime/image/image.h"

/* A record with room for the most that these calls write. */
struct clock_record {
    struct buffer_record head;
    union {
        struct {
            struct buffer_piece piece;
            uint64_t words[2];
        } time;
        struct id_piece {
            struct buffer_piece piece;
            uint32_t value;
        } ids[2];
    };
};

static inline int64_t call_vdso(enum vdso_function function, uint64_t first, void *second) {
    typedef int64_t function_type(uint64_t, void *, void *);
    uint64_t address = runtime_distance() + SHARED->vdso[function];
    return SHARED->vdso[function] ? ((function_type *)address)(first, second, NULL) : -1;
}

/* Faults now if a store would later. The supervisor then makes the call. */
static inline void *probe(uint64_t address, size_t size) {
    __asm__ volatile("orb $0, (%0); orb $0, -1(%0,%1)"
                     :
                     : "r"(address), "r"(size)
                     : "memory", "cc");
    return (void *)address;
}

/* Returns the call's result, which is negative if the vdso has no answer. */
static inline int64_t read_time(uint64_t number, uint64_t words[2]) {
    if (number == SYS_time)
        return (int64_t)(words[0] = call_vdso(VDSO_TIME, 0, NULL));
    if (number == SYS_gettimeofday)
        return (int)call_vdso(VDSO_GETTIMEOFDAY, (uintptr_t)words, NULL);
    return (int)call_vdso(number == SYS_clock_gettime ? VDSO_CLOCK_GETTIME : VDSO_CLOCK_GETRES,
                          call_argument(0), words);
}

static inline void give_time(const struct clock_record *record, const uint64_t words[2],
                             int64_t result) {
    const struct buffer_piece *piece = &record->time.piece;
    if (record->head.size == sizeof record->head) {
        DATA->result = result;
        return;
    }
    uint64_t *target = probe(piece->address, piece->size);
    size_t last = piece->size / sizeof *words - 1;
    runtime_finish_with_words(target, words[0], target + last, words[last], result);
}

static bool read_clock(struct clock_record *record, uint64_t number) {
    bool names_clock = number == SYS_clock_gettime || number == SYS_clock_getres;
    uint64_t address = call_argument(names_clock);
    if ((names_clock && !vdso_has_clock(call_argument(0))) || (number != SYS_time && !address) ||
        (number == SYS_gettimeofday && call_argument(1)))
        return false;
    int64_t result = read_time(number, record->time.words);
    if (result < 0)
        return false;
    uint32_t size = number == SYS_time ? sizeof(time_t) : sizeof(struct timespec);
    record->time.piece = (struct buffer_piece){address, size, PIECE_WRITE};
    record->head.size += address ? piece_room(size) : 0;
    give_time(record, record->time.words, result);
    return true;
}

static bool read_cpu(struct clock_record *record) {
    const uint64_t addresses[] = {DATA->registers.general[RDI], DATA->registers.general[RSI]};
    uint32_t ids[2], *targets[] = {&ids[0], &ids[1]};
    if (call_is_stopped(CALL_VDSO_GETCPU) || call_vdso(VDSO_GETCPU, (uintptr_t)ids, ids + 1) != 0)
        return false;
    struct id_piece *next = record->ids;
    for (int i = 0; i < 2; i++) {
        if (!addresses[i])
            continue;
        targets[i] = probe(addresses[i], sizeof *ids);
        *next++ = (struct id_piece){{addresses[i], sizeof *ids, PIECE_WRITE}, ids[i]};
        record->head.size += sizeof *next;
    }
    runtime_finish_with_halves(targets[0], ids[0], targets[1], ids[1], 0);
    return true;
}

uint64_t runtime_now_ns(void) {
    struct timespec now = {0};
    if (call_vdso(VDSO_CLOCK_GETTIME, CLOCK_MONOTONIC, &now) != 0)
        own_call(SYS_clock_gettime, (uint64_t[6]){CLOCK_MONOTONIC, (uintptr_t)&now});
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static __attribute__((noinline)) bool record_first_read(void) {
    struct runtime_data *data = DATA;
    const uint64_t number = data->registers.general[RAX];
    if (!SHARED->buffers_calls || call_is_stopped(CALL_VDSO) ||
        data->cursor + sizeof(struct clock_record) > RUNTIME_BUFFER_BYTES ||
        !vdso_is_stood_in_for((const uint8_t *)data->registers.pc - VDSO_MOVE_BYTES, number))
        return record_call();
    struct clock_record *record = (void *)(RUNTIME_BUFFER + data->cursor);
    record->head.size = sizeof record->head;
    if (!(number == SYS_getcpu ? read_cpu(record) : read_clock(record, number)))
        return record_call();
    describe_position(&record->head);
    record->head.number = number;
    take_arguments(&record->head);
    data->answer[RAX] = record->head.result = data->result;
    data->repeated = data->cursor;
    data->cursor += record->head.size;
    data->repeats_end = number == SYS_getcpu ? NO_REPEATS : data->cursor;
    return true;
}

static inline bool is_same_call(const struct buffer_record *first) {
    uint64_t differences =
        (first->pc ^ DATA->answer[RCX]) | (first->number ^ DATA->registers.general[RAX]);
#pragma GCC unroll 6
    for (int i = 0; i < 6; i++)
        differences |= first->words[i] ^ call_argument(i);
    return !differences;
}

bool record_vdso_call(void) {
    struct runtime_data *data = DATA;
    const struct clock_record *first = (const void *)(RUNTIME_BUFFER + data->repeated);
    struct buffer_repeat *repeat = (void *)(RUNTIME_BUFFER + data->cursor);
    uint64_t distance = data->cursor - data->repeated;
    if (data->cursor != data->repeats_end || distance > MOST_REPEATS * sizeof *repeat ||
        data->cursor + sizeof *repeat > RUNTIME_BUFFER_BYTES || !is_same_call(&first->head) ||
        read_time(first->head.number, repeat->words) != first->head.result)
        return record_first_read();
    give_time(first, repeat->words, first->head.result);
    repeat->size = sizeof *repeat;
    repeat->instruction = RUNTIME_REPEAT;
    repeat->distance = distance;
    repeat->ticks = current_ticks();
    repeat->register_hash = current_hash();
    data->answer[RAX] = first->head.result;
    data->repeats_end = data->cursor += sizeof *repeat;
    return true;
}
