#include "unwind/site.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "tracee/memory.h"
#include "tracee/space.h"
#include "unwind/cfi.h"
#include "unwind/symbols.h"
#include "unwind/walk.h"

enum { MOST_FRAMES = 256, MOST_INLINED = 32 };

struct sites {
    struct tracefmt_reader *files;
    struct task *task;
    VEC(struct backtrace_mapping) mappings; /* Those of code, with names of their own. */
    struct backtrace_thread thread;
    struct unwind_memory memory;
    struct modules modules;
};

static size_t read_memory(void *sites, tracee_address address, void *bytes, size_t size) {
    return memory_read(((struct sites *)sites)->task, address, bytes, size);
}

static int open_file(void *sites, const struct backtrace_mapping *mapping) {
    struct tracefmt_error error;
    return tracefmt_reader_open_file(((struct sites *)sites)->files, mapping->content, &error);
}

struct sites *sites_create(struct tracefmt_reader *files, const char *trace) {
    struct sites *sites = alloc_zeroed(sizeof *sites);
    sites->files = files;
    sites->thread = (struct backtrace_thread){
        .read = read_memory, .open_file = open_file, .context = sites, .trace = trace};
    sites->memory.thread = &sites->thread;
    sites->modules.memory = &sites->memory;
    return sites;
}

static void forget_mappings(struct sites *sites) {
    modules_free(&sites->modules);
    vec_each (mapping, &sites->mappings)
        free((char *)mapping->name);
    vec_free(&sites->mappings);
}

void sites_free(struct sites *sites) {
    if (!sites)
        return;
    forget_mappings(sites);
    unwind_memory_free(&sites->memory);
    free(sites);
}

static bool is_code(const struct mapping *mapping) {
    return mapping->object && (mapping->protection & PROT_EXEC);
}

static bool knows_mappings(const struct sites *sites, struct space *space) {
    size_t count = 0;
    space_each (mapping, space) {
        if (!is_code(mapping))
            continue;
        if (count == sites->mappings.count)
            return false;
        const struct backtrace_mapping *known = &sites->mappings.items[count++];
        if (known->start != mapping->start || known->end != mapping->end ||
            known->offset != mapping->offset ||
            memcmp(&known->content, &mapping->object->content, sizeof known->content) != 0)
            return false;
    }
    return count == sites->mappings.count;
}

/* Returns its first frame. */
static struct frame look_at(struct sites *sites, struct task *task) {
    if (!knows_mappings(sites, task->space)) {
        forget_mappings(sites);
        space_each (mapping, task->space)
            if (is_code(mapping))
                vec_push(&sites->mappings,
                         (struct backtrace_mapping){mapping->start, mapping->end, mapping->offset,
                                                    alloc_printf("%s", mapping->object->name),
                                                    mapping->object->content});
    }
    unwind_memory_free(&sites->memory);
    sites->task = task;
    sites->thread.registers = &task->registers;
    sites->thread.mappings = sites->mappings.items;
    sites->thread.mapping_count = sites->mappings.count;
    return walk_first_frame(&task->registers);
}

static struct site make_site(struct sites *sites, const struct module *module, tracee_address pc,
                             const struct source_place *place) {
    struct site site = {.line = place->file ? place->line : 0};
    struct range code;
    if (!place->function && cfi_find_function(&sites->modules, pc, &code))
        pc = code.start;
    if (place->function)
        site.function = alloc_printf("%s", place->function);
    else if (module)
        site.function = alloc_printf("%s+%#lx", basename(module->mapping->name), pc - module->bias);
    else
        site.function = alloc_printf("%#lx", pc);
    if (place->file && place->folder && *place->file != '/')
        site.path = alloc_printf("%s/%s", place->folder, place->file);
    else if (place->file)
        site.path = alloc_printf("%s", place->file);
    return site;
}

enum rank { LIBRARY = 1, NO_LINES, OWN };

/* A program with no line information is still the user's own, more than its libraries are. */
static enum rank rank_of(const struct module *module, const struct source_place *place) {
    if (!module || (path_is_library(module->mapping->name) && strstr(module->mapping->name, ".so")))
        return LIBRARY;
    if (place->file)
        return path_is_library(place->file) ? LIBRARY : OWN;
    return strcmp(place->function ?: "", "_start") == 0 ? LIBRARY : NO_LINES;
}

bool site_is_own(const struct module *module, const struct source_place *place) {
    return rank_of(module, place) == OWN;
}

/* The library's own name says as much as a mangled one, in far less room. */
static const char *name_callee(const struct module *module, const char *function) {
    if (function && fnmatch("_[ZR]*", function, 0) != 0)
        return function;
    return module ? basename(module->mapping->name) : NULL;
}

struct site sites_locate(struct sites *sites, struct task *task) {
    enum rank best_rank = 0;
    struct frame frame = look_at(sites, task);
    struct site best = {0};
    const char *callee = NULL;
    for (unsigned depth = 0; depth < MOST_FRAMES; depth++) {
        struct source_place places[MOST_INLINED] = {0};
        tracee_address pc = frame_place(&frame);
        const struct module *module = modules_find(&sites->modules, pc);
        size_t count = module ? symbols_locate(module, pc, places, MOST_INLINED) : 1;
        for (const struct source_place *place = places; place < places + count; place++) {
            enum rank rank = rank_of(module, place);
            if (rank > best_rank) {
                site_free(&best);
                best = make_site(sites, module, pc, place);
                best.callee = callee ? alloc_printf("%s", callee) : NULL;
                best.is_library = rank == LIBRARY;
                best_rank = rank;
            }
            if (rank == OWN)
                return best;
            callee = name_callee(module, place->function);
        }
        if (walk_step(&sites->modules, &frame) != WALK_CALLER)
            break;
    }
    return best;
}

void site_free(struct site *site) {
    free(site->function);
    free(site->path);
    free(site->callee);
    *site = (struct site){0};
}

bool sites_find_activation(struct sites *sites, struct task *task, unsigned skipped,
                           tracee_address least_base, struct activation *activation) {
    struct frame frame = look_at(sites, task);
    for (unsigned depth = 0; depth < MOST_FRAMES; depth++) {
        activation->pc = frame_place(&frame);
        if (walk_is_signal_return(&sites->memory, &frame) ||
            cfi_step(&sites->modules, &frame) != CFI_CALLER)
            return false;
        activation->base = frame.registers[FRAME_RSP];
        if (depth >= skipped && activation->base >= least_base)
            return true;
    }
    return false;
}

bool sites_find_function(struct sites *sites, struct task *task, tracee_address pc,
                         struct range *code) {
    look_at(sites, task);
    return cfi_find_function(&sites->modules, pc, code);
}

/* The module of the nearest code at or below the address, which is that of any data there. */
static const struct module *find_owner(struct sites *sites, struct task *task,
                                       tracee_address address) {
    const struct mapping *owner = NULL, *data = space_find(task->space, address);
    look_at(sites, task);
    space_each_in (mapping, task->space, 0, address + 1)
        if (is_code(mapping))
            owner = mapping;
    if (!owner || !data || (data->object && data->object != owner->object))
        return NULL;
    const struct module *module = modules_find(&sites->modules, owner->start);
    return module && module->symbols ? module : NULL;
}

bool sites_is_in_binary(struct sites *sites, struct task *task, tracee_address address) {
    const struct mapping *mapping = space_find(task->space, address);
    return mapping && mapping->object && find_owner(sites, task, address);
}

char *sites_name_variable(struct sites *sites, struct task *task, tracee_address address) {
    const struct module *module = find_owner(sites, task, address);
    GElf_Off offset;
    GElf_Sym symbol;
    const char *name = module ? dwfl_module_addrinfo(module->symbols, address - module->bias,
                                                     &offset, &symbol, NULL, NULL, NULL)
                              : NULL;
    if (!name || GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || offset >= symbol.st_size)
        return NULL;
    return offset ? alloc_printf("%s+%lu", name, offset) : alloc_printf("%s", name);
}
