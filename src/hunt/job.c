#include "hunt/job.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"

enum { CHUNK_BYTES = 65536 };

int job_open(struct job *job) {
    *job = (struct job){.feed.fd = -1, .pipes = {-1, -1}};
    job->result =
        mmap(NULL, sizeof *job->result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job->result == MAP_FAILED)
        return error_from_errno("cannot map memory for a run");
    for (int i = 0; i < JOB_STREAMS; i++)
        TRY(file_open_temporary(&job->outputs[i]));
    return file_open_temporary(&job->messages);
}

static void close_pipe(struct job *job, int stream) {
    release_descriptor(&job->pipes[stream]);
    job->pipes[stream] = -1;
}

static void close_pipes(struct job *job) {
    feed_close(&job->feed);
    for (int i = 0; i < JOB_STREAMS; i++)
        close_pipe(job, i);
}

void job_stop(struct job *job) {
    if (job->pid) { /* The kernel kills all that it traces. */
        kill(job->pid, SIGKILL);
        waitpid(job->pid, NULL, 0);
    }
    job->pid = 0;
}

void job_close(struct job *job) {
    close_pipes(job);
    FILE *files[] = {job->outputs[0], job->outputs[1], job->messages};
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        if (files[i])
            fclose(files[i]);
    if (job->result != MAP_FAILED)
        munmap(job->result, sizeof *job->result);
}

static int make_empty(FILE *file) {
    rewind(file);
    return ftruncate(fileno(file), 0) < 0 ? error_from_errno("cannot empty a temporary file") : 0;
}

/* Then a run's streams are one too, which keeps their order. */
static bool streams_are_one(void) {
    struct stat output, errors;
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

/* Returns the end for the run to write. */
static int open_pipe(struct job *job, int stream) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_from_errno("cannot make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    job->pipes[stream] = ends[0];
    return ends[1];
}

static _Noreturn void record_run(struct job *job, const int streams[3], pid_t hunt) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != hunt)
        _exit(EXIT_REPRISE_FAILED);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(streams[fd], fd);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(streams[fd]);
    stderr = job->messages; /* A pattern is to match only the program's own words. */
    setlinebuf(stderr);

    struct run_result *result = job->result;
    job->options.last_hold = &result->last_hold;
    result->status = record_program(&job->options, &result->outcome);
    if (result->status < 0)
        log_message("%s", error_message());
    result->is_filled = true;
    _exit(0);
}

int job_start(struct job *job, const struct hunt_input *input, const struct signal_state *signals,
              struct job *all, size_t count) {
    job->result->is_filled = false;
    job->result->last_hold.thread = 0;
    for (int i = 0; i < JOB_STREAMS; i++)
        TRY(make_empty(job->outputs[i]));
    TRY(make_empty(job->messages));
    AUTO_CLOSE int in = feed_open(input, &job->feed);
    TRY(in);
    AUTO_CLOSE int out = open_pipe(job, 0);
    TRY(out);
    AUTO_CLOSE int errors = streams_are_one() ? fcntl(out, F_DUPFD_CLOEXEC, 0) : open_pipe(job, 1);
    TRY(errors);

    pid_t hunt = getpid(), pid = fork();
    if (pid < 0)
        return error_from_errno("cannot start a run");
    if (pid > 0) {
        job->pid = pid;
        return 0;
    }
    setsid();
    for (size_t i = 0; i < count; i++)
        close_pipes(&all[i]);
    sigaction(SIGCHLD, &signals->child_action, NULL);
    sigprocmask(SIG_SETMASK, &signals->mask, NULL);
    record_run(job, (int[]){in, out, errors}, hunt);
}

void job_list_waits(struct job *job, const struct hunt_input *input,
                    struct pollfd waits[JOB_WAITS]) {
    for (int i = 0; i < JOB_STREAMS; i++)
        waits[i] = (struct pollfd){job->pipes[i], POLLIN, 0};
    waits[JOB_STREAMS] = feed_wanted(input, &job->feed);
}

/* Returns 1 if there may be more. */
static int keep_output(struct job *job, int stream) {
    char bytes[CHUNK_BYTES];
    ssize_t size = job->pipes[stream] < 0 ? 0 : read(job->pipes[stream], bytes, sizeof bytes);
    if (size == 0)
        close_pipe(job, stream);
    if (size > 0 &&
        (fwrite(bytes, size, 1, job->outputs[stream]) != 1 || fflush(job->outputs[stream]) != 0))
        return error_from_errno("cannot keep the program's output in a temporary file");
    return size > 0;
}

int job_serve(struct job *job, struct hunt_input *input, const struct pollfd waits[JOB_WAITS]) {
    TRY(feed_serve(input, &job->feed, &waits[JOB_STREAMS]));
    for (int i = 0; i < JOB_STREAMS; i++)
        if (waits[i].revents)
            TRY(keep_output(job, i));
    int status;
    if (!job->pid || waitpid(job->pid, &status, WNOHANG) <= 0)
        return 0;
    job->pid = 0;
    for (int i = 0; i < JOB_STREAMS; i++)
        for (int more = 1; more;)
            TRY(more = keep_output(job, i));
    close_pipes(job);
    if (job->result->is_filled)
        return 1;
    job_show_output(job);
    AUTO_FREE char *ending = text_wait_status(status);
    return error_set(ECHILD, "the process that was recording a run %s", ending);
}

static void show(FILE *kept, FILE *stream) {
    char bytes[CHUNK_BYTES];
    rewind(kept);
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, kept)) > 0;)
        fwrite(bytes, size, 1, stream);
    fflush(stream);
}

void job_show_output(const struct job *job) {
    progress_clear();
    show(job->outputs[0], stdout);
    show(job->outputs[1], stderr);
    show(job->messages, stderr);
}

int job_take_interruption(int signal_fd) {
    struct signalfd_siginfo info;
    int signal = 0;
    while (read(signal_fd, &info, sizeof info) == sizeof info)
        if (info.ssi_signo != SIGCHLD && info.ssi_signo != SIGPIPE)
            signal = (int)info.ssi_signo;
    return signal;
}
