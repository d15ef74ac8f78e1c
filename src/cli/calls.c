/* reprise calls: every call of a function, with its arguments, its result and its place. */
#include "report/calls/calls.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/process_choice.h"
#include "cli/scan.h"
#include "cli/trace_progress.h"
#include "cli/traces.h"

enum { OPTION_PROCESS, OPTION_FROM, OPTION_TO, OPTION_JSON, OPTION_BLOCK, OPTION_COUNT };
enum { EXIT_DIVERGED = 1 };

static const struct command_option options[OPTION_COUNT] = {
    [OPTION_PROCESS] = PROCESS_OPTION("list only this process's calls"),
    [OPTION_FROM] = {.long_name = "from",
                     .value_name = "PLACE",
                     .help = "list those from this event, time or exact place on"},
    [OPTION_TO] = {.long_name = "to", .value_name = "PLACE", .help = "list those up to this one"},
    [OPTION_JSON] = {.long_name = "json", .help = "print a JSON array, with an object per call"},
    [OPTION_BLOCK] = {.long_name = "block",
                      .help = "take an address for FUNCTION, and list the calls that allocated and "
                              "freed that memory"},
};

static int read_bound(const struct arguments *arguments, size_t option,
                      const struct replay_options *replay, struct bound *bound) {
    struct place *place = &bound->place;
    if (!arguments_value(arguments, option))
        return 0;
    TRY(arguments_place(arguments, option, place));
    TRY(place_settle(place, replay->outline, replay->reader, option == OPTION_FROM));
    if (!bound_needs_way(bound))
        return 0;
    struct session_options settings = {.replay = *replay};
    struct session *session;
    TRY(session_open(&settings, &session));
    int status = bound_find_way(bound, session, replay->outline);
    AUTO_KEEP_ERROR;
    session_close(session);
    return status;
}

static int choose(const struct arguments *arguments, struct call_question *question) {
    const struct outline *outline = question->replay.outline;
    const char *wanted = arguments_value(arguments, OPTION_PROCESS);
    if (outline->processes.count == 0)
        return error_hint(error_set(ENODATA, "the trace ends before its program starts"),
                          "record it again");
    if (wanted)
        TRY(process_choose(outline, wanted, &question->process));
    else if (question->has_ancestors && outline->processes.count > 1)
        return error_hint(error_set(EINVAL, "the trace has %zu processes, each with its own memory",
                                    outline->processes.count),
                          "choose one with -p; 'reprise ps' lists them");
    TRY(read_bound(arguments, OPTION_FROM, &question->replay, &question->from));
    TRY(read_bound(arguments, OPTION_TO, &question->replay, &question->to));
    const struct place *from = &question->from.place, *to = &question->to.place;
    if (to->event && (to->event != from->event ? to->event < from->event
                                               : !to->arrived && to->ticks < from->ticks))
        return arguments_reject(arguments, "--to %s comes before --from %s",
                                arguments_value(arguments, OPTION_TO),
                                arguments_value(arguments, OPTION_FROM));
    return 0;
}

/* The replay searches any other file when it comes to it. */
static int find_functions(const struct call_question *question) {
    struct callees *callees = question->callees;
    const struct outline_images *images = &question->replay.outline->images;
    struct progress progress;
    progress_start(&progress, PROGRESS_TERMINAL_ONLY);
    vec_each (file, &images->files) {
        progress_show_share(&progress, "reading symbols", (*file)->index, images->files.count);
        if ((*file)->has_code && (!question->process.id || callees->count == 0))
            callees_in(callees, (*file)->content, (*file)->name);
    }
    progress_clear();
    if (callees->count > 0)
        return 0;
    if (!callees->pattern)
        return error_set(ENOENT, "the trace's programs have no symbols for malloc or its like");
    int status = error_set(ENOENT, "no program or library of the trace has a function '%s'",
                           callees->pattern->text);
    return callees->nearest ? error_hint(status, "did you mean '%s'?", callees->nearest)
                            : error_hint(status,
                                         "try a pattern such as '*%s*'; one that is static "
                                         "or inlined needs a build with -g",
                                         callees->pattern->word);
}

static void conclude(const struct call_question *question, const char *subject,
                     const struct calls_summary *summary) {
    if (summary->count == 0) {
        bool is_part =
            question->process.id || question->from.place.event || question->to.place.event;
        log_message(question->has_ancestors ? "no allocator has given out %s%s"
                                            : "%s was never called%s",
                    subject, is_part ? " in this part of the trace" : "");
        return;
    }
    AUTO_FREE char *place = place_text(&summary->example);
    const char *words[] = {"reprise", "debug", "-g", place, question->replay.path};
    AUTO_FREE char *command = text_quote_command(words, ARRAY_LENGTH(words));
    log_message("%lu call%s; to stop in %s: %s", summary->count, summary->count == 1 ? "" : "s",
                summary->count == 1       ? "it"
                : question->has_ancestors ? "the last"
                                          : "the first",
                command);
}

static int answer(const struct arguments *arguments, struct call_question *question,
                  uint64_t address) {
    bool as_json = arguments_value(arguments, OPTION_JSON);
    struct calls_summary summary = {0};
    struct trace_progress progress;
    TRY(choose(arguments, question));
    TRY(find_functions(question));
    fputs(as_json ? "[" : "", stdout);
    fflush(stdout); /* Or each hand would have a copy. */
    trace_progress_start_replay(&progress, question->replay.reader);
    int verdict = question->has_ancestors ? calls_list_blocks(question, address, as_json, &summary)
                                          : calls_list(question, as_json, &summary);
    trace_progress_end(&progress);
    fputs(!as_json ? "" : summary.count ? "\n]\n" : "]\n", stdout);
    fflush(stdout);
    if (verdict == REPLAY_MATCHED)
        conclude(question, arguments->operands[0], &summary);
    return verdict == REPLAY_DIVERGED ? EXIT_DIVERGED : verdict;
}

static int choose_engine(struct replay_options *replay) {
    const struct tracefmt_header *header = tracefmt_reader_header(replay->reader);
    if (header->tick_kind == TRACEFMT_TICKS_EVENT)
        return error_hint(error_set(EINVAL,
                                    "the trace's ticks are counts of the event %s, so its calls "
                                    "cannot be listed",
                                    header->event),
                          "record with '--counter soft'");
    return setup_for_replay(&replay->setup, "soft", replay->reader);
}

static int read_subject(const struct arguments *arguments, uint64_t *address) {
    const char *subject = arguments->operands[0];
    char *end;
    if (!subject[strspn(subject, " ")])
        return arguments_reject(arguments, "FUNCTION is empty");
    if (!arguments_value(arguments, OPTION_BLOCK))
        return 0;
    errno = 0;
    *address = strtoull(subject, &end, 0);
    return errno || *end || *subject == '-'
               ? arguments_reject(arguments, "--block takes an address such as 0x4052a0, not '%s'",
                                  subject)
               : 0;
}

static int run(const struct arguments *arguments) {
    uint64_t address = 0;
    TRY(read_subject(arguments, &address));
    struct outline outline = {0};
    struct callees callees = {0};
    struct pattern pattern;
    struct call_question question = {
        .replay = {.quiet = true, .outline = &outline},
        .callees = &callees,
        .has_ancestors = arguments_value(arguments, OPTION_BLOCK),
    };
    AUTO_FREE char *path = NULL;
    TRY(traces_open(arguments->operands[1], &callees.reader, &path));
    question.replay.reader = callees.reader;
    question.replay.path = callees.trace = path;
    pattern_parse(&pattern, arguments->operands[0]);
    callees.pattern = question.has_ancestors ? NULL : &pattern;
    callees.classify = calls_classify_allocator;
    AUTO_FREE char *cache = traces_cache_folder();
    int status = choose_engine(&question.replay) ?: scan_outline(callees.reader, &outline);
    question.replay.setup.cache_folder = cache;
    if (status == 0)
        status = answer(arguments, &question, address);
    bound_free(&question.from);
    bound_free(&question.to);
    callees_free(&callees);
    pattern_free(&pattern);
    outline_free(&outline);
    tracefmt_reader_close(callees.reader);
    return status;
}

const struct command calls_command = {
    .name = "calls",
    .summary = "list every call of a function, with its arguments and result",
    .operands = "FUNCTION [TRACE]",
    .description =
        "Replays the recording and lists the calls in the order in which they began, inlined ones "
        "too. Each line starts with the place where a breakpoint on the function would stop, for "
        "'reprise debug -g'. A place ends with its thread.\n"
        "FUNCTION is a name with as many of its scopes as you like (parse, Lexer::next), one "
        "overload ('add(int, int)'), or a pattern as in the shell ('json_*').\n"
        "A PLACE is an event (4711), a time (12.5s, 1m30s, or -10s from the end), or an exact "
        "place. Exits 1 if the replay diverges. TRACE defaults to the latest.",
    .min_operands = 1,
    .max_operands = 2,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
