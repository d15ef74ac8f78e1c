#include "record/files/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/shortcut.h"
#include "tracee/procfs.h"

/* A write that stops has a wall time, which occasional output is worth. */
enum { MOST_OUTPUT_STOPS = 64 };

static bool lead_to_one_file(const struct recorder *recorder, int stream, int other) {
    const struct stat *files = recorder->stream_files.of;
    return files[stream].st_dev == files[other].st_dev &&
           files[stream].st_ino == files[other].st_ino;
}

/* Closes our side of the stream, as far as its other end can tell. */
static bool let_go(struct recorder *recorder, int stream) {
    AUTO_CLOSE int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    bool is_inherited = fcntl(stream, F_GETFD) == 0;
    int kept = nothing >= 0 && is_inherited ? procfs_open(getpid(), O_PATH, "fd/%d", stream) : -1;
    if (kept < 0)
        return false;
    recorder->stream_files.kept[stream] = kept; /* For as long as reprise runs. */
    return dup2(nothing, stream) == stream;
}

static void mark_stream(struct recorder *recorder, int stream, int64_t change) {
    const struct stat *file = &recorder->stream_files.of[stream];
    shortcut_mark_file(recorder->engine, file->st_dev, file->st_ino, change);
}

void streams_start(struct recorder *recorder) {
    log_allow_waiting(false); /* The reader may be waiting for the program. */
    /* The program may open them anew, by name. */
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const struct stat *file = &recorder->stream_files.of[stream];
        if (file->st_mode && !S_ISCHR(file->st_mode))
            mark_stream(recorder, stream, MARK_STREAM);
    }
    /* With no trace to write, the caller has a report of its own to print. */
    if (recorder->writer)
        let_go(recorder, STDOUT_FILENO);
}

static bool has_errors_open(const struct thread *thread) {
    const struct descriptors *table = thread_descriptors(thread);
    for (size_t fd = 0; fd < table->streams_end; fd++) {
        int stream = table->entries.items[fd].stream;
        if (stream && lead_to_one_file(thread->recorder, stream, STDERR_FILENO))
            return true;
    }
    return false;
}

void streams_follow_closing(struct recorder *recorder) {
    enum { GRACE = 2 }; /* Many programs close it on their way out. */
    const struct stream_files *files = &recorder->stream_files;
    mode_t mode = files->of[STDERR_FILENO].st_mode;
    bool is_terminal = files->is_terminal[STDERR_FILENO];
    if (!log_flush() || !recorder->writer || !(S_ISFIFO(mode) || S_ISSOCK(mode) || is_terminal) ||
        recorder->looks_without_errors >= GRACE)
        return;
    vec_each (thread, &recorder->threads)
        if (has_errors_open(*thread))
            return;
    /* Whoever is at a terminal wants our messages, so we keep one that we could not open again. */
    if (++recorder->looks_without_errors < GRACE ||
        (is_terminal && eaccess("/proc/self/fd/2", W_OK) != 0) || !let_go(recorder, STDERR_FILENO))
        return;
    log_divert(is_terminal ? alloc_printf("/proc/self/fd/%d", files->kept[STDERR_FILENO]) : NULL,
               alloc_printf("%s/" TRACEFMT_MESSAGES, recorder->options->trace_path));
}

static bool uses_file_of(const struct thread *thread, int stream) {
    return thread->call.stream && lead_to_one_file(thread->recorder, thread->call.stream, stream);
}

static struct thread *sleeper_on(const struct recorder *recorder, int stream) {
    vec_each (sleeper, &recorder->sleeping_writers)
        if (uses_file_of(*sleeper, stream))
            return *sleeper;
    return NULL;
}

bool streams_claim(struct thread *thread, int stream) {
    const struct thread *sleeper = sleeper_on(thread->recorder, stream);
    bool gives_way = thread->call.gives_way;
    thread->call.gives_way = false;
    thread->call.stream = stream;
    return !gives_way && (!sleeper || sleeper == thread);
}

bool streams_is_waiting(const struct thread *thread) {
    return thread->call.stream && thread->call.issued.number == SYS_pause;
}

void streams_review(struct thread *thread) {
    if (!streams_is_waiting(thread) || thread->state != THREAD_IN_CALL || thread->call.woken)
        return;
    struct thread *sleeper = sleeper_on(thread->recorder, thread->call.stream);
    if (!sleeper) {
        call_wake(thread);
    } else if (!thread->call.has_tried && sleeper->call.may_block &&
               sleeper->task->stop == TASK_RUNNING && sleeper->call.can_give_way) {
        sleeper->call.gives_way = sleeper->call.has_tried = true;
        call_wake(sleeper);
    }
}

void streams_note_sleep(struct thread *thread) {
    const struct call *call = &thread->call;
    if (!call->stream || call->course == COURSE_POSTPONED || streams_is_waiting(thread) ||
        sleeper_on(thread->recorder, call->stream) == thread)
        return;
    vec_push(&thread->recorder->sleeping_writers, thread);
    mark_stream(thread->recorder, call->stream, MARK_GUARDED);
}

/* The writer gives way to those that it has woken, or it could keep the stream for ever. */
static int wake_waiters(struct lane *lane, int stream) {
    vec_each (waiter, &lane->recorder->tended) {
        if (!uses_file_of(*waiter, stream) || (*waiter)->state != THREAD_IN_CALL)
            continue;
        call_wake(*waiter);
        int status = task_wait((*waiter)->task);
        if (status < 0 && status != -ESRCH)
            return status;
        lane->slice_given_up = true;
    }
    return 0;
}

int streams_release(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    int stream = thread->call.stream;
    thread->call.stream = 0;
    for (size_t i = 0; i < recorder->sleeping_writers.count; i++) {
        if (recorder->sleeping_writers.items[i] != thread)
            continue;
        vec_remove(&recorder->sleeping_writers, i, 1);
        mark_stream(recorder, stream, -MARK_GUARDED);
        return wake_waiters(thread->lane, stream);
    }
    return 0;
}

void streams_note_stop(struct space *space) {
    if (++space->output_stops == MOST_OUTPUT_STOPS)
        space->descriptors_stamp = 0;
}

bool streams_are_buffered(const struct space *space) {
    return space->output_stops >= MOST_OUTPUT_STOPS;
}
