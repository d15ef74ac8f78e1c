/* Searches each family in which threads can race, and several side by side in forks of their own. A
 * family that a fork has not finished is searched again here, where a failure can be explained. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/progress.h"
#include "base/trace_error.h"
#include "outline/codec.h"
#include "replay/spread/cpu_list.h"
#include "report/races/detector.h"

enum { REDRAW_MICROSECONDS = 10000 };

struct search {
    const struct race_options *options;
    VEC(const struct family *) families;
    struct races *parts; /* For each. */
    bool *is_done;
};

/* What the forks share. */
struct tally_board {
    atomic_size_t taken, finished;
};

/* Those in which more than one thread or process can touch the same memory. */
static void choose_families(struct search *search) {
    struct map seen = {0};
    vec_each (each, &search->options->replay.outline->processes) {
        const struct outline_process *process = *each;
        if (!outline_is_chosen(process, search->options->process))
            continue;
        vec_each (space, &process->spaces) {
            const struct family *family = (*space)->family;
            bool has_company = family->spaces->next;
            for (size_t i = 1; i < process->threads.count && !has_company; i++)
                has_company = process->threads.items[i]->space == *space;
            if (has_company && !map_get(&seen, (uintptr_t)family)) {
                map_put(&seen, (uintptr_t)family, true);
                vec_push(&search->families, family);
            }
        }
    }
    map_free(&seen);
}

/* A word that has seemed to race may prove atomic later. Then the family is replayed again. */
static int search_family(const struct race_options *options, struct race_sites *sites,
                         const struct family *family, struct races *races) {
    struct map atomic_words = {0};
    struct detector detector;
    int verdict = REPLAY_MATCHED;
    do {
        struct tracefmt_error error;
        DEBUG_LOG("replaying the family, with %zu words known to be atomic", atomic_words.count);
        races_free(races);
        if (races_are_overdue(options))
            break;
        detector = (struct detector){options, races, sites, .atomic_words = &atomic_words};
        verdict = tracefmt_reader_seek(options->replay.reader, 1, &error) < 0
                      ? error_from_trace(&error)
                      : detector_follow(&detector, &options->replay, family);
    } while (verdict == REPLAY_MATCHED && detector.must_repeat);
    map_free(&atomic_words);
    vec_each (file, &sites->files) {
        if ((*file)->was_left_out)
            races_leave_out(races, "%s, which has no debug information", (*file)->binary->path);
        (*file)->was_left_out = false;
    }
    return verdict;
}

static void code_text(struct codec *codec, char **text) {
    const char *loaded = codec_text(codec, *text ?: "");
    if (codec->is_loading)
        *text = *loaded ? alloc_printf("%s", loaded) : NULL;
}

static void code_access(struct codec *codec, struct race_access *access) {
    CODE_UP_TO(codec, access->kind, RACE_ALLOCATE);
    CODE(codec, access->thread);
    CODE(codec, access->process);
    CODE(codec, access->birth_event);
    CODE(codec, access->ticks);
    CODE(codec, access->pc_in_page);
}

static void code_races(struct codec *codec, struct races *races) {
    CODE_EACH (codec, race, &races->found) {
        for (int i = 0; i < 2; i++)
            code_access(codec, &race->accesses[i]);
        CODE(codec, race->identity);
        code_access(codec, &race->allocation);
        CODE(codec, race->address);
        CODE(codec, race->write_bytes);
        code_text(codec, &race->variable);
        code_text(codec, &race->memory);
    }
    CODE_EACH (codec, phrase, &races->left_out)
        code_text(codec, phrase);
}

static _Noreturn void work(const struct search *search, struct tally_board *board, unsigned cpu,
                           int results) {
    struct race_options options = *search->options;
    struct codec codec = {0};
    struct race_sites sites;
    stderr = alloc_checked(open_memstream(&(char *){NULL}, &(size_t){0}));
    options.replay.setup.cpu = cpu;
    if (tracefmt_reader_open(options.replay.path, &options.replay.reader,
                             &(struct tracefmt_error){0}) < 0)
        _exit(EXIT_REPRISE_FAILED);
    race_sites_start(&sites, options.replay.reader, options.replay.path);
    for (size_t index; (index = board->taken++) < search->families.count; board->finished++) {
        if (search_family(&options, &sites, search->families.items[index], &search->parts[index]) !=
            REPLAY_MATCHED)
            break;
        CODE(&codec, index);
        code_races(&codec, &search->parts[index]);
    }
    _exit(write(results, codec.saved.items, codec.saved.count) < 0 ? EXIT_REPRISE_FAILED : 0);
}

static void take_results(struct search *search, int results) {
    size_t size = MAX(lseek(results, 0, SEEK_END), 0);
    AUTO_FREE uint8_t *bytes = alloc_zeroed(size + 1);
    struct codec codec = {.is_loading = true, .next = bytes};
    codec.end = bytes + MAX(pread(results, bytes, size, 0), 0);
    while (codec.next < codec.end && !codec.has_failed) {
        size_t index = codec_number(&codec, 0, search->families.count - 1);
        code_races(&codec, &search->parts[index]);
        search->is_done[index] = !codec.has_failed;
    }
}

static void search_side_by_side(struct search *search) {
    struct cpu_list cpus;
    cpu_list_find(&cpus, &search->options->replay.setup);
    size_t count = MIN(cpus.count, search->families.count);
    struct tally_board *board = count < 2 ? MAP_FAILED
                                          : mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE,
                                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        return;
    VEC(struct fork {
        pid_t pid;
        int results;
    })
    forks = {0};
    progress_clear();
    for (size_t i = 0; i < count; i++) {
        int results = memfd_create("reprise-races", MFD_CLOEXEC);
        pid_t leader = getpid(), pid = results < 0 ? -1 : fork();
        if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != leader))
            _exit(EXIT_REPRISE_FAILED);
        if (pid == 0)
            work(search, board, cpus.numbers[i], results);
        vec_push(&forks, {pid, results});
    }
    struct progress progress = {0};
    if (!search->options->is_silent)
        progress_start(&progress, PROGRESS_TERMINAL_ONLY);
    vec_each (each, &forks) {
        while (each->pid > 0 && waitpid(each->pid, NULL, WNOHANG) == 0) {
            progress_show_share(&progress, "replaying", board->finished, search->families.count);
            usleep(REDRAW_MICROSECONDS);
        }
        if (each->pid > 0)
            take_results(search, each->results);
        release_descriptor(&each->results);
    }
    vec_free(&forks);
    munmap(board, sizeof *board);
}

/* Many processes may run one program, and a family's ancestors are replayed with it. */
static bool is_known(const struct races *races, size_t count, const struct race *race) {
    for (const struct race *known = races->found.items; count-- > 0; known++)
        if (known->identity == race->identity)
            return true;
    return false;
}

/* Takes all that `part` has. */
static void add_part(struct races *races, struct races *part) {
    size_t earlier = races->found.count;
    vec_each (race, &part->found) {
        if (!is_known(races, earlier, race))
            vec_push(&races->found, *race);
        else
            race_free(race);
    }
    part->found.count = 0;
    vec_each (phrase, &part->left_out)
        races_leave_out(races, "%s", *phrase);
    races_free(part);
}

int races_search(const struct race_options *options, struct races *races) {
    struct search search = {.options = options};
    struct race_sites sites;
    choose_families(&search);
    search.parts = alloc_zeroed((search.families.count + 1) * sizeof *search.parts);
    search.is_done = alloc_zeroed(search.families.count + 1);
    search_side_by_side(&search);
    race_sites_start(&sites, options->replay.reader, options->replay.path);
    int verdict = REPLAY_MATCHED;
    for (size_t i = 0; i < search.families.count; i++) {
        if (!search.is_done[i] && verdict == REPLAY_MATCHED)
            verdict = search_family(options, &sites, search.families.items[i], &search.parts[i]);
        add_part(races, &search.parts[i]);
    }
    race_sites_free(&sites);
    vec_free(&search.families);
    free(search.parts);
    free(search.is_done);
    return verdict;
}
