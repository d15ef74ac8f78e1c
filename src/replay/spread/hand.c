#include "replay/spread/hand.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/failpoint.h"

/* Notes wait for company, unless the program is about to compute for long. */
enum { MOST_UNSENT_BYTES = 64 << 10, MOST_UNSENT_NS = 10000000, FEW_TICKS = 1 << 20 };

struct hand {
    const struct plan *plan;
    const struct piece *piece; /* NULL before the first. */
    int socket;
    struct slate *slate;
    bool is_first;
    VEC(char) unsent;
    uint64_t sent_ns;
    char *messages; /* What standard error has had. */
    size_t message_size;
};

static void send_bytes(const struct hand *hand, const char *bytes, size_t size) {
    for (ssize_t sent; size > 0; bytes += sent, size -= sent)
        if ((sent = TEMP_FAILURE_RETRY(send(hand->socket, bytes, size, MSG_NOSIGNAL))) < 0)
            _exit(EXIT_REPRISE_FAILED);
}

static void send_notes(struct hand *hand) {
    send_bytes(hand, hand->unsent.items, hand->unsent.count);
    hand->unsent.count = 0;
    hand->sent_ns = clock_now_ns();
}

static void add_note(struct hand *hand, struct note note, const char *bytes) {
    char *room = vec_extend(&hand->unsent, sizeof note + note.text.size);
    memcpy(mempcpy(room, &note, sizeof note), bytes, note.text.size);
    if (hand->unsent.count >= MOST_UNSENT_BYTES)
        send_notes(hand);
}

static void add_messages(struct hand *hand, enum note_kind kind, uint64_t event) {
    flockfile(stderr); /* An observer may have a thread. */
    fflush(stderr);
    if (hand->message_size > 0 || kind != NOTE_MESSAGE) {
        add_note(hand, (struct note){kind, {event, .size = hand->message_size}}, hand->messages);
        rewind(stderr);
    }
    funlockfile(stderr);
}

void hand_say(struct hand *hand, struct utterance utterance, const char *bytes) {
    add_note(hand, (struct note){NOTE_OUTPUT, utterance}, bytes);
}

void hand_advance(struct hand *hand, const struct cursor *cursor) {
    add_messages(hand, NOTE_MESSAGE, cursor->moment.event - 1);
    if (hand->unsent.count > 0 && ((cursor->event && cursor->event->ticks > FEW_TICKS) ||
                                   clock_now_ns() - hand->sent_ns > MOST_UNSENT_NS))
        send_notes(hand);
    if (hand->unsent.count == 0)
        hand->slate->reached = cursor->moment.event;
}

/* Only a replay from the start can tell whether the program or a snapshot is to blame. */
void hand_note_divergence(struct hand *hand, const struct cursor *cursor) {
    if (hand->piece->start) {
        hand->slate->doubted_event = hand->piece->start->label->event;
        return;
    }
    add_messages(hand, NOTE_DIVERGENCE, cursor->moment.event);
    send_notes(hand);
}

static int enter_piece(const struct hand *hand, struct cursor *cursor) {
    const struct piece *piece = hand->piece;
    struct scope *scope = &cursor->replayer.scope;
    DEBUG_LOG("a piece from event %lu to %lu", piece->first_event, piece->last_event);
    tallies[TALLY_PIECES]++;
    if (failpoint("piece"))
        return error_from_errno("cannot begin a piece");
    scope_free(scope);
    scope->outline = hand->plan->outline;
    vec_each (part, &piece->parts)
        vec_push(&scope->parts, *part);
    scope_settle(scope);
    if (piece->start)
        TRY(start_load(piece->start, cursor));
    uint64_t first = piece->start ? piece->start->label->event + 1 : scope_next_event(scope, 1);
    return cursor_set_moment(cursor, (struct moment){.event = first});
}

int hand_take_piece(struct hand *hand, struct cursor *cursor) {
    if (hand->piece) {
        add_messages(hand, NOTE_MESSAGE, hand->piece->last_event);
        add_note(hand, (struct note){.kind = NOTE_DONE}, "");
        send_notes(hand);
        cursor_clear(cursor);
    } else if (!hand->is_first) {
        rewind(stderr); /* All have the same to say about starting. */
    }
    size_t index;
    if (TEMP_FAILURE_RETRY(recv(hand->socket, &index, sizeof index, MSG_WAITALL)) != sizeof index)
        return 0;
    hand->piece = &hand->plan->pieces.items[index];
    TRY(enter_piece(hand, cursor));
    return 1;
}

const struct plan *hand_plan(const struct hand *hand) {
    return hand->plan;
}

const struct piece *hand_piece(const struct hand *hand) {
    return hand->piece;
}

bool hand_owns(const struct hand *hand, uint32_t thread, uint64_t event) {
    return !hand || plan_piece_owns(hand->plan, hand->piece, thread, event);
}

void hand_deliver(struct hand *hand, const void *bytes, size_t size) {
    send_bytes(hand, bytes, size);
}

void hand_live(const struct plan *plan, const struct crew_job *job, struct replay_options options,
               int socket, struct slate *slate, bool is_first) {
    struct hand hand = {plan, .socket = socket, .slate = slate, .is_first = is_first};
    stderr = alloc_checked(open_memstream(&hand.messages, &hand.message_size));
    tally_clear();
    tracefmt_reader_watch(options.reader, NULL, NULL);
    options.hand = &hand;
    options.outline = plan->outline;
    int verdict = job->work(job->context, &options);
    if (verdict != REPLAY_MATCHED)
        snprintf(slate->failure, sizeof slate->failure, "%s", error_message());
    slate->tallies = tally_share();
    _exit(verdict == REPLAY_MATCHED ? 0 : EXIT_REPRISE_FAILED);
}
