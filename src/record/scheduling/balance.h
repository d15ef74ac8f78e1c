/* balance.h: decides which lane a process is in, and which standing a lane asks for.
 *
 * A process that has been busy, and then has to wait for another, moves to an idle lane. One that
 * shares memory with another lane's moves there, and until then the lanes are *tied*: each runs
 * alone. A *chatty* one does little between calls that stop only because of the other lanes. It
 * goes to the first lane, where it meets those that it talks to, and has its share of time alone.
 */
#pragma once

#include "record/state/recorder.h"

void balance_note_call(struct thread *thread);

/* Call it between turns. `last` has had one since `began_ns`, or is NULL. */
int balance_review(struct lane *lane, struct thread *last, uint64_t began_ns);

/* Call it ahead of a turn. */
int balance_stand(struct lane *lane);

/* Whether the turn should end, for this lane or another to change its standing. */
bool balance_wants_pause(const struct lane *lane);
