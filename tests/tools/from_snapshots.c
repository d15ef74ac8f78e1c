/* Usage: from_snapshots TRACE
 * Fails unless each snapshot matches a replay from the start, and its process replays from there to
 * the end. The last line counts those that a replay has started from. */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/tally.h"
#include "cli/traces.h"
#include "outline/index.h"
#include "replay/starts.h"

static void require(bool holds, const char *failure) {
    if (!holds) {
        fprintf(stderr, "from_snapshots: %s\n", failure);
        exit(1);
    }
}

static void require_match(int verdict) {
    require(verdict >= 0, error_message());
    require(verdict == REPLAY_MATCHED, "the replay diverged");
}

static bool note_first_event(void *first, uint32_t process, const struct tracefmt_event *event) {
    (void)process;
    *(uint64_t *)first = *(uint64_t *)first ?: event->number;
    return false;
}

static bool replay_from(const struct start *start, struct replay_options options) {
    const struct tracefmt_snapshot_label *label = start->label;
    const struct outline_process *process =
        outline_thread_at(options.outline, label->thread, label->event)->process;
    uint64_t first = 0;
    options.observer = &(struct replay_observer){&first, .wants = note_first_event};
    require_match(replay_trace(
        &options,
        (struct replay_part){{process->id, process->first_event}, label->event + 1, 0, false}));
    bool was_used = !first || first > label->event;
    /* Those that the family has outgrown cannot be used, and a later exec may need another's. */
    require(was_used || !start_is_whole(start, options.outline) || process->spaces.count > 1,
            "a snapshot was passed over");
    return was_used;
}

int main(int argc, char **argv) {
    struct tracefmt_error error;
    struct outline outline = {0};
    require(argc == 2, "name one trace");
    struct replay_options options = {.path = argv[1], .quiet = true, .checks_snapshots = true};
    require(tracefmt_reader_open(argv[1], &options.reader, &error) == 0, error.message);
    require_match(setup_for_replay(&options.setup, NULL, options.reader));
    AUTO_FREE char *cache = traces_cache_folder();
    options.setup.cache_folder = cache;
    require_match(replay_trace(&options, (struct replay_part){0}));

    struct starts starts = {0};
    require_match(index_load(&outline, options.reader));
    options.outline = &outline;
    options.checks_snapshots = false;
    starts_find(&starts, &options);
    require(tallies[TALLY_SNAPSHOTS_MATCHED] == starts.all.count, "a snapshot failed its check");
    size_t used = 0;
    vec_each (start, &starts.all)
        used += replay_from(start, options);
    require(starts.all.count > 0, "the trace has no snapshots");
    printf("replayed from %zu of %zu snapshots\n", used, starts.all.count);
    starts_free(&starts);
    outline_free(&outline);
    tracefmt_reader_close(options.reader);
}
