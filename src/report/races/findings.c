/* Decides what two unordered accesses are, and describes their memory while that is known. */
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "report/races/detector.h"
#include "translate/operands.h"

enum {
    MOST_PAIRS = 10000,      /* Many more than are shown, since they may be suppressed. */
    WORDS_FOR_EACH_PAIR = 4, /* The same two instructions may serve several callers. */
};

static struct race_access describe_occasion(struct occasion occasion, enum race_kind kind) {
    const struct actor *actor = occasion.actor;
    return (struct race_access){
        .kind = kind,
        .thread = actor->id,
        .process = actor->process,
        .birth_event = actor->birth_event,
        .ticks = (occasion.time - actor->first_time) >> TIME_TICK_SHIFT,
        .pc_in_page = occasion.site->address % PAGE_BYTES,
    };
}

/* Returns its name, or NULL. */
static const char *find_variable(const struct view *view, tracee_address address,
                                 struct owner *owner) {
    vec_each (loaded, &view->files) {
        GElf_Off offset;
        GElf_Sym symbol;
        uint64_t linked = address - loaded->bias;
        const char *name = linked < loaded->file->end
                               ? dwfl_module_addrinfo(loaded->file->binary->symbols, linked,
                                                      &offset, &symbol, NULL, NULL, NULL)
                               : NULL;
        if (name && offset < symbol.st_size) {
            *owner =
                (struct owner){address - offset, symbol.st_size, XXH3_64bits(name, strlen(name))};
            return name;
        }
    }
    return NULL;
}

static bool name_variable(const struct view *view, struct race *race) {
    struct owner owner;
    const char *name = find_variable(view, race->address, &owner);
    if (!name)
        return false;
    race->variable = alloc_printf("%s", name);
    race->memory =
        alloc_printf("byte %lu of a global of %lu", race->address - owner.start, owner.size);
    return true;
}

static bool name_stack(const struct detector *detector, const struct mapping *mapping,
                       struct race *race) {
    for (size_t i = 0; i < detector->runners.capacity; i++) {
        const struct runner *runner = (void *)detector->runners.slots[i].value;
        if (runner && runner->view == detector->runner->view && runner->stack >= mapping->start &&
            runner->stack < mapping->end) {
            race->memory = alloc_printf("on the stack of thread %u", runner->actor->id);
            return true;
        }
    }
    return false;
}

/* A look at the starts just below spares most searches through all blocks. */
static const struct heap_block *find_block(const struct view *view, tracee_address address) {
    for (uint64_t back = address % WORD_BYTES; back < PAGE_BYTES; back += WORD_BYTES) {
        uint64_t number = map_get(&view->blocks_by_start, address - back);
        const struct heap_block *block = number ? &view->blocks.items[number - 1] : NULL;
        if (block && back < block->size && !block->is_freed)
            return block;
    }
    const struct heap_block *newest = NULL;
    vec_each (block, &view->blocks)
        if (address - block->start < block->size && (!newest || block->serial > newest->serial))
            newest = block;
    return newest;
}

static bool name_block(const struct view *view, struct race *race) {
    const struct heap_block *newest = find_block(view, race->address);
    if (!newest)
        return false;
    race->memory = alloc_printf("byte %lu of a heap block of %lu", race->address - newest->start,
                                newest->size);
    if (newest->allocation.site && newest->allocation.site->file)
        race->allocation = describe_occasion(newest->allocation, RACE_ALLOCATE);
    return true;
}

static void name_memory(const struct detector *detector, struct race *race) {
    const struct view *view = detector->runner->view;
    const struct mapping *mapping = space_find(view->shadow.space, race->address);
    if (mapping && mapping->shared)
        race->memory = alloc_printf("byte %lu of shared memory",
                                    race->address - mapping->start + mapping->offset);
    else if (!name_variable(view, race) && !(mapping && name_stack(detector, mapping, race)) &&
             !name_block(view, race))
        race->memory = alloc_printf("in mapped memory");
}

static uint64_t hash_of(const struct site *site) {
    return XXH3_64bits_withSeed(&site->file->binary->content, sizeof(struct tracefmt_content),
                                site->address);
}

/* Returns a hash of the variable's name or the allocation's site, which is never 0. */
static uint64_t find_owner(struct detector *detector, tracee_address address) {
    for (size_t i = 0; i < RECENT_OWNERS; i++)
        if (address - detector->owners[i].start < detector->owners[i].size)
            return detector->owners[i].hash | 1;
    const struct view *view = detector->runner->view;
    struct owner *owner = &detector->owners[detector->owners_found++ % RECENT_OWNERS];
    if (find_variable(view, address, owner))
        return owner->hash | 1;
    const struct heap_block *block = find_block(view, address);
    const struct site *site = block ? block->allocation.site : NULL;
    *owner = block
                 ? (struct owner){block->start, block->size, site && site->file ? hash_of(site) : 0}
                 : (struct owner){address - address % PAGE_BYTES, PAGE_BYTES, 0};
    return owner->hash | 1;
}

static bool is_chosen(const struct race_options *options, const struct actor *actor) {
    return outline_is_chosen(
        outline_process_at(options->replay.outline, actor->process, actor->birth_event),
        options->process);
}

static uint64_t width_of(const struct site *site) {
    struct instruction instruction;
    struct memory_accesses accesses = {0};
    code_file_decode(site->file, site->address, &instruction);
    if (instruction.length > 0 && !site->callee && !instruction.repeats)
        operands_find_accesses(&instruction, &accesses);
    return accesses.items[0].size;
}

static void add_race(struct detector *detector, const struct conflict *conflict, uint64_t owner) {
    if (detector->races->found.count >= MOST_PAIRS) {
        races_leave_out(detector->races, "all after the first %d pairs of accesses", MOST_PAIRS);
        return;
    }
    struct race race = {.address = conflict->address, .identity = owner};
    for (int i = 0; i < 2; i++) {
        const struct site *site = conflict->occasions[i].site;
        enum race_kind kind = !conflict->writes[i]                  ? RACE_READ
                              : site->callee && site->callee->frees ? RACE_FREE
                                                                    : RACE_WRITE;
        race.accesses[i] = describe_occasion(conflict->occasions[i], kind);
        race.identity += hash_of(site);
    }
    race.write_bytes = width_of(conflict->occasions[!conflict->writes[0]].site);
    name_memory(detector, &race);
    vec_push(&detector->races->found, race);
}

/* Returns the site that leaves it in doubt whether that is a race, or NULL. One plain store
 * settles it. */
static const struct site *find_doubt(const struct conflict *conflict) {
    const struct site *unclear = NULL;
    bool has_plain_store = false;
    for (int i = 0; i < 2; i++) {
        const struct site *site = conflict->occasions[i].site;
        if (site->verdict == SITE_UNKNOWN)
            return site;
        has_plain_store |= conflict->writes[i] && site->verdict == SITE_PLAIN;
        unclear = conflict->writes[i] && site->verdict == SITE_UNCLEAR ? site : unclear;
    }
    return has_plain_store ? NULL : unclear;
}

/* Each pair counts once for each owner, or for each of a few words of it that are far apart. */
static bool is_new(struct detector *detector, const struct conflict *conflict, uint64_t owner) {
    enum { COUNT_BITS = 8, NEAR_BYTES = 16 };
    uint64_t a = conflict->occasions[0].site->number, b = conflict->occasions[1].site->number;
    uint64_t key = (MIN(a, b) << 32 | MAX(a, b)) ^ owner,
             known = map_get(&detector->raced_pairs, key);
    uint64_t count = known % (1 << COUNT_BITS), last = known >> COUNT_BITS;
    bool is_in_library =
        conflict->occasions[0].site->is_in_library && conflict->occasions[1].site->is_in_library;
    if (count >= (is_in_library ? WORDS_FOR_EACH_PAIR : 1) ||
        (known && MAX(last, conflict->address) - MIN(last, conflict->address) < NEAR_BYTES))
        return false;
    map_put(&detector->raced_pairs, key, conflict->address << COUNT_BITS | (count + 1));
    return true;
}

static void note_race(struct detector *detector, const struct conflict *conflict) {
    uint64_t owner = map_get(&detector->raced_words, conflict->address);
    if (!owner)
        map_put(&detector->raced_words, conflict->address,
                owner = find_owner(detector, conflict->address));
    if ((is_chosen(detector->options, conflict->occasions[0].actor) ||
         is_chosen(detector->options, conflict->occasions[1].actor)) &&
        is_new(detector, conflict, owner))
        add_race(detector, conflict, owner);
}

/* Instrumented code uses that with no regard to other threads. */
static bool is_in_asan_shadow(const struct conflict *conflict) {
    const struct code_file *file = conflict->occasions[1].site->file;
    return file && file->uses_asan && conflict->address >= 0x7fff8000 &&
           conflict->address < 0x10007fff8000;
}

bool findings_judge(struct detector *detector, const struct conflict *conflict) {
    if (is_in_asan_shadow(conflict))
        return false;
    if (map_get(detector->atomic_words, conflict->address))
        return true;
    for (int i = 0; i < 2; i++) {
        struct site *site = conflict->occasions[i].site;
        if (site->number == SITE_BLURRED || site_judge(detector->sites, site) == SITE_ATOMIC) {
            findings_revise(detector, conflict->address);
            return true;
        }
    }
    const struct site *doubted = find_doubt(conflict);
    if (doubted && doubted->kind == CODE_STRIPPED && doubted->file)
        doubted->file->was_left_out = true;
    else if (doubted)
        races_leave_out(detector->races, "unordered accesses that may be atomic, in %s",
                        doubted->doubt);
    else
        note_race(detector, conflict);
    return doubted;
}

void findings_revise(struct detector *detector, tracee_address address) {
    if (!map_get(&detector->raced_words, address))
        return;
    map_put(detector->atomic_words, address, true);
    detector->must_repeat = true;
}

void findings_forget(struct detector *detector, tracee_address start, uint64_t size) {
    struct map *words = &detector->raced_words;
    for (struct owner *owner = detector->owners; owner < detector->owners + RECENT_OWNERS; owner++)
        if (owner->start - start < size || start - owner->start < owner->size)
            owner->size = 0;
    if (size <= words->capacity) {
        for (uint64_t i = 0; i < size && words->count > 0; i++)
            map_remove(words, start + i);
        return;
    }
    for (size_t i = 0; i < words->capacity; i++) /* A removal moves later slots up. */
        while (words->slots[i].value && words->slots[i].key - start < size)
            map_remove(words, words->slots[i].key);
}
