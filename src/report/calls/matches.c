/* Finds the functions of one file that a pattern means, by its symbols and its debug information.
 */
#include <dwarf.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/suggest.h"
#include "report/calls/callees.h"
#include "report/profile/profile.h"
#include "translate/decode.h"

enum { MOST_NESTING = 256, MOST_ORIGINS = 8 };

struct symbol {
    uint64_t address, size;
    const char *raw;
    char *name;
    bool is_indirect;
};

struct search {
    struct callees *callees;
    const struct pattern *pattern;
    struct binary *binary;
    match_list *matches;
    struct map entries;    /* The index of each match that is not inlined, plus one, by address. */
    struct map remainders; /* The addresses of code that gcc has split off a function. */
    struct map clones;
    VEC(struct symbol) symbols;
    VEC(struct body) bodies;
    struct map names; /* The matching ones with their scopes, by the entry that has the name. */
    text_buffer scope;
    unsigned inlined; /* How deep the walk is in such functions. */
};

static bool is_code(const struct search *search, uint64_t address) {
    return address && binary_code_at(search->binary, address, &(size_t){0});
}

static struct match *add_function(struct search *search, uint64_t address, const char *name) {
    if (!map_get(&search->entries, address)) {
        vec_push(search->matches, (struct match){address, .name = pattern_bare_name(name),
                                                 .is_clone = map_get(&search->clones, address)});
        map_put(&search->entries, address, search->matches->count);
    }
    return &search->matches->items[map_get(&search->entries, address) - 1];
}

/* The symbol is of code that picks one of several for the CPU, by taking its address. */
static void add_choices(struct search *search, const struct symbol *symbol) {
    size_t size;
    const uint8_t *code = binary_code_at(search->binary, symbol->address, &size);
    struct instruction at = {.length = 1};
    for (size_t offset = 0; offset < size && offset < symbol->size && at.length;
         offset += at.length) {
        instruction_decode(&at, symbol->address + offset, code + offset, size - offset);
        if (at.kind == INSTRUCTION_PLAIN && at.rip_relative && is_code(search, at.target))
            add_function(search, at.target, symbol->name);
    }
}

static char *strip_suffixes(const char *symbol) {
    static const char *const suffixes[] = {".isra.", ".constprop.", ".llvm.", ".lto_priv.", "@"};
    char *name = alloc_printf("%s", symbol);
    for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
        char *suffix = strstr(name, suffixes[i]);
        if (suffix)
            *suffix = 0;
    }
    return name;
}

static void read_symbols(struct search *search) {
    const struct pattern *pattern = search->pattern;
    Dwfl_Module *module = search->binary->symbols;
    struct suggestion suggestion = {.typed = pattern ? pattern->text : ""};
    for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        GElf_Word section;
        const char *raw =
            dwfl_module_getsym_info(module, i, &symbol, &address, &section, NULL, NULL);
        int type = raw ? GELF_ST_TYPE(symbol.st_info) : STT_OBJECT;
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
            section == SHN_UNDEF)
            continue;
        const char *suffix = strstr(raw, ".cold") ?: strstr(raw, ".part.");
        if (suffix)
            map_put(&search->remainders, address, true);
        if (strstr(raw, ".isra.") || strstr(raw, ".constprop."))
            map_put(&search->clones, address, true);
        if (pattern && !search->callees->count && !search->callees->nearest && type != STT_NOTYPE)
            suggestion_offer(&suggestion, raw);
        if (suffix || (pattern && !strstr(raw, pattern->word)) || !is_code(search, address))
            continue;
        vec_push(&search->symbols, (struct symbol){address, symbol.st_size, raw,
                                                   strip_suffixes(raw), type == STT_GNU_IFUNC});
    }
    if (suggestion.nearest)
        search->callees->nearest = alloc_printf("%s", suggestion.nearest);
}

static bool find_address(Dwarf_Die *entry, uint64_t *address) {
    Dwarf_Addr base, start, end;
    Dwarf_Word distance;
    Dwarf_Attribute attribute;
    if (dwarf_lowpc(entry, &start) != 0 && dwarf_ranges(entry, 0, &base, &start, &end) <= 0)
        return false;
    *address = start;
    if (dwarf_attr(entry, DW_AT_entry_pc, &attribute) && dwarf_formaddr(&attribute, address) != 0 &&
        dwarf_formudata(&attribute, &distance) == 0)
        *address = start + distance;
    return true;
}

/* gcc splits a function, and may then inline the second half into the first. That is no call. */
static bool is_second_half(Dwarf_Die *inlined) {
    return entry_number(inlined, DW_AT_call_line, 0) == entry_number(inlined, DW_AT_decl_line, 1) &&
           entry_number(inlined, DW_AT_call_column, 0) ==
               entry_number(inlined, DW_AT_decl_column, 1) &&
           entry_number(inlined, DW_AT_call_file, 0) == entry_number(inlined, DW_AT_decl_file, 1);
}

static void add_body(struct search *search, Dwarf_Die *entry, Dwarf_Die *function) {
    uint64_t address;
    if (!find_address(entry, &address))
        return;
    const char *linkage =
        dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &(Dwarf_Attribute){0}));
    bool may_match = linkage && strstr(linkage, search->pattern->word);
    vec_push(&search->bodies,
             (struct body){*entry, *function, address, search->inlined,
                           .linkage = may_match ? alloc_printf("%s", linkage) : NULL});
}

static void note_name(struct search *search, Dwarf_Die *entry) {
    vec_push(&search->scope, 0);
    const char *name = search->scope.items;
    search->scope.count--;
    if (strstr(name, search->pattern->word) && pattern_matches(search->pattern, name))
        map_put_pointer(&search->names, (uintptr_t)entry->addr, alloc_printf("%s", name));
}

static void walk(struct search *search, Dwarf_Die *parent, Dwarf_Die *function, int depth) {
    entry_each_child (child, parent) {
        int tag = dwarf_tag(child);
        bool is_function = tag == DW_TAG_subprogram;
        bool is_block = tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine;
        if (depth > MOST_NESTING || (!is_function && !is_block && tag != DW_TAG_namespace &&
                                     tag != DW_TAG_class_type && tag != DW_TAG_structure_type &&
                                     tag != DW_TAG_union_type && tag != DW_TAG_enumeration_type))
            continue;
        size_t outer = search->scope.count, first = search->bodies.count;
        unsigned inlined = search->inlined;
        search->inlined = is_function ? 0 : inlined + (tag == DW_TAG_inlined_subroutine);
        const char *name = is_block ? NULL : dwarf_diename(child);
        if (name) {
            text_add(&search->scope, outer ? "::" : "");
            text_add(&search->scope, name);
        }
        if (is_function && name && !dwarf_hasattr(child, DW_AT_specification) &&
            !dwarf_hasattr(child, DW_AT_abstract_origin))
            note_name(search, child);
        if (is_function || (function && tag == DW_TAG_inlined_subroutine))
            add_body(search, child, is_function ? child : function);
        if (!is_function || !dwarf_hasattr(child, DW_AT_declaration))
            walk(search, child, is_function ? child : function, depth + 1);
        for (size_t i = first; is_function && i < search->bodies.count; i++) {
            search->bodies.items[i].first_kin = first;
            search->bodies.items[i].end_of_kin = search->bodies.count;
        }
        search->scope.count = outer;
        search->inlined = inlined;
    }
}

static void read_units(struct search *search, Dwarf *dwarf) {
    Dwarf_Die unit, split;
    uint8_t kind;
    for (Dwarf_CU *at = NULL;
         dwarf && dwarf_get_units(dwarf, at, &at, NULL, &kind, &unit, &split) == 0;)
        walk(search, kind == DW_UT_skeleton && split.addr ? &split : &unit, NULL, 0);
}

static const char *find_name(const struct search *search, Dwarf_Die entry) {
    Dwarf_Attribute origin;
    for (int i = 0; i < MOST_ORIGINS && (dwarf_attr(&entry, DW_AT_abstract_origin, &origin) ||
                                         dwarf_attr(&entry, DW_AT_specification, &origin));
         i++)
        if (!dwarf_formref_die(&origin, &entry))
            return NULL;
    return map_get_pointer(&search->names, (uintptr_t)entry.addr);
}

static void add_inlined(struct search *search, const struct body *body, const char *name) {
    Dwarf_Die entry = body->entry, function = body->function;
    uint64_t holder;
    if (!find_address(&function, &holder) || !is_code(search, holder))
        return; /* The linker has dropped it. */
    if (is_second_half(&entry))
        return;
    copy_list copies = {0};
    copies_find(search->bodies.items, body, &copies);
    vec_each (address, &copies)
        vec_push(search->matches,
                 (struct match){code_find_way_in(search->binary, &entry, *address),
                                .name = pattern_bare_name(name), .inlined = body->inlined,
                                .has_entry = true, .entry = entry, .function = function});
    vec_free(&copies);
}

static void match_body(struct search *search, const struct body *body) {
    const char *name = find_name(search, body->entry);
    bool is_inlined = body->entry.addr != body->function.addr;
    if (body->linkage && (name || pattern_matches(search->pattern, body->linkage)))
        name = body->linkage;
    if ((!name && (is_inlined || !map_get(&search->entries, body->address))) ||
        !is_code(search, body->address) ||
        (!is_inlined && map_get(&search->remainders, body->address)))
        return;
    if (is_inlined) {
        add_inlined(search, body, name);
        return;
    }
    Dwarf_Die function = body->function;
    struct match *match = add_function(search, body->address, name);
    /* An assembler's entries have no parameters, and no result. */
    if (match->has_entry || entry_language(&function) == DW_LANG_Mips_Assembler)
        return;
    match->has_entry = true;
    match->entry = body->entry;
    match->function = body->function;
}

static void match_symbol(struct search *search, const struct symbol *symbol, int role) {
    if (search->pattern ? !pattern_matches(search->pattern, symbol->name) &&
                              strcmp(search->pattern->text, symbol->raw) != 0
                        : !role)
        return;
    if (symbol->is_indirect) {
        add_choices(search, symbol);
        return;
    }
    struct match *match = add_function(search, symbol->address, symbol->name);
    match->size = symbol->size;
    match->role = role;
    match->may_wrap = fnmatch("_Z@(T[hvc]*|*D0Ev)", symbol->raw, FNM_EXTMATCH) == 0;
}

static bool is_namesake(const struct match *match, const struct match *other) {
    return other != match && strcmp(other->name, match->name) == 0;
}

static bool passes_on(const struct search *search, const struct match *match,
                      const struct map *holders) {
    if (map_get(holders, match->address))
        return true;
    size_t size;
    const uint8_t *code = binary_code_at(search->binary, match->address, &size);
    struct instruction at = {.length = 1};
    for (size_t offset = 0; offset < size && offset < match->size && at.length;
         offset += at.length) {
        instruction_decode(&at, match->address + offset, code + offset, size - offset);
        bool is_direct = at.kind == INSTRUCTION_JUMP || at.kind == INSTRUCTION_CALL;
        size_t index = is_direct ? map_get(&search->entries, at.target) : 0;
        if (index && is_namesake(match, &search->matches->items[index - 1]))
            return true;
    }
    return false;
}

/* A C++ thunk, and the destructor that `delete` calls, have the name of the function that they
 * call or have inlined. That is one call. */
static void drop_wrappers(struct search *search) {
    struct map holders = {0};
    vec_each (match, search->matches) {
        uint64_t holder;
        size_t index = match->inlined && find_address(&match->function, &holder)
                           ? map_get(&search->entries, holder)
                           : 0;
        if (index && is_namesake(match, &search->matches->items[index - 1]))
            map_put(&holders, holder, true);
    }
    vec_each (match, search->matches)
        match->may_wrap = match->may_wrap && passes_on(search, match, &holders);
    size_t kept = 0;
    vec_each (match, search->matches) {
        if (match->may_wrap)
            free(match->name);
        else
            search->matches->items[kept++] = *match;
    }
    search->matches->count = kept;
    map_free(&holders);
}

static void match_all(struct search *search) {
    VEC(char **) names = {0};
    VEC(int) roles = {0};
    vec_each (symbol, &search->symbols)
        if (vec_push(&roles, search->pattern ? 1 : search->callees->classify(symbol->name)))
            vec_push(&names, &symbol->name);
    vec_each (body, &search->bodies)
        if (body->linkage)
            vec_push(&names, &body->linkage);
    names_demangle(names.items, names.count);
    for (size_t i = 0; i < roles.count; i++)
        match_symbol(search, &search->symbols.items[i], roles.items[i]);
    vec_each (body, &search->bodies)
        match_body(search, body);
    vec_free(&names);
    vec_free(&roles);
}

void matches_find(struct callees *callees, struct binary *binary, match_list *matches) {
    struct search search = {callees, callees->pattern, binary, .matches = matches};
    read_symbols(&search);
    if (search.pattern) {
        read_units(&search, binary->debug_files.common);
        read_units(&search, dwfl_module_getdwarf(binary->symbols, &(Dwarf_Addr){0}));
    }
    match_all(&search);
    drop_wrappers(&search);
    vec_each (symbol, &search.symbols)
        free(symbol->name);
    vec_each (body, &search.bodies)
        free(body->linkage);
    for (size_t i = 0; i < search.names.capacity; i++)
        free((void *)search.names.slots[i].value);
    vec_free(&search.symbols);
    vec_free(&search.bodies);
    vec_free(&search.scope);
    map_free(&search.names);
    map_free(&search.entries);
    map_free(&search.remainders);
    map_free(&search.clones);
}
