#include "record/files/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/shortcut.h"

/* A write that stops has a wall time, which occasional output is worth. */
enum { MOST_OUTPUT_STOPS = 64 };

static bool lead_to_one_file(const struct recorder *recorder, int stream, int other) {
    const struct stat *files = recorder->stream_files.of;
    return files[stream].st_dev == files[other].st_dev &&
           files[stream].st_ino == files[other].st_ino;
}

void streams_start(struct recorder *recorder) {
    /* The program may open them anew, by name. */
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const struct stat *file = &recorder->stream_files.of[stream];
        if (file->st_mode && !S_ISCHR(file->st_mode))
            shortcut_guard_file(recorder->engine, file->st_ino, GUARD_OF_STREAM);
    }
    /* With no trace to write, the caller has a report of its own to print. */
    AUTO_CLOSE int nothing = recorder->writer ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    if (nothing >= 0 && fcntl(STDOUT_FILENO, F_GETFD) == 0)
        dup2(nothing, STDOUT_FILENO);
}

static bool has_errors_open(const struct thread *thread) {
    vec_each (entry, &thread_descriptors(thread)->entries)
        if (entry->stream && lead_to_one_file(thread->recorder, entry->stream, STDERR_FILENO))
            return true;
    return false;
}

void streams_follow_closing(struct recorder *recorder) {
    enum { GRACE = 2 }; /* Many programs close it on their way out. */
    mode_t mode = recorder->stream_files.of[STDERR_FILENO].st_mode;
    if (!recorder->writer || (!S_ISFIFO(mode) && !S_ISSOCK(mode)) ||
        recorder->looks_without_errors >= GRACE)
        return;
    vec_each (thread, &recorder->threads)
        if (has_errors_open(*thread))
            return;
    if (++recorder->looks_without_errors < GRACE)
        return;
    AUTO_FREE char *path = alloc_printf("%s/messages", recorder->options->trace_path);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    log_message("the program has closed its standard error, so further messages go to %s", path);
    dup2(file, STDERR_FILENO);
}

static bool uses_file_of(const struct thread *thread, int stream) {
    return thread->call.stream && lead_to_one_file(thread->recorder, thread->call.stream, stream);
}

bool streams_claim(struct thread *thread, int stream) {
    struct recorder *recorder = thread->recorder;
    thread->call.stream = stream;
    vec_each (sleeper, &recorder->sleeping_writers)
        if (uses_file_of(*sleeper, stream))
            return false;
    return true;
}

void streams_note_sleep(struct thread *thread) {
    if (!thread->call.stream || thread->call.course == COURSE_POSTPONED)
        return;
    vec_push(&thread->recorder->sleeping_writers, thread);
    shortcut_guard_file(thread->recorder->engine,
                        thread->recorder->stream_files.of[thread->call.stream].st_ino, 1);
}

/* The writer gives way to those that it has woken, or it could keep the stream for ever. */
static int wake_waiters(struct recorder *recorder, int stream) {
    vec_each (waiter, &recorder->threads) {
        if (!uses_file_of(*waiter, stream) || (*waiter)->state != THREAD_IN_CALL)
            continue;
        call_wake(*waiter);
        int status = task_wait((*waiter)->task);
        if (status < 0 && status != -ESRCH)
            return status;
        recorder->slice_given_up = true;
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
        shortcut_guard_file(recorder->engine, recorder->stream_files.of[stream].st_ino, -1);
        return wake_waiters(recorder, stream);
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
