/* target.h: the replay that is being debugged, and the places that a user can ask for in it.
 * It outlives any one connection, and knows nothing of packets. */
#pragma once

#include "base/progress.h"
#include "gdb/debug.h"
#include "gdb/files.h"
#include "gdb/labels.h"
#include "outline/outline.h"
#include "replay/session.h"

/* What the user makes with the command `checkpoint`. */
struct listed_bookmark {
    unsigned number;
    struct label label;        /* Its place is exact if it is kept, and else only the event. */
    struct bookmark *bookmark; /* NULL if it is another session's. */
    struct session_stop stop;
};

/* How a connection takes part in moves. All zeros for none. */
struct target_watcher {
    void *context;
    /* As in session_options. */
    bool (*poll)(void *context, uint64_t event);
    unsigned (*catches)(void *context, const struct tracefmt_event *event);
    bool (*accepts)(void *context, uint32_t thread, struct task *task);
};

struct target {
    const struct debug_options *options;
    const struct tracefmt_header *header;
    struct tracefmt_reader *reader; /* For what the outline does not keep. */
    struct outline outline;
    struct outline past; /* Of the trace's start, for names that the whole one has lost. */
    struct files files;
    struct session_options session_options;
    struct session *session;
    struct place first_place; /* The options', as an event if that is a time. */
    struct session_stop stop; /* The latest. */
    uint64_t inlined;         /* The latest place's, until gdb has asked. */
    struct target_watcher watcher;
    struct progress progress;
    VEC(struct listed_bookmark) bookmarks;
    unsigned bookmarks_made;
    struct labels labels;
    VEC(struct label) removed_labels; /* A read-only trace still has them. */
};

/* Goes to the place that the options ask for. Call target_close afterwards, even on failure. */
int target_open(struct target *target, const struct debug_options *options);
void target_close(struct target *target);

/* The latest event that is done. */
uint64_t target_event(const struct target *target);
const struct outline_process *target_process(const struct target *target);
const struct outline_image *target_image(const struct target *target);

/* The thread's name at present, safe to show. The caller frees it. */
char *target_thread_name(struct target *target, uint32_t id);

/* Since the recording began. Only some events have a time, so it may be that of an earlier one. */
uint64_t target_wall_ns(const struct target *target, uint64_t event);

/* A thread of the chosen process, for its memory. NULL if it has none. */
struct task *target_any_task(const struct target *target);

/* The name under which gdb should open the present executable. The caller frees it. */
char *target_executable_name(struct target *target);

/* The same for a debugger that fetches no files. */
char *target_local_executable(struct target *target);

/* Whether every program's loader is on disk as recorded. gdb looks for that one by itself. */
bool target_loaders_are_on_disk(struct target *target);

/* These fail with ERANGE, unmoved, for a place outside the process's life. That is the chosen one,
 * unless an exact place names another. An interrupted one ends in that life, or unmoved. */
int target_go_to_place(struct target *target, struct place place);
int target_go_to_ticks(struct target *target, uint32_t thread, uint64_t ticks);
int target_go_to_start(struct target *target);

/* Returns its number. `thread` is the one to select on coming back. One that `is_kept` is there for
 * other sessions too. */
int target_add_bookmark(struct target *target, uint32_t thread, const char *where, bool is_kept);

/* Lists those of other sessions as well. They take their numbers only now, so that a script can
 * count on those of its own. */
void target_adopt_bookmarks(struct target *target);

/* Returns the number of the latest with that label. */
int target_find_label(struct target *target, const char *text);
int target_go_to_bookmark(struct target *target, uint64_t number);
int target_remove_bookmark(struct target *target, uint64_t number);
