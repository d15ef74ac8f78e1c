/* Each call is described where it is replayed, which may be in a hand. The command's own process
 * puts the two halves of each description together. */
#include "report/calls/calls.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "replay/spread/hand.h"
#include "report/calls/listing.h"

/* Ahead of its text. */
struct message {
    uint64_t id;
    struct place place;
    enum { MESSAGE_BEGINS, MESSAGE_ENDS, MESSAGE_IS_WHOLE } kind;
};

struct lister {
    const struct call_question *question;
    bool as_json;
    struct calls_summary *summary;
    struct listing listing;
    struct hand *hand;
    text_buffer draft;
    uint64_t heard, taken; /* Messages: in this attempt, and in any. */
};

static int hear(void *context, struct utterance utterance, const char *bytes) {
    struct lister *lister = context;
    struct message message;
    if (++lister->heard <= lister->taken)
        return 0;
    lister->taken++;
    memcpy(&message, bytes, sizeof message);
    const char *text = bytes + sizeof message;
    size_t size = utterance.size - sizeof message;
    if (message.kind == MESSAGE_ENDS)
        return listing_end(&lister->listing, message.id, text, size);
    if (lister->summary->count++ == 0)
        lister->summary->example = message.place;
    return listing_begin(&lister->listing, message.id, text, size,
                         message.kind == MESSAGE_IS_WHOLE);
}

static void begin_message(struct lister *lister, const struct call *call, int kind) {
    struct message message = {call->id, call->place, kind};
    lister->draft.count = 0;
    memcpy(vec_extend(&lister->draft, sizeof message), &message, sizeof message);
}

static int send_message(struct lister *lister, uint64_t event) {
    struct utterance utterance = {event, .size = lister->draft.count};
    if (!lister->hand)
        return hear(lister, utterance, lister->draft.items);
    hand_say(lister->hand, utterance, lister->draft.items);
    return 0;
}

static void add_name(text_buffer *out, const char *name, bool as_json) {
    AUTO_FREE char *escaped = as_json ? NULL : text_escape(name);
    if (as_json)
        text_add_quoted(out, name, strlen(name), true);
    else
        text_add(out, escaped);
}

void calls_add_heading(text_buffer *out, const struct call *call, bool as_json) {
    AUTO_FREE char *place = place_text(&call->place);
    text_add(out, as_json ? "\n{\"place\":\"" : "");
    text_add(out, place);
    text_add(out, as_json ? "\",\"thread\":" : "  ");
    if (as_json) {
        text_add_number(out, call->place.thread);
        text_add(out, ",\"process\":");
        text_add_number(out, call->process->id);
        text_add(out, ",\"function\":");
    }
    add_name(out, call->callee->name, as_json);
}

static int begin(void *context, const struct call *call, const struct tap_note *note,
                 bool may_end) {
    struct lister *lister = context;
    const struct callee *callee = call->callee;
    text_buffer *out = &lister->draft;
    bool as_json = lister->as_json;
    begin_message(lister, call, may_end ? MESSAGE_BEGINS : MESSAGE_IS_WHOLE);
    calls_add_heading(out, call, as_json);
    text_add(out, as_json ? ",\"arguments\":{" : "(");
    vec_each (argument, &callee->arguments) {
        text_add(out, argument == callee->arguments.items ? "" : as_json ? "," : ", ");
        add_name(out, argument->name, as_json);
        text_add(out, as_json ? ":" : "=");
        value_show(out, argument, note, note->size, as_json);
    }
    text_add(out, as_json ? "},\"result\":" : ")");
    if (callee->inlined)
        text_add(out, as_json ? "null,\"end\":\"inlined\"}" : " inlined\n");
    else if (!may_end)
        text_add(out, as_json ? "null,\"end\":\"unknown\"}" : " end unknown\n");
    return send_message(lister, call->place.event + 1);
}

static int end(void *context, const struct call *call, const struct call_end *end) {
    struct lister *lister = context;
    const struct callee *callee = call->callee;
    text_buffer *out = &lister->draft;
    bool as_json = lister->as_json;
    begin_message(lister, call, MESSAGE_ENDS);
    if (!end->note) {
        text_add(out, lister->listing.unended);
        return send_message(lister, end->event);
    }
    text_add(out, callee->has_result && !as_json ? " = " : "");
    if (callee->has_result && end->has_result)
        value_show(out, &callee->result, end->note, end->size, as_json);
    else
        text_add(out, as_json ? "null" : callee->has_result ? "?" : "");
    text_add(out, as_json ? ",\"end\":\"returned\"}" : "\n");
    return send_message(lister, end->event);
}

static int begin_attempt(void *context) {
    ((struct lister *)context)->heard = 0;
    return 0;
}

static int follow(void *context, const struct replay_options *options) {
    struct lister *lister = context;
    lister->hand = options->hand;
    return calls_follow(lister->question, options, &(struct call_watcher){lister, begin, end});
}

/* A call that is under way has to be seen from its start, so no family is cut at its snapshots. */
static int follow_on_all_cpus(struct lister *lister) {
    const struct call_question *question = lister->question;
    struct crew_job job = {lister, .prepare = begin_attempt, .work = follow, .hear = hear};
    struct crew_outcome outcome = {0};
    bool is_part = question->process.id || question->from.place.event || question->to.place.event;
    int verdict = is_part ? CREW_DECLINES : crew_run(&question->replay, &job, &outcome);
    if (verdict != CREW_DECLINES)
        return verdict;
    struct replay_options alone = question->replay;
    struct tracefmt_error error;
    alone.shown = &outcome.shown;
    begin_attempt(lister);
    return tracefmt_reader_seek(alone.reader, 1, &error) < 0 ? error_from_trace(&error)
                                                             : follow(lister, &alone);
}

int calls_list(const struct call_question *question, bool as_json, struct calls_summary *summary) {
    struct lister lister = {
        question, as_json, summary,
        .listing = {stdout, as_json ? "," : "",
                    .unended = as_json ? "null,\"end\":\"none\"}" : " did not return\n"}};
    int verdict = follow_on_all_cpus(&lister);
    AUTO_FREE struct error *cause = error_save();
    int status = listing_finish(&lister.listing);
    vec_free(&lister.draft);
    if (verdict < 0)
        error_restore(&cause);
    return verdict ?: status;
}
