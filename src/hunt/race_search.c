/* A process of its own does the search, so that it can be ended at any time. */
#include "hunt/race_search.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "outline/index.h"
#include "report/races/races.h"

enum { LEAST_SECONDS = 20, REDRAW_MS = 100, MOST_SHOWN = 3, EXIT_SHOWN = 0, EXIT_NONE_SHOWN = 1 };

static void log_command(const char *purpose, const char *trace_path) {
    AUTO_FREE char *operand = text_path_operand(trace_path);
    const char *words[] = {"reprise", "races", operand};
    AUTO_FREE char *command = text_quote_command(words, ARRAY_LENGTH(words));
    log_message("%s: %s", purpose, command);
}

static void log_cut_short(const char *trace_path) {
    log_command("the search for data races was cut short; to do it in full", trace_path);
}

static void log_races(const struct races *races, const char *trace_path) {
    for (size_t i = 0; i < MIN(races->found.count, MOST_SHOWN); i++) {
        AUTO_FREE char *text = NULL;
        size_t size;
        FILE *out = alloc_checked(open_memstream(&text, &size));
        race_print(out, &races->found.items[i], trace_path);
        alloc_checked(fclose(out) == 0 ? text : NULL);
        log_message("the run has a %s", text);
    }
    if (races->was_cut_short)
        log_cut_short(trace_path);
    else if (races->found.count > MOST_SHOWN)
        log_command("to see all its races", trace_path);
}

/* The hunt's progress line must go ahead of any message. */
static void await_terminal(int finished) {
    if (write(finished, "", 1) != 1 || read(finished, &(char){0}, 1) < 0)
        _exit(EXIT_NONE_SHOWN);
}

/* What goes wrong with the trace is for `reprise races` to explain. */
static _Noreturn void search(const char *trace_path, const char *cache_folder, int finished,
                             uint64_t deadline_ns) {
    struct outline outline = {0};
    struct race_options options = {.replay = {.path = trace_path, .outline = &outline}};
    struct races races = {0};
    if (tracefmt_reader_open(trace_path, &options.replay.reader, &(struct tracefmt_error){0}) < 0 ||
        races_prepare(&options.replay) < 0 || index_load(&outline, options.replay.reader) < 0)
        _exit(EXIT_NONE_SHOWN);
    if (suppressions_read_default(&options.suppressions) < 0) {
        await_terminal(finished);
        log_message("warning: no search for data races: %s", error_message());
        _exit(EXIT_NONE_SHOWN);
    }
    options.replay.setup.cache_folder = cache_folder;
    options.is_silent = true;
    options.deadline_ns = deadline_ns;
    if (races_find(&options, &races) != REPLAY_MATCHED)
        _exit(EXIT_NONE_SHOWN);
    await_terminal(finished);
    log_races(&races, trace_path);
    _exit(races.found.count > 0 ? EXIT_SHOWN : EXIT_NONE_SHOWN);
}

/* Returns false if it gives up. */
static bool await_search(int finished, int signal_fd, uint64_t end_ns) {
    struct progress progress;
    progress_start(&progress, PROGRESS_TERMINAL_ONLY);
    while (poll(&(struct pollfd){finished, POLLIN, 0}, 1, REDRAW_MS) <= 0) {
        if (job_take_interruption(signal_fd) || clock_now_ns() > end_ns)
            return false;
        progress_show(&progress, "looking for data races; Ctrl-C skips that");
    }
    return true;
}

bool race_search_log(const char *trace_path, const char *cache_folder,
                     const struct signal_state *signals, int signal_fd, uint64_t hunt_ns) {
    int ends[2], status = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    uint64_t allowed_ns = MAX(hunt_ns, (uint64_t)LEAST_SECONDS * NS_PER_SECOND);
    uint64_t deadline_ns = clock_now_ns() + allowed_ns;
    pid_t hunt = getpid(), pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != hunt)
            _exit(EXIT_NONE_SHOWN);
        close(ends[0]);
        setsid(); /* Ctrl-C is for the hunt to act on. */
        sigprocmask(SIG_SETMASK, &signals->mask, NULL);
        search(trace_path, cache_folder, ends[1], deadline_ns);
    }
    close(ends[1]);
    if (pid > 0 && !await_search(ends[0], signal_fd, deadline_ns + allowed_ns / 2)) {
        kill(pid, SIGKILL);
        log_cut_short(trace_path);
    }
    progress_clear();
    shutdown(ends[0], SHUT_WR);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    close(ends[0]);
    return status == W_EXITCODE(EXIT_SHOWN, 0);
}
