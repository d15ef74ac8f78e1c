/* Usage: random_walk TRACE COUNTER SEED ROUNDS [CHECKPOINT-BYTES [COPY]]
 * Wanders back and forth through a trace, and fails if one place ever looks different. Single steps
 * forwards are the reference for every other way of moving. At the end a new session, of the COPY
 * if there is one, goes to the places that the first has named. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/map.h"
#include "engine/engine.h"
#include "outline/index.h"
#include "replay/session.h"
#include "tracee/memory.h"
#include "tracee/space.h"

enum { MOST_STEPS = 40, MOST_HITS = 6, HASHED_BYTES = 64 << 10 };

/* Between two of its instructions a thread may wait while others change the rest. */
struct view {
    uint32_t thread;
    uint64_t event, ticks, pc, own_state, whole_state;
};

struct visit {
    struct place place;
    uint32_t process;
    struct view view;
};

static struct session *session;
static struct session_stop stop;
static struct outline outline;
static bool has_ticks; /* Otherwise an engine's own count starts anew at each snapshot. */
static unsigned short random_state[3];
static struct map seen_at_event;
static unsigned comparisons;
static uint64_t digest; /* Of every view, for comparing two walks. */
static VEC(struct visit) visits;

static _Noreturn void give_up(int line, const char *failure) {
    fprintf(stderr, "random_walk.c:%d: %s (event %lu, thread %u, reason %d)\n", line, failure,
            session ? session_event(session) : 0, stop.thread, stop.reason);
    exit(1);
}
#define REQUIRE_AT(condition, line, failure) ((condition) ? (void)0 : give_up(line, failure))
#define REQUIRE(condition) REQUIRE_AT(condition, __LINE__, #condition)
#define MUST(call) REQUIRE_AT((call) >= 0, __LINE__, error_message())

static uint64_t random_below(uint64_t limit) {
    return ((uint64_t)nrand48(random_state) << 31 | nrand48(random_state)) % limit;
}

static uint64_t hash_thread(const struct task *task) {
    uint64_t vectors = 0;
    MUST(engine_vector_hash(task, &vectors));
    return XXH3_64bits_withSeed(&task->registers, sizeof task->registers,
                                vectors + (has_ticks ? task->ticks : 0));
}

/* The top of each mapping, where a stack has its frames, and the bottom of all but stacks. */
static uint64_t hash_memory(struct task *task) {
    static char bytes[HASHED_BYTES];
    uint64_t hash = 0;
    space_each (mapping, task->space) {
        size_t size = MIN(mapping->end - mapping->start, sizeof bytes);
        uint64_t ends[] = {mapping->end - size, mapping->start};
        for (int i = 0; (mapping->protection & PROT_WRITE) && i < (mapping->grows_down ? 1 : 2);
             i++)
            hash = XXH3_64bits_withSeed(bytes, memory_read(task, ends[i], bytes, size), hash);
    }
    return hash;
}

static struct view look(uint32_t thread) {
    struct task *task = session_task(session, thread);
    REQUIRE(task != NULL);
    struct view view = {thread,
                        session_event(session),
                        task->ticks,
                        task->registers.pc,
                        hash_thread(task),
                        hash_memory(task)};
    AUTO_FREE uint32_t *ids = NULL;
    for (size_t i = session_threads(session, &ids); i-- > 0;)
        view.whole_state += hash_thread(session_task(session, ids[i]));
    const uint64_t parts[] = {thread, view.event, view.own_state, view.whole_state};
    digest = XXH3_64bits_withSeed(parts, sizeof parts, digest);
    return view;
}

static void expect_view(const struct view *expected, int line) {
    struct view now = look(expected->thread);
    char *difference =
        alloc_printf("at pc %#lx with %lu ticks, not as at pc %#lx with %lu in %lu", now.pc,
                     now.ticks, expected->pc, expected->ticks, expected->event);
    REQUIRE_AT(now.own_state == expected->own_state, line, difference);
    REQUIRE_AT(now.event != expected->event || now.whole_state == expected->whole_state, line,
               difference);
    free(difference);
    comparisons++;
}
#define EXPECT_VIEW(view) expect_view(view, __LINE__)

/* Only sometimes, since it gives the moment a simpler name than the one that a trap has left. */
static void note_place(uint32_t thread) {
    if (random_below(2))
        return;
    struct visit visit = {.process = session_process(session), .view = look(thread)};
    MUST(session_find_place(session, thread, &visit.place));
    EXPECT_VIEW(&visit.view);
    vec_push(&visits, visit);
}

static void check_places(void) {
    vec_each (visit, &visits) {
        struct place parsed, found;
        AUTO_FREE char *text = place_text(&visit->place);
        MUST(place_parse(text, &parsed));
        session_choose_process(session, visit->process);
        MUST(session_go_to_place(session, &parsed, &stop));
        REQUIRE(stop.thread == visit->view.thread);
        EXPECT_VIEW(&visit->view);
        MUST(session_find_place(session, stop.thread, &found));
        AUTO_FREE char *again = place_text(&found);
        REQUIRE(strcmp(text, again) == 0);
    }
    vec_free(&visits);
}

static enum session_reason run(enum session_direction direction, uint32_t stepping) {
    MUST(session_run(session, direction, stepping, &stop));
    return stop.reason;
}

/* Goes to a random event, and perhaps some way into the run of its thread. Returns that thread, or
 * 0 if there is none to walk with. */
static uint32_t jump(void) {
    const struct tracefmt_event *event;
    uint64_t number = 2 + random_below(outline.events - 1);
    MUST(session_read_event(session, number, &event));
    uint32_t thread = event->task;
    uint64_t ticks = event->ticks;
    bool to_its_end = random_below(3) == 0;
    session_choose_process(session, outline_thread_at(&outline, thread, number - 1)->process->id);
    MUST(session_go_to_event(session, number, to_its_end, &stop));
    REQUIRE(session_event(session) == number);

    uint64_t key = 2 * number + to_its_end, state = look(thread).whole_state | 1;
    REQUIRE(!map_get(&seen_at_event, key) || map_get(&seen_at_event, key) == state);
    map_put(&seen_at_event, key, state);
    if (to_its_end) {
        note_place(thread);
        for (uint64_t steps = 1 + random_below(MOST_STEPS); steps > 0; steps--)
            if (run(SESSION_BACKWARDS, thread) != SESSION_ARRIVED)
                break;
    } else if (ticks > 0 && random_below(2)) {
        uint64_t goal = session_task(session, thread)->ticks + 1 + random_below(ticks);
        MUST(session_go_to_ticks(session, thread, goal, &stop));
        REQUIRE(session_task(session, thread)->ticks == goal);
    }
    note_place(thread);
    return thread;
}

/* Returns how many steps it took, with a view before each and one after the last. */
static size_t walk(uint32_t thread, struct view views[MOST_STEPS + 1]) {
    struct bookmark *start;
    size_t steps = 0;
    /* The thread may be in a system call, and so half way through a step. */
    if (run(SESSION_FORWARDS, thread) != SESSION_ARRIVED)
        return 0;
    MUST(session_add_bookmark(session, &start));
    views[0] = look(thread);
    while (steps < MOST_STEPS && run(SESSION_FORWARDS, thread) == SESSION_ARRIVED)
        views[++steps] = look(thread);
    MUST(session_go_to_bookmark(session, start, &stop));
    session_remove_bookmark(session, start);
    EXPECT_VIEW(&views[0]);
    return steps;
}

static void check_steps(const struct view *views, size_t steps) {
    for (size_t i = 1; i <= steps; i++) {
        REQUIRE(run(SESSION_FORWARDS, views->thread) == SESSION_ARRIVED);
        EXPECT_VIEW(&views[i]);
    }
    for (size_t i = steps; i-- > 0;) {
        REQUIRE(run(SESSION_BACKWARDS, views->thread) == SESSION_ARRIVED);
        EXPECT_VIEW(&views[i]);
    }
}

/* Up to the first event, a run stops at each breakpoint where the steps came by one. */
static void check_breakpoints(const struct view *views, size_t steps) {
    struct traps *traps = session_traps(session);
    size_t last = 0;
    for (size_t i = 1 + random_below(3); i < steps; i += 2 + random_below(3))
        traps_add_breakpoint(traps, views[i].pc);
    for (size_t i = 1; i < steps && views[i + 1].event == views[0].event; i++) {
        if (!traps_has_breakpoint(traps, views[i].pc))
            continue;
        REQUIRE(run(SESSION_FORWARDS, 0) == SESSION_BREAKPOINT);
        EXPECT_VIEW(&views[last = i]);
    }
    traps_free(traps);
    if (last > 0) {
        REQUIRE(run(SESSION_BACKWARDS, views->thread) == SESSION_ARRIVED);
        EXPECT_VIEW(&views[last - 1]);
    }
}

/* The hits on the way out are those on the way back. */
static void check_hits(bool is_watching) {
    struct view hits[MOST_HITS] = {0};
    size_t count = 0;
    enum session_reason reason = is_watching ? SESSION_WATCHPOINT : SESSION_BREAKPOINT;
    while (count < MOST_HITS && run(SESSION_FORWARDS, 0) == reason) {
        hits[count++] = look(stop.thread);
        note_place(stop.thread);
    }
    if (stop.reason == SESSION_EXEC)
        return;
    count -= count > 0 && stop.reason == SESSION_BREAKPOINT;
    while (count-- > 0) {
        REQUIRE(run(SESSION_BACKWARDS, 0) == reason);
        if (is_watching) {
            struct view before = look(stop.thread);
            REQUIRE(run(SESSION_FORWARDS, 0) == reason);
            EXPECT_VIEW(&hits[count]);
            REQUIRE(run(SESSION_BACKWARDS, 0) == reason);
            EXPECT_VIEW(&before);
        } else {
            EXPECT_VIEW(&hits[count]);
        }
    }
}

/* A word of the stack, or one that a register points to, or too many for the debug registers. */
static struct watchpoint choose_watchpoint(struct task *task) {
    const uint64_t *general = task->registers.general;
    uint64_t address = general[random_below(GENERAL_REGISTERS)];
    const struct mapping *mapping = space_find(task->space, address);
    if (!mapping || !(mapping->protection & PROT_WRITE))
        address = general[RSP] + 16 - 8 * random_below(8);
    uint64_t length = random_below(2) ? sizeof address : 33 + random_below(500);
    return (struct watchpoint){address & ~7UL, length, .reads = random_below(3) == 0};
}

static void check_detour(uint32_t thread) {
    struct view before = look(thread);
    MUST(session_begin_detour(session));
    struct task *task = session_task(session, thread);
    uint64_t junk = ~0UL;
    space_each (mapping, task->space)
        if (mapping->protection & PROT_WRITE)
            memory_write(task, mapping->end - sizeof junk, &junk, sizeof junk);
    task->registers.pc = 0;
    MUST(session_run_detour(session, thread, false, &stop));
    REQUIRE(stop.reason == SESSION_FAULT && stop.signal == SIGSEGV);
    MUST(session_end_detour(session));
    EXPECT_VIEW(&before);
}

static void play_round(void) {
    struct view views[MOST_STEPS + 1];
    struct traps *traps = session_traps(session);
    uint32_t thread = jump();
    size_t steps = walk(thread, views);
    if (steps < 2)
        return;
    check_steps(views, steps);
    if (session_event(session) == views[0].event)
        check_breakpoints(views, steps);
    check_detour(thread);
    bool is_watching = random_below(2);
    if (is_watching)
        MUST(traps_add_watchpoint(traps, choose_watchpoint(session_task(session, thread))));
    else
        traps_add_breakpoint(traps, views[random_below(steps)].pc);
    check_hits(is_watching);
    traps_free(traps);
}

static void open_trace(struct session_options *options, const char *path, const char *counter) {
    struct tracefmt_error error;
    struct replay_options *replay = &options->replay;
    *replay = (struct replay_options){.path = path, .quiet = true, .outline = &outline};
    REQUIRE_AT(tracefmt_reader_open(path, &replay->reader, &error) == 0, __LINE__, error.message);
    MUST(index_load(&outline, replay->reader));
    MUST(setup_for_replay(&replay->setup, counter, replay->reader));
    has_ticks = replay->setup.checks_ticks;
    MUST(session_open(options, &session));
}

static void close_trace(const struct session_options *options) {
    session_close(session);
    session = NULL;
    outline_free(&outline);
    tracefmt_reader_close(options->replay.reader);
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 5 && argc <= 7);
    struct session_options options = {
        .checkpoint_bytes = argc >= 6 ? strtoul(argv[5], NULL, 10) : 1UL << 30,
    };
    MUST(debug_log_start(getenv("REPRISE_LOG") ?: ""));
    random_state[1] = strtoul(argv[3], NULL, 10);
    open_trace(&options, argv[1], argv[2]);
    for (unsigned long rounds = strtoul(argv[4], NULL, 10); rounds > 0; rounds--)
        play_round();
    MUST(session_go_to_event(session, outline.events + 1, false, &stop));
    close_trace(&options);
    open_trace(&options, argv[argc == 7 ? 6 : 1], argv[2]);
    check_places();
    close_trace(&options);
    printf("%u places looked the same again; their digest is %016lx\n", comparisons, digest);
    map_free(&seen_at_event);
    return comparisons == 0;
}
