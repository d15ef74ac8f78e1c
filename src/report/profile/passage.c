#include "report/profile/passage.h"

#include <malloc.h>
#include <string.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "report/profile/goroutines.h"
#include "report/profile/profile.h"
#include "tracee/space.h"

struct place {
    struct function *function;
    tracee_address address;
    uint64_t start, end; /* Of this part of the function. */
};

struct binary *passage_file_of(struct profile *profile, const struct object *object) {
    struct tracefmt_content content = object->content;
    if ((!content.low && !content.high) || map_get(&profile->other_files, object->id))
        return NULL;
    vec_each (each, &profile->binaries) {
        struct binary *binary = *each;
        if (memcmp(&binary->content, &content, sizeof content) != 0)
            continue;
        if (object->id < binary->object) { /* Pieces come in any order. */
            free(binary->path);
            binary->path = alloc_printf("%s", object->name);
            binary->object = object->id;
        }
        return binary;
    }
    /* The replay has opened and checked it already. */
    int fd = tracefmt_reader_open_file(profile->options->replay.reader, content,
                                       &(struct tracefmt_error){0});
    struct binary *binary =
        fd < 0 ? NULL : binary_open(fd, object->name, content, profile->options->replay.path);
    if (!binary) {
        map_put(&profile->other_files, object->id, true);
        return NULL;
    }
    binary->object = object->id;
    return vec_push(&profile->binaries, binary);
}

struct binary *passage_generated_code_of(struct profile *profile, uint32_t process) {
    struct binary *binary = map_get_pointer(&profile->generated, process);
    if (!binary) {
        binary = vec_push(&profile->binaries, alloc_zeroed(sizeof *binary));
        binary->path = alloc_printf("[jit %u]", process);
        binary->process = process;
        map_put_pointer(&profile->generated, process, binary);
    }
    return binary;
}

static char *name_mapping(const struct mapping *mapping) {
    if (!mapping)
        return alloc_printf("[unmapped]");
    return alloc_printf("[%s %#lx]", mapping->object ? basename(mapping->object->name) : "jit",
                        mapping->start);
}

static struct place place_generated(struct profile *profile, const struct mapping *mapping,
                                    uint32_t process, tracee_address pc) {
    struct binary *binary = passage_generated_code_of(profile, process);
    const struct perf_map_entry *entry = perf_maps_find(profile->perf_maps, process, pc);
    uint64_t start = mapping ? mapping->start : 0;
    uint64_t key = entry ? (uintptr_t)entry + 1 : start; /* A mapping's start is even. */
    struct function *function = map_get_pointer(&binary->generated, key);
    if (!function) {
        function = functions_add(&profile->functions, binary, entry ? entry->start : start,
                                 entry ? alloc_printf("%s", entry->name) : name_mapping(mapping));
        map_put_pointer(&binary->generated, key, function);
    }
    return (struct place){function, pc, entry ? entry->start : 0, entry ? entry->end : UINT64_MAX};
}

static struct place find_place(struct profile *profile, struct task *task, uint32_t process,
                               tracee_address pc) {
    const struct mapping *mapping = space_find(task->space, pc);
    struct binary *binary =
        mapping && mapping->object ? passage_file_of(profile, mapping->object) : NULL;
    struct place place;
    if (!binary ||
        !binary_address_of(binary, pc - mapping->start + mapping->offset, &place.address))
        return place_generated(profile, mapping, process, pc);
    place.function =
        binary_function_at(binary, &profile->functions, place.address, &place.start, &place.end);
    return place;
}

static bool are_equal(const struct passage *a, const struct passage *b) {
    return a->function == b->function && a->pc == b->pc && a->address == b->address &&
           a->exit == b->exit && a->target == b->target && a->rest == b->rest &&
           a->instructions == b->instructions && memcmp(a->shapes, b->shapes, a->instructions) == 0;
}

struct passage *passage_allocate(uint32_t instructions) {
    return alloc_checked(memalign(_Alignof(struct passage), sizeof(struct passage) + instructions));
}

struct passage *passage_keep(struct profile *profile, struct passage *passage) {
    uint64_t key = XXH3_64bits_withSeed(passage->shapes, passage->instructions,
                                        passage->pc ^ (uint64_t)passage->function->id << 40);
    for (struct passage *known; (known = map_get_pointer(&profile->passages, key)); key++) {
        if (are_equal(known, passage)) {
            free(passage);
            return known;
        }
    }
    map_put_pointer(&profile->passages, key, passage);
    return vec_push(&passage->function->binary->passages, passage);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each function that the stretch falls into. */
struct passage *passage_for(struct profile *profile, struct task *task, uint32_t process,
                            const struct stretch *stretch) {
    struct place place = find_place(profile, task, process, stretch->pc);
    uint32_t count = 0, bytes = 0;
    while (count < stretch->count && place.address + bytes < place.end)
        bytes += stretch->shapes[count++] & SHAPE_LENGTH;
    struct passage *passage = passage_allocate(count);
    *passage = (struct passage){
        .function = place.function,
        .instructions = count,
        .exit = stretch->exit,
        .is_entry = place.address == place.function->address,
        .pc = stretch->pc,
        .end_pc = stretch->pc + bytes,
        .address = place.address,
    };
    memcpy(passage->shapes, stretch->shapes, count);
    if (count < stretch->count) {
        passage->exit = PASSAGE_GOES_ON;
        passage->rest =
            passage_for(profile, task, process,
                        &(struct stretch){passage->end_pc, stretch->shapes + count,
                                          stretch->count - count, stretch->exit, stretch->target});
    } else if (stretch->exit == STRETCH_TAKES_BRANCH && stretch->target == passage->end_pc) {
        passage->exit = STRETCH_FALLS_THROUGH; /* A step cannot tell the two ways apart. */
    } else if (stretch->exit >= STRETCH_TAKES_BRANCH && stretch->exit <= STRETCH_CALLS) {
        passage->target = stretch->target - stretch->pc + place.address;
    }
    passage->switches_stack = goroutines_is_switch(passage);
    uint64_t next =
        passage->exit == STRETCH_FALLS_THROUGH ? place.address + bytes : passage->target;
    passage->may_turn = stretch_exit_has_stack(passage->exit) || next < place.start ||
                        next >= place.end || !place.function->binary->elf;
    return passage_keep(profile, passage);
}

struct transfer *passage_transfer(struct passage *from, const struct passage *to) {
    uint64_t key = (uint64_t)to->function->id << 32 | (uint32_t)to->address;
    struct transfer *transfer = map_get_pointer(&from->transfers, key);
    if (!transfer) {
        transfer = alloc_copy(&(struct transfer){.to = to}, sizeof *transfer);
        map_put_pointer(&from->transfers, key, transfer);
    }
    return transfer;
}

void passage_free(struct passage *passage) {
    for (size_t i = 0; i < passage->transfers.capacity; i++)
        free((void *)passage->transfers.slots[i].value);
    map_free(&passage->transfers);
    free(passage);
}
