#include "replay/detour_calls.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/times.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "syscall/effects.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

enum { NS_PER_MICROSECOND = 1000 };

struct request {
    struct detour *detour;
    const struct replayed_thread *thread;
    struct task *task;
    uint64_t number, arguments[CALL_ARGUMENTS];
};

/* These two return 0 or -EFAULT, as the kernel would. */
static int64_t put_bytes(const struct request *call, tracee_address address, const void *bytes,
                         size_t size) {
    bool may = space_permits(call->task->space, address, size, PROT_WRITE);
    return may && memory_write(call->task, address, bytes, size) == 0 ? 0 : -EFAULT;
}

static int64_t get_bytes(const struct request *call, tracee_address address, void *bytes,
                         size_t size) {
    return memory_read(call->task, address, bytes, size) == size ? 0 : -EFAULT;
}

/* ---- Output and memory ---- */

static int64_t write_output(const struct request *call) {
    const uint64_t *arguments = call->arguments;
    char bytes[PAGE_BYTES];
    if (arguments[0] != STDOUT_FILENO && arguments[0] != STDERR_FILENO)
        return -EBADF;
    size_t size = memory_read(call->task, arguments[1], bytes, MIN(arguments[2], sizeof bytes));
    ssize_t written = write((int)arguments[0], bytes, size);
    return size == 0 && arguments[2] > 0 ? -EFAULT : written < 0 ? -errno : written;
}

/* A short count is allowed, so the first piece that has any bytes is enough. */
static int64_t write_pieces(const struct request *call) {
    const uint64_t *arguments = call->arguments;
    struct request write = {.task = call->task, .arguments = {arguments[0]}};
    uint64_t *piece = write.arguments;
    for (uint64_t i = 0; i < arguments[2] && piece[2] == 0; i++)
        if (memory_read_all(call->task, arguments[1] + i * 2 * sizeof *piece, piece + 1,
                            2 * sizeof *piece) < 0)
            return -EFAULT;
    return write_output(&write);
}

static int64_t map_memory(const struct request *call) {
    const uint64_t *arguments = call->arguments;
    struct task *task = call->task;
    uint64_t length = page_ceiling(arguments[1]);
    tracee_address address = space_find_room(task->space, USUAL_END, ZONE_START, length);
    if ((arguments[3] & (MAP_TYPE | MAP_ANONYMOUS | MAP_FIXED)) != (MAP_PRIVATE | MAP_ANONYMOUS) ||
        !address)
        return -ENOMEM;
    struct tracefmt_effect effect = {
        TRACEFMT_EFFECT_MAP,
        .map = {.address = address, .length = length, .protection = arguments[2]}};
    int64_t result = INJECT(task, SYS_mmap, address, length, arguments[2],
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1);
    if (result >= 0)
        space_apply(task->space, &effect, NULL);
    return result;
}

static int64_t protect_memory(const struct request *call) {
    const uint64_t *arguments = call->arguments;
    struct tracefmt_effect effect = {
        TRACEFMT_EFFECT_PROTECT, .range = {arguments[0], page_ceiling(arguments[1]), arguments[2]}};
    if (space_is_reserved(call->task->space, arguments[0], arguments[0] + arguments[1]))
        return -ENOMEM;
    int64_t result = INJECT(call->task, SYS_mprotect, arguments[0], arguments[1], arguments[2]);
    if (result == 0)
        space_apply(call->task->space, &effect, NULL);
    return result;
}

/* ---- Clocks ---- */

static bool tells_date(clockid_t clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
}

static bool counts_cpu_time(clockid_t clock) {
    return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

/* Returns 0 unless the event is a reading of that clock. */
static uint64_t reading_of(const struct request *call, const struct tracefmt_event *event,
                           clockid_t clock) {
    const struct tracefmt_effect *answer = effect_find(event, TRACEFMT_EFFECT_WRITE);
    bool is_timeval = event->code == SYS_gettimeofday && clock == CLOCK_REALTIME;
    uint64_t words[2];
    if (event->kind != TRACEFMT_EVENT_SYSCALL || !answer || answer->size != sizeof words ||
        !(is_timeval ||
          (event->code == SYS_clock_gettime && (clockid_t)event->arguments[0] == clock)) ||
        (counts_cpu_time(clock) && event->task != call->thread->id))
        return 0;
    memcpy(words, answer->data, sizeof words);
    return words[0] * NS_PER_SECOND + words[1] * (is_timeval ? NS_PER_MICROSECOND : 1);
}

struct reading {
    uint64_t event, ns;
};

/* The last one from event `first` to before `end`, or zeros. */
static struct reading find_reading(const struct request *call, clockid_t clock, uint64_t first,
                                   uint64_t end) {
    struct history *history = call->detour->history;
    struct reading reading = {0};
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    if (tracefmt_reader_seek(history->browser, first, &error) < 0)
        return reading;
    while (!history_is_interrupted(history) &&
           tracefmt_reader_next(history->browser, &event, &error) > 0 && event->number < end) {
        uint64_t ns = reading_of(call, event, clock);
        if (ns)
            reading = (struct reading){event->number, ns};
    }
    return reading;
}

/* A clock goes on from the program's last reading, so that differences make sense. The header has
 * the date, so for that only a reading that may be later than the last event with a time counts. */
static uint64_t find_present(const struct request *call, clockid_t clock) {
    enum { FIRST_WINDOW = 1 << 10, EVENTS_FOR_A_DATE = 1 << 16 };
    struct history *history = call->detour->history;
    const struct times *times = &history->replay.outline->times;
    uint64_t end = history->cursor.moment.event;
    uint64_t now_ns = times_at_event(times, history->browser, end - 1);
    uint64_t oldest = tells_date(clock) ? end - MIN(end - 1, EVENTS_FOR_A_DATE)
                                        : MAX(call->thread->image_event, 1);
    struct reading reading = {0};
    for (uint64_t window = FIRST_WINDOW; !reading.ns && end > oldest; window *= 2) {
        uint64_t first = end - MIN(end - oldest, window);
        reading = find_reading(call, clock, first, end);
        end = first;
    }
    if (tells_date(clock))
        return MAX(reading.ns, tracefmt_reader_header(history->browser)->start_ns + now_ns);
    if (counts_cpu_time(clock))
        return reading.ns;
    return reading.ns + now_ns - times_at_event(times, history->browser, reading.event);
}

/* Returns -EINVAL for a clock that there is not. Time passes, or a wait for it would never end. */
static int64_t read_clock(const struct request *call, clockid_t clock) {
    struct detour *detour = call->detour;
    uint64_t key = (uint64_t)(uint32_t)clock + 1;
    if (clock > CLOCK_TAI)
        return -EINVAL;
    if (!map_get(&detour->clocks, key))
        map_put(&detour->clocks, key, find_present(call, clock) + 1);
    uint64_t ns = map_get(&detour->clocks, key) - 1 + clock_now_ns() - detour->began_ns;
    return (int64_t)((ns + (counts_cpu_time(clock) ? 0 : detour->slept_ns)) & INT64_MAX);
}

static int64_t get_clock(const struct request *call) {
    int64_t ns = read_clock(call, (clockid_t)call->arguments[0]);
    struct timespec time = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    return ns < 0 ? ns : put_bytes(call, call->arguments[1], &time, sizeof time);
}

static int64_t get_resolution(const struct request *call) {
    static const struct timespec finest = {.tv_nsec = 1};
    if ((clockid_t)call->arguments[0] > CLOCK_TAI)
        return -EINVAL;
    return call->arguments[1] ? put_bytes(call, call->arguments[1], &finest, sizeof finest) : 0;
}

static struct timeval timeval_of(int64_t ns) {
    return (struct timeval){ns / NS_PER_SECOND, ns % NS_PER_SECOND / NS_PER_MICROSECOND};
}

static int64_t get_time_of_day(const struct request *call) {
    static const struct timezone zone;
    struct timeval time = timeval_of(read_clock(call, CLOCK_REALTIME));
    if (call->arguments[1] && put_bytes(call, call->arguments[1], &zone, sizeof zone) < 0)
        return -EFAULT;
    return call->arguments[0] ? put_bytes(call, call->arguments[0], &time, sizeof time) : 0;
}

static int64_t get_seconds(const struct request *call) {
    time_t seconds = read_clock(call, CLOCK_REALTIME) / NS_PER_SECOND;
    if (call->arguments[0] && put_bytes(call, call->arguments[0], &seconds, sizeof seconds) < 0)
        return -EFAULT;
    return seconds;
}

/* These two give all CPU time as the program's own, and zeros for the rest. */
static int64_t get_usage(const struct request *call) {
    int whose = (int)call->arguments[0];
    struct rusage usage = {0};
    if (whose == RUSAGE_SELF || whose == RUSAGE_THREAD)
        usage.ru_utime = timeval_of(read_clock(
            call, whose == RUSAGE_SELF ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_THREAD_CPUTIME_ID));
    else if (whose != RUSAGE_CHILDREN)
        return -EINVAL;
    return put_bytes(call, call->arguments[1], &usage, sizeof usage);
}

static int64_t get_times(const struct request *call) {
    enum { NS_PER_CLOCK_TICK = NS_PER_SECOND / 100 };
    struct tms spent = {.tms_utime =
                            read_clock(call, CLOCK_PROCESS_CPUTIME_ID) / NS_PER_CLOCK_TICK};
    if (call->arguments[0] && put_bytes(call, call->arguments[0], &spent, sizeof spent) < 0)
        return -EFAULT;
    return read_clock(call, CLOCK_MONOTONIC) / NS_PER_CLOCK_TICK;
}

/* Nothing else runs meanwhile, so the clocks just move on. */
static int64_t sleep_at_once(const struct request *call) {
    bool names_clock = call->number == SYS_clock_nanosleep;
    struct timespec time;
    if (get_bytes(call, call->arguments[names_clock ? 2 : 0], &time, sizeof time) < 0)
        return -EFAULT;
    int64_t from = names_clock && (call->arguments[1] & TIMER_ABSTIME)
                       ? read_clock(call, (clockid_t)call->arguments[0])
                       : 0;
    if (from < 0 || time.tv_sec < 0 || (uint64_t)time.tv_nsec >= NS_PER_SECOND)
        return -EINVAL;
    uint64_t until = (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
    call->detour->slept_ns += until - MIN(until, (uint64_t)from);
    return 0;
}

/* ---- The rest ---- */

static int64_t get_process(const struct request *call) {
    return call->thread->process;
}

static int64_t get_thread(const struct request *call) {
    return call->thread->id;
}

/* 0 for the first process, as for any whose parent is out of sight. */
static int64_t get_parent(const struct request *call) {
    const struct history *history = call->detour->history;
    const struct outline_process *process = outline_process_at(
        history->replay.outline, call->thread->process, history->cursor.moment.event - 1);
    return process && process->parent ? process->parent->id : 0;
}

/* As the program had it at its exec. */
static uint32_t find_owner(const struct request *call, uint64_t type) {
    const struct outline_images *images = &call->detour->history->replay.outline->images;
    return image_auxv_value(images_find(images, call->thread->image_event), type);
}

static int64_t get_owner(const struct request *call) {
    static const uint8_t types[] = {[SYS_getuid] = AT_UID,
                                    [SYS_geteuid] = AT_EUID,
                                    [SYS_getgid] = AT_GID,
                                    [SYS_getegid] = AT_EGID};
    return find_owner(call, types[call->number]);
}

/* An exec makes the saved id the effective one. */
static int64_t get_three_owners(const struct request *call) {
    static const uint8_t users[] = {AT_UID, AT_EUID, AT_EUID},
                         groups[] = {AT_GID, AT_EGID, AT_EGID};
    for (size_t i = 0; i < ARRAY_LENGTH(users); i++) {
        uint32_t id = find_owner(call, call->number == SYS_getresuid ? users[i] : groups[i]);
        if (put_bytes(call, call->arguments[i], &id, sizeof id) < 0)
            return -EFAULT;
    }
    return 0;
}

static int64_t get_name(const struct request *call) {
    const struct history *history = call->detour->history;
    uint64_t event = history->cursor.moment.event - 1;
    const struct outline_thread *thread =
        outline_thread_at(history->replay.outline, call->thread->id, event);
    const struct outline_name *name = thread ? outline_name_at(thread, event) : NULL;
    if (call->arguments[0] != PR_GET_NAME || !name)
        return -ENOSYS;
    return put_bytes(call, call->arguments[1], name->text, sizeof name->text);
}

static int64_t get_cpu(const struct request *call) {
    const uint32_t answers[] = {tracefmt_reader_header(call->detour->history->browser)->cpu, 0};
    for (size_t i = 0; i < ARRAY_LENGTH(answers); i++)
        if (call->arguments[i] &&
            put_bytes(call, call->arguments[i], &answers[i], sizeof *answers) < 0)
            return -EFAULT;
    return 0;
}

static int64_t get_random(const struct request *call) {
    uint8_t bytes[PAGE_BYTES];
    uint64_t done = 0;
    while (done < MIN(call->arguments[1], INT32_MAX)) {
        ssize_t size = getrandom(bytes, MIN(call->arguments[1] - done, sizeof bytes), 0);
        int64_t status =
            size < 0 ? -errno : put_bytes(call, call->arguments[0] + done, bytes, size);
        if (status < 0)
            return done ? (int64_t)done : status;
        done += size;
    }
    return (int64_t)done;
}

/* No signal comes on a detour, so the mask is only kept. */
static int64_t mask_signals(const struct request *call) {
    enum { UNBLOCKABLE = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1) };
    const uint64_t *arguments = call->arguments, old = call->detour->signal_mask;
    uint64_t set = 0;
    uint32_t how = arguments[1] ? arguments[0] : SIG_BLOCK;
    if (arguments[3] != sizeof set || how > SIG_SETMASK)
        return -EINVAL;
    if (arguments[1] && get_bytes(call, arguments[1], &set, sizeof set) < 0)
        return -EFAULT;
    const uint64_t masks[] = {
        [SIG_BLOCK] = old | set, [SIG_UNBLOCK] = old & ~set, [SIG_SETMASK] = set};
    call->detour->signal_mask = masks[how] & ~(uint64_t)UNBLOCKABLE;
    return arguments[2] ? put_bytes(call, arguments[2], &old, sizeof old) : 0;
}

static int64_t do_nothing(const struct request *call) {
    (void)call;
    return 0;
}

/* A break of 0 reads as a refusal, and malloc turns to mmap. */
static int64_t (*const answers[])(const struct request *) = {
    [SYS_write] = write_output,
    [SYS_writev] = write_pieces,
    [SYS_mmap] = map_memory,
    [SYS_mprotect] = protect_memory,
    [SYS_munmap] = do_nothing,
    [SYS_brk] = do_nothing,
    [SYS_futex] = do_nothing,
    [SYS_sched_yield] = do_nothing,
    [SYS_clock_gettime] = get_clock,
    [SYS_clock_getres] = get_resolution,
    [SYS_gettimeofday] = get_time_of_day,
    [SYS_time] = get_seconds,
    [SYS_getrusage] = get_usage,
    [SYS_times] = get_times,
    [SYS_nanosleep] = sleep_at_once,
    [SYS_clock_nanosleep] = sleep_at_once,
    [SYS_getpid] = get_process,
    [SYS_gettid] = get_thread,
    [SYS_getppid] = get_parent,
    [SYS_getuid] = get_owner,
    [SYS_geteuid] = get_owner,
    [SYS_getgid] = get_owner,
    [SYS_getegid] = get_owner,
    [SYS_getresuid] = get_three_owners,
    [SYS_getresgid] = get_three_owners,
    [SYS_prctl] = get_name,
    [SYS_getcpu] = get_cpu,
    [SYS_getrandom] = get_random,
    [SYS_rt_sigprocmask] = mask_signals,
};

void detour_calls_begin(struct detour *detour, struct history *history) {
    *detour = (struct detour){history, .began_ns = clock_now_ns()};
}

void detour_calls_end(struct detour *detour) {
    map_free(&detour->clocks);
}

int64_t detour_calls_answer(struct detour *detour, struct replayed_thread *thread) {
    const uint64_t *general = thread->task->registers.general;
    struct request call = {detour, thread, thread->task, .number = general[RAX]};
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        call.arguments[i] = general[argument_registers[i]];
    return call.number < ARRAY_LENGTH(answers) && answers[call.number] ? answers[call.number](&call)
                                                                       : -ENOSYS;
}
