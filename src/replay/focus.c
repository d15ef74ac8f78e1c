/* Which family a session replays. It remembers where it left the last few, because gdb looks from
 * one process to another, and people go back and forth across a fork or an exec. */
#include <errno.h>

#include "base/error.h"
#include "replay/session_state.h"

enum { MOST_LEFT_PLACES = 4 };

static void forget_place(struct session *session, size_t index) {
    checkpoint_free(&session->history.cursor, session->left.items[index].checkpoint);
    vec_remove(&session->left, index, 1);
}

void focus_free(struct session *session) {
    while (session->left.count > 0)
        forget_place(session, 0);
    vec_free(&session->left);
}

static const struct left_place *find_place(const struct session *session,
                                           const struct family *family) {
    vec_each (place, &session->left)
        if (place->checkpoint->family == family)
            return place;
    return NULL;
}

/* With no room for a checkpoint, coming back is only slower. */
static void leave_family(struct session *session, bool is_present) {
    struct cursor *cursor = &session->history.cursor;
    const struct left_place *earlier = find_place(session, cursor->family);
    struct left_place place = {.moves = session->moves - !is_present};
    if (!cursor->is_somewhere || checkpoint_take(cursor, &place.checkpoint) < 0)
        return;
    if (earlier || session->left.count == MOST_LEFT_PLACES)
        forget_place(session, earlier ? earlier - session->left.items : 0);
    vec_push(&session->left, place);
}

static const struct family *family_at(const struct session *session, uint64_t event) {
    const struct outline_process *process =
        outline_process_at(session->history.replay.outline, session_process(session), event);
    return process ? outline_process_space(process, event)->family : NULL;
}

static int turn(struct session *session, uint64_t event, bool is_present) {
    struct history *history = &session->history;
    const struct family *family = family_at(session, event);
    if (!family)
        return error_set(ESRCH, "the trace has no process %u", session_process(session));
    if (family == history->cursor.family)
        return 0;
    leave_family(session, is_present);
    TRY(history_enter(history, family));
    const struct left_place *place = find_place(session, family);
    return place && place->checkpoint->moment.event <= event &&
                   checkpoint_is_intact(place->checkpoint)
               ? history_return_to(history, place->checkpoint)
               : 0;
}

int focus_on(struct session *session, uint64_t event) {
    return turn(session, event, false);
}

int focus_on_present(struct session *session) {
    struct history *history = &session->history;
    uint64_t event = session_event(session) - 1;
    const struct family *family = family_at(session, event);
    if (family == history->cursor.family)
        return 0;
    if (session_is_on_detour(session))
        return error_set(EBUSY, "process %u is not there during a call", session_process(session));
    const struct left_place *place = find_place(session, family);
    if (place && place->moves == session->moves) {
        struct checkpoint *checkpoint = place->checkpoint;
        vec_remove(&session->left, place - session->left.items, 1);
        leave_family(session, true);
        int status = history_return_to(history, checkpoint);
        checkpoint_free(&history->cursor, checkpoint);
        return status;
    }
    TRY(turn(session, event, true));
    return history_go_to_goal(history, goal_at_event(event + 1));
}

void focus_recover(struct session *session) {
    if (!session->history.cursor.is_somewhere && session->left.count > 0)
        history_return_to(&session->history,
                          session->left.items[session->left.count - 1].checkpoint);
}
