#include "replay/spread/crew.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "outline/index.h"
#include "replay/spread/cpu_list.h"
#include "replay/spread/hand.h"
#include "replay/spread/order.h"
#include "snapshot/spare_memory.h"

enum {
    GRAIN_NS = 30000000,
    /* Output that may wait for its turn, for each hand but one. Then its hands wait too. */
    HELD_BYTES_EACH = 32 << 20,
    MOST_HELD_BYTES = 256 << 20,
    HELD_BYTES_IN_TESTS = 1 << 20,
    READ_BYTES = 256 << 10,
    LOOK_MS = 20, /* At how far the hands have come, and at the memory that is left. */
    /* Parts of the memory that was spare at first. */
    TIGHT_PART = 2, /* With less, no piece begins beside others. */
    SHORT_PART = 8, /* With less, half as many hands begin again. */
};

/* An attempt can also end with these. */
enum { NEEDS_FEWER = CREW_DECLINES + 1, GOES_ON };

struct member {
    pid_t pid; /* 0 once it has been waited for. */
    int socket;
    struct slate *slate;
    bool is_busy;
    size_t piece;
    VEC(char) result;
};

struct crew {
    const struct replay_options *options;
    const struct crew_job *job;
    struct crew_outcome *outcome;
    struct plan plan;
    struct cpu_list cpus;
    unsigned size;  /* How many hands work at once. */
    bool is_forced; /* By a test. */
    struct progress progress;
    uint64_t first_spare_bytes, spare_bytes, looked_ns;

    /* Of one attempt. */
    struct order order;
    VEC(struct member) members;
    size_t given, busy;
    uint64_t done_ns; /* By the plan's costs. */
};

/* ---- Processes ---- */

/* Clear of closed standard descriptors, where the program's output would go to it. */
static int move_up(int fd) {
    AUTO_CLOSE int low = fd;
    return fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static _Noreturn void become_hand(struct crew *crew, pid_t leader, int socket,
                                  struct slate *slate) {
    size_t index = crew->members.count - 1;
    /* Its tasks die with it in turn. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != leader)
        _exit(EXIT_REPRISE_FAILED);
    vec_each (member, &crew->members)
        close(member->socket);
    order_free(&crew->order);
    struct replay_options options = *crew->options;
    options.setup.cpu = crew->cpus.numbers[index % crew->size];
    hand_live(&crew->plan, crew->job, options, socket, slate, index == 0);
}

static struct member *hire(struct crew *crew) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return NULL;
    AUTO_CLOSE int far_end = move_up(ends[1]);
    struct slate *slate =
        mmap(NULL, sizeof *slate, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    vec_push(&crew->members,
             {.socket = move_up(ends[0]), .slate = slate == MAP_FAILED ? NULL : slate});
    struct member *member = &crew->members.items[crew->members.count - 1];
    if (far_end < 0 || member->socket < 0 || !member->slate)
        return NULL;
    progress_clear(); /* Or the hand would. */
    pid_t leader = getpid(), pid = fork();
    if (pid == 0)
        become_hand(crew, leader, far_end, slate);
    member->pid = MAX(pid, 0);
    return pid > 0 ? member : NULL;
}

/* Returns its wait status. */
static int reap(struct crew *crew, struct member *member) {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(member->pid, &status, 0));
    member->pid = 0;
    crew->busy -= member->is_busy;
    member->is_busy = false;
    tally_add_share(&member->slate->tallies);
    return status;
}

/* For a hand that has closed its socket. */
static int see_off(struct crew *crew, struct member *member) {
    bool has_diverged = member->is_busy && crew->order.queues[member->piece].has_diverged;
    bool was_dismissed = !member->is_busy && order_is_over(&crew->order);
    int status = reap(crew, member);
    if (has_diverged || (was_dismissed && status == 0))
        return GOES_ON;
    AUTO_FREE char *ending = text_wait_status(status);
    DEBUG_LOG("a hand %s: %s", ending, member->slate->failure);
    crew->outcome->doubted_event = member->slate->doubted_event;
    if (WIFSIGNALED(status))
        log_message("warning: beginning again on one CPU, because one of reprise's processes %s",
                    ending);
    return CREW_DECLINES;
}

static void disband(struct crew *crew) {
    vec_each (member, &crew->members)
        if (member->pid)
            kill(member->pid, SIGKILL);
    vec_each (member, &crew->members) {
        if (member->pid)
            reap(crew, member);
        if (member->slate)
            munmap(member->slate, sizeof *member->slate);
        release_descriptor(&member->socket);
        vec_free(&member->result);
    }
    vec_free(&crew->members);
}

/* ---- Leading ---- */

static bool is_full(const struct crew *crew) {
    size_t each = crew->is_forced ? HELD_BYTES_IN_TESTS : HELD_BYTES_EACH;
    return crew->order.held_bytes >= MIN((crew->size - 1) * each, MOST_HELD_BYTES);
}

/* All hands may be waiting for a piece that none has. That gets a hand beyond the usual number. */
static bool wants_another_piece(const struct crew *crew) {
    if (crew->given == crew->plan.pieces.count)
        return false;
    if (is_full(crew) || crew->busy == 0)
        return crew->busy == 0 || crew->order.awaited >= crew->given;
    return crew->busy < crew->size && crew->spare_bytes >= crew->first_spare_bytes / TIGHT_PART;
}

static bool give_piece(struct crew *crew) {
    struct member *idle = NULL;
    vec_each (member, &crew->members)
        if (!idle && member->pid && !member->is_busy)
            idle = member;
    if (!idle && !(idle = hire(crew)))
        return false;
    idle->slate->reached = 0;
    idle->piece = crew->given++;
    idle->is_busy = true;
    crew->busy++;
    return send(idle->socket, &idle->piece, sizeof idle->piece, MSG_NOSIGNAL) > 0;
}

static bool is_heard(const struct crew *crew, const struct member *member) {
    return member->pid && (!member->is_busy || !is_full(crew) ||
                           !queue_has_note(&crew->order.queues[member->piece]));
}

static int hear(struct crew *crew, struct member *member) {
    static char bytes[READ_BYTES];
    uint64_t reached = member->slate->reached; /* Its notes are in the socket by now. */
    ssize_t size = recv(member->socket, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        return see_off(crew, member);
    if (!member->is_busy) {
        if (size > 0)
            memcpy(vec_extend(&member->result, size), bytes, size);
        return GOES_ON;
    }
    struct queue *queue = &crew->order.queues[member->piece];
    if (size > 0)
        order_add(&crew->order, member->piece, bytes, size);
    if (size < (ssize_t)sizeof bytes)
        queue->reached = MAX(queue->reached, reached);
    if (queue->is_done) {
        member->is_busy = false;
        crew->busy--;
        crew->done_ns += crew->plan.pieces.items[member->piece].cost_ns;
    }
    return GOES_ON;
}

static int hear_all(struct crew *crew) {
    AUTO_FREE struct pollfd *sockets = alloc_zeroed((crew->members.count + 1) * sizeof *sockets);
    size_t count = 0;
    vec_each (member, &crew->members)
        if (is_heard(crew, member))
            sockets[count++] = (struct pollfd){member->socket, POLLIN, 0};
    poll(sockets, count, LOOK_MS);
    int outcome = GOES_ON;
    vec_each (member, &crew->members)
        if (outcome == GOES_ON && is_heard(crew, member))
            outcome = hear(crew, member);
    return outcome;
}

static void show_progress(struct crew *crew) {
    double done_ns = (double)crew->done_ns;
    vec_each (member, &crew->members) {
        const struct piece *piece = &crew->plan.pieces.items[member->piece];
        if (member->is_busy)
            done_ns += (double)piece->cost_ns *
                       (double)(crew->order.queues[member->piece].reached - piece->first_event) /
                       (double)(piece->last_event + 1 - piece->first_event);
    }
    progress_show_share(&crew->progress, "replaying", (uint64_t)done_ns, crew->plan.cost_ns);
}

/* Processes that ran one after another may not fit side by side. */
static bool is_short_of_memory(struct crew *crew) {
    if (clock_now_ns() - crew->looked_ns < LOOK_MS * 1000000UL)
        return false;
    crew->looked_ns = clock_now_ns();
    crew->spare_bytes = spare_memory();
    return crew->busy > 1 &&
           (crew->spare_bytes < crew->first_spare_bytes / SHORT_PART || failpoint("spare_memory"));
}

static int replay_pieces(struct crew *crew) {
    for (;;) {
        int has_diverged = order_show(&crew->order);
        TRY(has_diverged);
        if (has_diverged || order_is_over(&crew->order))
            return has_diverged ? REPLAY_DIVERGED : REPLAY_MATCHED;
        if (is_short_of_memory(crew)) {
            crew->size = MIN(crew->size, crew->busy) / 2;
            DEBUG_LOG("memory is short, so %u will do", crew->size);
            return NEEDS_FEWER;
        }
        while (wants_another_piece(crew))
            if (!give_piece(crew))
                return CREW_DECLINES;
        if (progress_is_due(&crew->progress))
            show_progress(crew);
        int outcome = hear_all(crew);
        if (outcome != GOES_ON)
            return outcome;
    }
}

static int gather_results(struct crew *crew) {
    vec_each (member, &crew->members)
        shutdown(member->socket, SHUT_WR);
    vec_each (member, &crew->members)
        while (member->pid)
            if (hear_all(crew) != GOES_ON)
                return CREW_DECLINES;
    vec_each (member, &crew->members) {
        if (crew->job->take)
            TRY(crew->job->take(crew->job->context, member->result.items, member->result.count));
        vec_free(&member->result);
    }
    return REPLAY_MATCHED;
}

static int attempt(struct crew *crew) {
    if (crew->job->prepare)
        TRY(crew->job->prepare(crew->job->context));
    /* The tasks of a hand that is killed then come to us. We can wait for them only if we were
     * started with no children of our own. */
    bool adopts = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0;
    prctl(PR_SET_CHILD_SUBREAPER, adopts);
    crew->given = crew->done_ns = 0;
    order_start(&crew->order, &crew->plan, crew->options, crew->job, &crew->outcome->shown);
    int outcome = replay_pieces(crew);
    if (outcome == REPLAY_MATCHED)
        outcome = gather_results(crew);
    disband(crew);
    order_free(&crew->order);
    while (adopts && TEMP_FAILURE_RETRY(waitpid(-1, NULL, __WALL)) > 0)
        continue;
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    return outcome;
}

/* ---- Deciding ---- */

static bool has_one_process(struct tracefmt_reader *reader) {
    struct tracefmt_summary summary;
    return tracefmt_reader_summary(reader, &summary, &(struct tracefmt_error){0}) < 0 ||
           summary.processes < 2;
}

/* Whatever is amiss with the trace, the caller's replay will say. */
static bool make_plan(struct crew *crew, struct outline *outline) {
    const struct replay_options *options = crew->options;
    struct starts *starts = &crew->plan.starts;
    bool is_forced = crew->is_forced = failpoint("cut_finely");
    if (crew->job->uses_snapshots &&
        tracefmt_snapshot_list(options->path, &starts->list, &(struct tracefmt_error){0}) < 0)
        return false;
    if (!starts->list.count && !is_forced && tracefmt_reader_was_closed(options->reader) &&
        has_one_process(options->reader))
        return false;
    cpu_list_find(&crew->cpus, &options->setup);
    crew->size = crew->cpus.count;
    if (crew->size < 2 || (!options->outline && index_load(outline, options->reader) < 0))
        return false;
    crew->plan.outline = options->outline ?: outline;
    return starts_place(starts, crew->plan.outline) &&
           plan_make(&crew->plan, crew->size, is_forced ? 0 : GRAIN_NS,
                     crew->job->last_event ?: crew->plan.outline->events);
}

int crew_run(const struct replay_options *options, const struct crew_job *job,
             struct crew_outcome *outcome) {
    struct crew crew = {options, job, .outcome = outcome};
    struct outline outline = {0};
    int status = make_plan(&crew, &outline) ? NEEDS_FEWER : CREW_DECLINES;
    if (status == NEEDS_FEWER) {
        DEBUG_LOG("%zu pieces for %u CPUs", crew.plan.pieces.count, crew.size);
        signal(SIGCHLD, SIG_DFL); /* If it were ignored, the kernel would reap for us. */
        crew.first_spare_bytes = spare_memory();
        progress_start(&crew.progress, PROGRESS_TERMINAL_ONLY);
    }
    while (status == NEEDS_FEWER)
        status = crew.size > 1 ? attempt(&crew) : CREW_DECLINES;
    plan_free(&crew.plan);
    outline_free(&outline);
    return status;
}
