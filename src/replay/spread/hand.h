/* hand.h: a process of a crew, as it sees itself. Its messages go to the leader. */
#pragma once

#include "replay/spread/crew.h"
#include "replay/spread/notes.h"
#include "replay/spread/plan.h"

/* The whole life of a fresh fork. */
_Noreturn void hand_live(const struct plan *plan, const struct crew_job *job,
                         struct replay_options options, int socket, struct slate *slate,
                         bool is_first);

/* Says that the last piece has matched, and waits for another. The cursor is then at its start.
 * Returns 0 if there are no more. */
int hand_take_piece(struct hand *hand, struct cursor *cursor);

const struct plan *hand_plan(const struct hand *hand);
const struct piece *hand_piece(const struct hand *hand);

/* Whether the event is the piece's own. Otherwise another piece answers for it. True with no hand.
 */
bool hand_owns(const struct hand *hand, uint32_t thread, uint64_t event);

/* Call it between moves, when all before the cursor's event has matched. It may wait for the leader
 * to catch up, and so may the next. */
void hand_advance(struct hand *hand, const struct cursor *cursor);
void hand_say(struct hand *hand, struct utterance utterance, const char *bytes);

/* Call it when the cursor has reported that. */
void hand_note_divergence(struct hand *hand, const struct cursor *cursor);

/* Once, after the last piece. */
void hand_deliver(struct hand *hand, const void *bytes, size_t size);
