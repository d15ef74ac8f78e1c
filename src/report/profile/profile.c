#include "report/profile/profile.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "replay/spread/hand.h"
#include "report/profile/choice.h"

static void start_anew(const struct profile_options *options, struct profile *profile) {
    profile_free(profile);
    profile->options = options;
    profile->tree.exact_depth = options->format->exact_depth;
}

static int replay_once(const struct profile_options *options, struct perf_maps *maps,
                       struct profile *profile, uint64_t *ticks) {
    start_anew(options, profile);
    profile->perf_maps = maps;
    struct tracefmt_error error;
    if (tracefmt_reader_seek(options->replay.reader, 1, &error) < 0)
        return error_from_trace(&error);
    return profile_follow_replay(profile, ticks);
}

/* Some JIT compilers name their code only as they exit, and then a second replay uses the names. */
static int replay(const struct profile_options *options, struct profile *profile, uint64_t *ticks) {
    struct perf_maps maps = {0};
    int verdict = replay_once(options, &maps, profile, ticks);
    maps.is_complete = true;
    if (verdict == REPLAY_MATCHED && perf_maps_came_late(&maps))
        verdict = replay_once(options, &maps, profile, ticks);
    perf_maps_free(&maps);
    profile->perf_maps = NULL;
    return verdict;
}

struct sum {
    struct profile *profile;
    uint64_t ticks;
};

static int profile_pieces(void *context, const struct replay_options *replay_options) {
    struct sum *sum = context;
    struct profile_options options = *sum->profile->options;
    options.replay = *replay_options;
    struct codec codec = {0};
    int verdict = replay(&options, sum->profile, &sum->ticks);
    if (verdict == REPLAY_MATCHED) {
        CODE(&codec, sum->ticks);
        profile_save(sum->profile, &codec);
        hand_deliver(replay_options->hand, codec.saved.items, codec.saved.count);
    }
    vec_free(&codec.saved);
    return verdict;
}

static int add_pieces(void *context, const void *bytes, size_t size) {
    struct sum *sum = context;
    struct codec codec = {.is_loading = true, .next = bytes, .end = (const uint8_t *)bytes + size};
    sum->ticks += codec_number(&codec, 0, UINT64_MAX);
    return profile_merge(sum->profile, &codec);
}

/* A call stack needs every call since the exec, so no family is cut at its snapshots. */
static int replay_on_all_cpus(const struct profile_options *options, struct profile *profile,
                              uint64_t *ticks) {
    struct sum sum = {.profile = profile};
    struct crew_job job = {&sum, .last_event = options->to_event, .work = profile_pieces,
                           .take = add_pieces};
    struct replay_options outlined = options->replay;
    outlined.outline = options->outline;
    start_anew(options, profile);
    int verdict =
        options->process.id ? CREW_DECLINES : crew_run(&outlined, &job, &(struct crew_outcome){0});
    *ticks = sum.ticks;
    return verdict == CREW_DECLINES ? replay(options, profile, ticks) : verdict;
}

/* Files in the order of their mapping, and then generated code. */
static int compare_binaries(const void *left, const void *right) {
    const struct binary *a = *(struct binary *const *)left, *b = *(struct binary *const *)right;
    if (a->process != b->process)
        return a->process > b->process ? 1 : -1;
    return (a->object > b->object) - (a->object < b->object);
}

static void add_up(struct profile *profile, struct binary *binary) {
    vec_each (each, &binary->passages) {
        const struct passage *passage = *each;
        passage->function->calls += passage->calls;
        binary->instructions += passage->count * passage->instructions;
        for (size_t i = 0; i < passage->instructions; i++)
            profile->ticks += passage->shapes[i] & SHAPE_TICKS ? passage->count : 0;
    }
    profile->instructions += binary->instructions;
}

static int refuse_idle_binary(const struct profile *profile) {
    AUTO_FREE char *list = NULL;
    size_t size;
    FILE *out = alloc_checked(open_memstream(&list, &size));
    vec_each (binary, &profile->binaries) {
        AUTO_FREE char *shown = text_escape((*binary)->path);
        if ((*binary)->elf && (*binary)->instructions > 0)
            fprintf(out, "\n  %s", shown);
    }
    fclose(out);
    return error_set(ENOENT, "this part of the trace never ran '%s'%s%s", profile->options->binary,
                     size > 0 ? "; give --binary one of these:" : ", or any other file", list);
}

static int conclude(struct profile *profile, const struct binary_choice *choice, uint64_t ticks) {
    const struct profile_options *options = profile->options;
    size_t chosen = 0;
    vec_sort(&profile->binaries, compare_binaries);
    vec_each (binary, &profile->binaries) {
        add_up(profile, *binary);
        (*binary)->is_chosen =
            (*binary)->instructions > 0 && (!options->binary || binary_is_among(*binary, choice));
        chosen += (*binary)->is_chosen;
    }
    if (options->replay.setup.checks_ticks && profile->ticks != ticks)
        return error_set(
            EPROTO,
            "the profile has %lu conditional branches where the trace has %lu; this is "
            "a bug in reprise, and '--counter step' avoids it",
            profile->ticks, ticks);
    if (options->binary && chosen == 0)
        return refuse_idle_binary(profile);
    if (options->format->takes_one_binary && chosen > 1)
        return error_hint(error_set(EINVAL, "the trace ran %zu different files called '%s'", chosen,
                                    options->binary),
                          "give --binary a copy of one, or choose a process with -p");
    call_tree_add_up(&profile->tree);
    return REPLAY_MATCHED;
}

int profile_collect(const struct profile_options *options, struct profile *profile) {
    *profile = (struct profile){0};
    struct binary_choice choice = {0};
    uint64_t ticks = 0;
    int status = 0;
    if (options->binary)
        status = binary_choose(&options->outline->images, options->replay.reader, options->binary,
                               &choice);
    if (status == 0)
        status = replay_on_all_cpus(options, profile, &ticks);
    if (status == REPLAY_MATCHED)
        status = conclude(profile, &choice, ticks);
    vec_free(&choice.contents);
    return status;
}

void profile_free(struct profile *profile) {
    vec_each (binary, &profile->binaries) {
        vec_each (passage, &(*binary)->passages)
            passage_free(*passage);
        binary_free(*binary);
    }
    vec_free(&profile->binaries);
    functions_free(&profile->functions);
    call_tree_free(&profile->tree);
    map_free(&profile->passages);
    map_free(&profile->generated);
    map_free(&profile->other_files);
    *profile = (struct profile){0};
}
