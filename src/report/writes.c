#include "report/writes.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/trace_error.h"
#include "replay/spread/hand.h"
#include "syscall/call_event.h"
#include "syscall/effects.h"
#include "syscall/sources.h"
#include "tracee/memory.h"

enum { IN_MEMORY = -1, BY_EFFECT = -1, PIECE_BYTES = 256 << 10 };

/* Which arguments hold the descriptors. */
static const struct writing_call {
    uint64_t number;
    int8_t to, from;
    bool is_stream;
} writing_calls[] = {
    {SYS_write, 0, IN_MEMORY, true},
    {SYS_writev, 0, IN_MEMORY, true},
    {SYS_vmsplice, 0, IN_MEMORY, true},
    {SYS_pwrite64, 0, IN_MEMORY, false},
    {SYS_pwritev, 0, IN_MEMORY, false},
    {SYS_pwritev2, 0, IN_MEMORY, false},
    {SYS_sendto, 0, IN_MEMORY, false},
    {SYS_sendmsg, 0, IN_MEMORY, false},
    {SYS_sendmmsg, 0, IN_MEMORY, false},
    {SYS_io_submit, BY_EFFECT, IN_MEMORY, false},
    {SYS_sendfile, 0, 1, true},
    {SYS_splice, 2, 0, true},
    {SYS_tee, 1, 0, true},
    {SYS_copy_file_range, 2, 0, true},
};

static const struct writing_call *find_writing_call(uint64_t number) {
    for (size_t i = 0; i < ARRAY_LENGTH(writing_calls); i++)
        if (writing_calls[i].number == number)
            return &writing_calls[i];
    return NULL;
}

/* Of the writes that io_submit makes, the trace shows only those to the recording's output. This
 * visits the ones to the event's first stream, and returns their size. */
static uint64_t visit_submitted(const struct tracefmt_event *event,
                                void (*each)(void *context, tracee_address address,
                                             uint64_t length),
                                void *context) {
    const struct tracefmt_effect *first = effect_find(event, TRACEFMT_EFFECT_OUTPUT);
    uint64_t size = 0;
    for (const struct tracefmt_effect *effect = first;
         effect < event->effects + event->effect_count; effect++) {
        if (effect->kind != TRACEFMT_EFFECT_OUTPUT || effect->output.stream != first->output.stream)
            continue;
        size += effect->output.length;
        if (each)
            each(context, effect->output.address, effect->output.length);
    }
    return size;
}

static const struct writing_call *call_that_wrote(const struct tracefmt_event *event) {
    const struct writing_call *call =
        event_ends_call(event) && event->result > 0 ? find_writing_call(event->code) : NULL;
    return call && (call->to != BY_EFFECT || effect_find(event, TRACEFMT_EFFECT_OUTPUT)) ? call
                                                                                         : NULL;
}

static int descriptor_of(const struct writing_call *call, const struct tracefmt_event *event) {
    return (int)(call->to == BY_EFFECT ? effect_find(event, TRACEFMT_EFFECT_OUTPUT)->output.stream
                                       : event->arguments[call->to]);
}

bool writes_recognise(struct outline *outline, struct write_filter filter,
                      const struct tracefmt_event *event, struct program_write *write) {
    const struct outline_thread *thread = outline_add(outline, event);
    const struct writing_call *call = call_that_wrote(event);
    if (!call || !outline_is_chosen(thread->process, filter.process))
        return false;
    const struct tracefmt_effect *shown = effect_find(event, TRACEFMT_EFFECT_OUTPUT);
    const struct open_files *files = thread->activity.files;
    int fd = descriptor_of(call, event);
    const struct open_file *to = open_files_find(files, fd);
    const struct open_file *from =
        call->from == IN_MEMORY ? NULL : open_files_find(files, event->arguments[call->from]);
    const char *stream = !shown                                  ? NULL
                         : shown->output.stream == STDERR_FILENO ? "the recording's stderr"
                                                                 : "the recording's stdout";
    *write = (struct program_write){
        .event = event,
        .process = thread->process,
        .fd = fd,
        .destination = to ? to->name : stream,
        .source = from ? from->name : NULL,
        .is_stream = call->is_stream,
        .size = call->to == BY_EFFECT ? visit_submitted(event, NULL, NULL) : (size_t)event->result,
    };
    bool reads = event->code == SYS_vmsplice && to && to->is_read_end;
    return !reads && (filter.fd < 0 || filter.fd == fd);
}

struct collector {
    struct outline outline;
    struct tracefmt_reader *reader; /* For the events that the replay passes over. */
    struct write_filter filter;
    struct program_write write;
    struct task *task;
    VEC(char) bytes;   /* Not yet given to the sink. */
    bool is_measuring; /* The first of two passes over a write's bytes. */
    int status;
    uint64_t last_event;
    bool is_done;
    write_sink *sink;
    void *context;
    struct hand *hand;                  /* If it is one's. Then it has no outline. */
    uint64_t given_event, given_offset; /* Of the last piece that the sink has had. */
};

/* A replay that takes over from another gives the same pieces again. */
static bool is_given(const struct collector *collector, uint64_t event, uint64_t offset) {
    return event < collector->given_event ||
           (event == collector->given_event && offset <= collector->given_offset);
}

static int pass_on(struct collector *collector) {
    const struct program_write *write = &collector->write;
    if (!collector->hand && is_given(collector, write->event->number, write->offset))
        return 0;
    collector->given_event = write->event->number;
    collector->given_offset = write->offset;
    return collector->sink(collector->context, write);
}

/* Descriptors are inherited, also from processes that are not replayed. */
static int catch_up(struct collector *collector, uint64_t last) {
    struct tracefmt_error error;
    if (tracefmt_reader_seek(collector->reader, collector->outline.events + 1, &error) < 0)
        return error_from_trace(&error);
    const struct tracefmt_event *event;
    while (collector->outline.events < last) {
        int more = tracefmt_reader_next(collector->reader, &event, &error);
        if (more <= 0)
            return more ? error_from_trace(&error) : 0;
        outline_add(&collector->outline, event);
    }
    return 0;
}

static bool wants(void *context, uint32_t process, const struct tracefmt_event *event) {
    (void)process;
    struct collector *collector = context;
    if (collector->outline.events + 1 < event->number && collector->status == 0)
        collector->status = catch_up(collector, event->number - 1);
    return collector->status < 0 ||
           writes_recognise(&collector->outline, collector->filter, event, &collector->write);
}

static void give(struct collector *collector, size_t length) {
    struct program_write *write = &collector->write;
    write->bytes = collector->bytes.items;
    write->length = length;
    if (collector->status == 0)
        collector->status = pass_on(collector);
    write->offset += length;
    vec_remove(&collector->bytes, 0, length);
}

/* Takes in the last `size` of the collector's bytes. */
static void absorb(struct collector *collector, size_t size) {
    enum { LONGEST_CHARACTER = 4 };
    struct program_write *write = &collector->write;
    const char *bytes = collector->bytes.items;
    size_t count = collector->bytes.count;
    if (collector->is_measuring) {
        write->size += size;
        write->is_binary |= memchr(bytes + count - size, 0, size) != NULL;
        if (write->size > PIECE_BYTES)
            collector->bytes.count = 0;
    } else if (count > PIECE_BYTES) {
        size_t kept = 1;
        while (kept <= LONGEST_CHARACTER && (bytes[count - kept] & 0xc0) == 0x80)
            kept++;
        give(collector, count - (kept > LONGEST_CHARACTER ? 1 : kept));
    }
}

static void collect(void *context, tracee_address address, uint64_t length) {
    struct collector *collector = context;
    for (size_t got = PIECE_BYTES; length > 0 && got == PIECE_BYTES;
         address += got, length -= got) {
        size_t size = MIN(length, PIECE_BYTES);
        got = memory_read(collector->task, address, vec_extend(&collector->bytes, size), size);
        collector->bytes.count -= size - got;
        absorb(collector, got);
    }
}

static int pass_over_bytes(struct collector *collector, bool is_measuring) {
    const struct tracefmt_event *event = collector->write.event;
    const struct tracefmt_effect *copied = effect_find(event, TRACEFMT_EFFECT_OUTPUT_DATA);
    struct syscall_call call = event_call(event);
    collector->bytes.count = 0;
    collector->is_measuring = is_measuring;
    struct tracefmt_piece piece = {0};
    int more = 0;
    if (find_writing_call(call.number)->to == BY_EFFECT)
        visit_submitted(event, collect, collector);
    else if (find_writing_call(call.number)->from == IN_MEMORY)
        syscall_sources(&call, &(struct syscall_memory){memory_read_callback, collector->task},
                        collect, collector);
    else if (copied)
        while ((more = effect_next_piece(copied, &piece)) > 0) {
            memcpy(vec_extend(&collector->bytes, piece.size), piece.bytes, piece.size);
            absorb(collector, piece.size);
        }
    return more;
}

static int give_write(struct collector *collector) {
    struct program_write *write = &collector->write;
    write->size = 0;
    TRY(pass_over_bytes(collector, true));
    if (write->size == 0) {
        write->size = write->length = write->event->result;
        return pass_on(collector);
    }
    if (write->size > PIECE_BYTES)
        TRY(pass_over_bytes(collector, false));
    give(collector, collector->bytes.count);
    return collector->status;
}

/* After the effects, because sendmmsg says in memory how much of each message went. */
static int left(void *context, struct task *task, uint32_t process,
                const struct tracefmt_event *event) {
    (void)process;
    struct collector *collector = context;
    TRY(collector->status);
    collector->task = task;
    collector->write.event = event;
    /* The replay's timer would cut short the sink's writes to a full pipe, and stdio gives up. */
    sigset_t timer, before;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &timer, &before);
    int status = give_write(collector);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    collector->is_done = status == 0 && !collector->hand && event->number >= collector->last_event;
    return collector->is_done ? error_set(ECANCELED, "no later write is wanted") : status;
}

/* ---- On all CPUs. Hands read the bytes, and their leader knows the descriptors. ---- */

static bool may_want(void *context, uint32_t process, const struct tracefmt_event *event) {
    (void)process;
    struct collector *collector = context;
    const struct writing_call *call = call_that_wrote(event);
    if (!call || !hand_owns(collector->hand, event->task, event->number))
        return false;
    collector->write = (struct program_write){0};
    return collector->filter.fd < 0 || collector->filter.fd == descriptor_of(call, event);
}

/* The bytes follow the write, whose pointers the leader replaces. */
static int send_write(void *hand, const struct program_write *write) {
    size_t length = write->bytes ? write->length : 0;
    AUTO_FREE char *parcel = alloc_checked(malloc(sizeof *write + length));
    memcpy(mempcpy(parcel, write, sizeof *write), write->bytes ?: "", length);
    hand_say(hand, (struct utterance){write->event->number, .size = sizeof *write + length},
             parcel);
    return 0;
}

static int read_pieces(void *context, const struct replay_options *given) {
    const struct collector *leader = context;
    struct collector collector = {
        .filter = leader->filter, .sink = send_write, .context = given->hand, .hand = given->hand};
    struct replay_options options = *given;
    options.observer =
        &(struct replay_observer){.context = &collector, .wants = may_want, .left = left};
    int verdict = replay_trace(&options, (struct replay_part){0});
    vec_free(&collector.bytes);
    return verdict;
}

static int hear_write(void *context, struct utterance utterance, const char *bytes) {
    struct collector *collector = context;
    struct program_write sent, *write = &collector->write;
    memcpy(&sent, bytes, sizeof sent);
    if (is_given(collector, utterance.event, sent.offset))
        return 0;
    if (collector->outline.events < utterance.event) {
        const struct tracefmt_event *event;
        struct tracefmt_error error;
        TRY(catch_up(collector, utterance.event - 1));
        int more = tracefmt_reader_next(collector->reader, &event, &error);
        if (more <= 0)
            return more ? error_from_trace(&error) : 0;
        if (!writes_recognise(&collector->outline, collector->filter, event, write))
            write->event = NULL;
    }
    write->size = sent.size;
    write->bytes = sent.bytes ? bytes + sizeof sent : NULL;
    write->offset = sent.offset;
    write->length = sent.length;
    write->is_binary = sent.is_binary;
    return write->event ? pass_on(collector) : 0;
}

int writes_replay(struct replay_options options, struct write_filter filter, uint64_t first_event,
                  uint64_t last_event, write_sink *sink, void *context) {
    struct collector collector = {
        .filter = filter, .last_event = last_event, .sink = sink, .context = context};
    options.quiet = true;
    struct tracefmt_error error;
    if (tracefmt_reader_open_abridged(options.path, &collector.reader, &error) < 0)
        return error_from_trace(&error);
    struct crew_job job = {&collector, .uses_snapshots = true, .last_event = last_event,
                           .work = read_pieces, .hear = hear_write};
    struct crew_outcome outcome = {0};
    int verdict = filter.process.id ? CREW_DECLINES : crew_run(&options, &job, &outcome);
    if (verdict == CREW_DECLINES) {
        outline_free(&collector.outline);
        options.shown = &outcome.shown;
        options.observer =
            &(struct replay_observer){.context = &collector, .wants = wants, .left = left};
        verdict = replay_trace(
            &options, (struct replay_part){filter.process, first_event, last_event, false});
    }
    tracefmt_reader_close(collector.reader);
    outline_free(&collector.outline);
    vec_free(&collector.bytes);
    return collector.is_done ? REPLAY_MATCHED : verdict;
}
