/* session_state.h: what the files behind session.h share. */
#pragma once

#include "replay/detour_calls.h"
#include "replay/spread/cpu_list.h"

/* Where the session was when it turned to another family. */
struct left_place {
    struct checkpoint *checkpoint;
    uint64_t moves; /* While that is the session's, it is still the present. */
};

struct session {
    struct history history;
    struct cpu_list cpus;
    struct scouts *scouts; /* Or NULL. */
    struct traps traps;
    VEC(struct left_place) left; /* The latest is the last. */
    uint64_t moves;
    VEC(struct bookmark *) bookmarks;
    struct checkpoint *before_detour; /* Or NULL. */
    struct detour detour;
    uint32_t last_thread; /* That a stop has named. */
    bool is_quiet;
};

/* Call these around each move. The second returns the move's status, and completes the stop. */
int session_begin_move(struct session *session, struct session_stop *stop);
int session_end_move(struct session *session, int status, struct session_stop *stop);

/* These two give only threads of the chosen process, or NULL. */
struct replayed_thread *session_find_thread(const struct session *session, uint32_t id);
struct replayed_thread *session_first_thread(const struct session *session);

/* Fails. With no thread, it is the chosen process that is missing. */
int session_complain_of_absence(const struct session *session, uint32_t thread);

/* The last event before there is a whole program: the first, or the end of an extract's head. */
uint64_t session_first_event(const struct session *session);

/* Goes on from session_read_event. Returns 0 at the end of the trace. */
int session_read_on(struct session *session, const struct tracefmt_event **event);

/* As part of a move. Unless it `heeds` traps and events, it runs to the process's end. */
int session_run_forwards(struct session *session, uint32_t stepping, bool heeds,
                         struct session_stop *stop);

/* jumps.c */

/* session_go_to_event, as part of a move. */
int jump_to_event(struct session *session, uint64_t number, bool arrived);

/* focus.c */

/* Turns to the family that the chosen process is in just after that event. The cursor may then be
 * nowhere, until it is sent to some goal. */
int focus_on(struct session *session, uint64_t event);

/* The same for the last event that is done, and it goes there. */
int focus_on_present(struct session *session);

/* If the cursor is nowhere, returns to the family that it came from. */
void focus_recover(struct session *session);
void focus_free(struct session *session);
