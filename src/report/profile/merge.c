/* Carries a profile from a crew's hand to its leader: binaries, functions, passages, their
 * transfers, and the call tree. Each thing names earlier ones by their places in those lists. */
#include <errno.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "report/profile/profile.h"
#include "tracee/space.h"

static void put(struct codec *codec, uint64_t number) {
    codec_number(codec, number, UINT64_MAX);
}

static uint64_t get(struct codec *codec) {
    return codec_number(codec, 0, UINT64_MAX);
}

/* All but its links and its shapes. */
static void code_passage(struct codec *codec, struct passage *passage) {
    CODE(codec, passage->exit);
    CODE(codec, passage->is_entry);
    CODE(codec, passage->pc);
    CODE(codec, passage->end_pc);
    CODE(codec, passage->address);
    CODE(codec, passage->target);
    CODE(codec, passage->count);
    CODE(codec, passage->calls);
    CODE(codec, passage->returns);
}

/* ---- Saving ---- */

struct saver {
    struct codec *codec;
    struct map places; /* Of binaries and passages, from 1. */
    VEC(const struct passage *) passages;
};

static void put_link(struct saver *saver, const void *thing) {
    put(saver->codec, map_get(&saver->places, (uintptr_t)thing));
}

static void save_functions(struct saver *saver, const struct profile *profile) {
    struct codec *codec = saver->codec;
    put(codec, profile->binaries.count);
    vec_each (binary, &profile->binaries) {
        map_put(&saver->places, (uintptr_t)*binary, binary - profile->binaries.items + 1);
        put(codec, (*binary)->process);
        put(codec, (*binary)->object);
        put(codec, (*binary)->content.low);
        put(codec, (*binary)->content.high);
        codec_text(codec, (*binary)->path);
    }
    put(codec, profile->functions.all.count);
    vec_each (function, &profile->functions.all) {
        put_link(saver, (*function)->binary);
        put(codec, (*function)->address);
        put(codec, (*function)->calls);
        codec_text(codec, (*function)->symbol ?: "");
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each function that the stretch falls into. */
static void list_passage(struct saver *saver, const struct passage *passage) {
    if (!passage || map_get(&saver->places, (uintptr_t)passage))
        return;
    list_passage(saver, passage->rest);
    vec_push(&saver->passages, passage);
    map_put(&saver->places, (uintptr_t)passage, saver->passages.count);
}

static void save_passages(struct saver *saver, const struct profile *profile) {
    struct codec *codec = saver->codec;
    vec_each (binary, &profile->binaries)
        vec_each (passage, &(*binary)->passages)
            list_passage(saver, *passage);
    put(codec, saver->passages.count);
    vec_each (each, &saver->passages) {
        struct passage passage = **each;
        codec_bytes(codec, (*each)->shapes, &(size_t){passage.instructions});
        put(codec, passage.function->id);
        put_link(saver, passage.rest);
        code_passage(codec, &passage);
    }
    vec_each (passage, &saver->passages) {
        const struct map *transfers = &(*passage)->transfers;
        put(codec, transfers->count);
        for (size_t i = 0; i < transfers->capacity; i++) {
            const struct transfer *transfer = (void *)transfers->slots[i].value;
            if (transfer) {
                put_link(saver, transfer->to);
                put(codec, transfer->count);
            }
        }
    }
}

void profile_save(const struct profile *profile, struct codec *codec) {
    struct saver saver = {.codec = codec};
    save_functions(&saver, profile);
    save_passages(&saver, profile);
    put(codec, profile->tree.nodes.count);
    for (uint32_t id = 1; id <= profile->tree.nodes.count; id++) {
        const struct call_node *node = call_tree_node(&profile->tree, id);
        put(codec, node->parent ? node->parent->id : 0);
        put(codec, node->function->id);
        put(codec, node->self);
    }
    map_free(&saver.places);
    vec_free(&saver.passages);
}

/* ---- Merging ---- */

/* Ours for each of theirs. All but the functions begin with NULL, for a link to nothing. */
struct merger {
    struct codec *codec;
    struct profile *profile;
    VEC(struct binary *) binaries;
    VEC(struct function *) functions;
    VEC(struct passage *) passages;
    VEC(struct call_node *) nodes;
};

#define GET_LINK(merger, list)                                                                     \
    (merger)->list.items[codec_number((merger)->codec, 0, (merger)->list.count - 1)]

static int merge_binaries(struct merger *merger) {
    struct codec *codec = merger->codec;
    vec_push(&merger->binaries, NULL);
    for (uint64_t count = get(codec); count > 0; count--) {
        uint32_t process = get(codec);
        struct object object = {.id = get(codec)};
        object.content.low = get(codec);
        object.content.high = get(codec);
        object.name = (char *)codec_text(codec, NULL);
        struct binary *binary = object.id ? passage_file_of(merger->profile, &object)
                                          : passage_generated_code_of(merger->profile, process);
        if (!binary)
            return error_set(EIO, "cannot open the trace's copy of %s again", object.name);
        vec_push(&merger->binaries, binary);
    }
    return 0;
}

/* Generated code has no perf map here, so its functions are its mappings. */
static struct function *find_function(struct profile *profile, struct binary *binary,
                                      uint64_t address, const char *symbol) {
    uint64_t start, end;
    if (!binary)
        return profile_root_for(profile, symbol)->function;
    if (binary->elf)
        return binary_function_at(binary, &profile->functions, address, &start, &end);
    if (!map_get(&binary->generated, address))
        map_put_pointer(
            &binary->generated, address,
            functions_add(&profile->functions, binary, address, alloc_printf("%s", symbol)));
    return map_get_pointer(&binary->generated, address);
}

static void merge_functions(struct merger *merger) {
    struct codec *codec = merger->codec;
    for (uint64_t count = get(codec); count > 0; count--) {
        struct binary *binary = GET_LINK(merger, binaries);
        uint64_t address = get(codec), calls = get(codec);
        struct function *function =
            find_function(merger->profile, binary, address, codec_text(codec, NULL));
        function->calls += calls;
        vec_push(&merger->functions, function);
    }
}

static struct passage *merge_passage(struct merger *merger) {
    size_t size = 0;
    const void *shapes = codec_bytes(merger->codec, NULL, &size);
    struct passage theirs = {.function = GET_LINK(merger, functions), .instructions = size};
    theirs.rest = GET_LINK(merger, passages);
    code_passage(merger->codec, &theirs);
    struct passage *ours = passage_allocate(size);
    *ours = theirs;
    ours->count = ours->calls = ours->returns = 0;
    memcpy(ours->shapes, shapes, size);
    ours = passage_keep(merger->profile, ours);
    ours->count += theirs.count;
    ours->calls += theirs.calls;
    ours->returns += theirs.returns;
    return ours;
}

static void merge_passages(struct merger *merger) {
    struct codec *codec = merger->codec;
    vec_push(&merger->passages, NULL);
    for (uint64_t count = get(codec); count > 0; count--)
        vec_push(&merger->passages, merge_passage(merger));
    for (size_t i = 1; i < merger->passages.count; i++) {
        for (uint64_t count = get(codec); count > 0; count--) {
            const struct passage *to = GET_LINK(merger, passages);
            passage_transfer(merger->passages.items[i], to)->count += get(codec);
        }
    }
}

static void merge_tree(struct merger *merger) {
    vec_push(&merger->nodes, NULL);
    for (uint64_t count = get(merger->codec); count > 0; count--) {
        struct call_node *parent = GET_LINK(merger, nodes);
        struct call_node *node =
            call_tree_search(&merger->profile->tree, parent, GET_LINK(merger, functions));
        node->self += get(merger->codec);
        vec_push(&merger->nodes, node);
    }
}

int profile_merge(struct profile *profile, struct codec *codec) {
    struct merger merger = {codec, .profile = profile};
    int status = merge_binaries(&merger);
    if (status == 0) {
        merge_functions(&merger);
        merge_passages(&merger);
        merge_tree(&merger);
        ASSERT(!codec->has_failed && codec->next == codec->end);
    }
    vec_free(&merger.binaries);
    vec_free(&merger.functions);
    vec_free(&merger.passages);
    vec_free(&merger.nodes);
    return status;
}
