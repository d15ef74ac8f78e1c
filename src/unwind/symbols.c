#include "unwind/symbols.h"

#include <dwarf.h>
#include <fnmatch.h>

#include "base/alloc.h"
#include "base/vec.h"

/* libdw's own look-up needs .debug_aranges, which clang leaves out. */
static bool find_unit(Dwarf *dwarf, Dwarf_Addr address, Dwarf_Die *unit) {
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, NULL) == 0;)
        if (dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

/* dwarf_getscopes finds nothing when an inlined function was defined in another unit, as it is
 * after link-time optimisation. So find the function, then descend. */
struct function_search {
    Dwarf_Addr address;
    VEC(Dwarf_Die) functions; /* From the outermost. */
};

static bool enter_inner_scope(Dwarf_Die *scope, Dwarf_Addr address) {
    int status = dwarf_child(scope, scope);
    while (status == 0 && dwarf_haspc(scope, address) <= 0)
        status = dwarf_siblingof(scope, scope);
    return status == 0;
}

static int search_function(Dwarf_Die *function, void *context) {
    struct function_search *search = context;
    if (dwarf_haspc(function, search->address) <= 0)
        return DWARF_CB_OK;
    vec_push(&search->functions, *function);
    for (Dwarf_Die scope = *function; enter_inner_scope(&scope, search->address);)
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            vec_push(&search->functions, scope);
    return DWARF_CB_ABORT;
}

static struct source_place call_site(Dwarf_Die *unit, Dwarf_Die *inlined) {
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0 ||
        dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return (struct source_place){0};
    return (struct source_place){.file = dwarf_filesrc(files, file, NULL, NULL), .line = (int)line};
}

static const char *text_of(Dwarf_Die *die, unsigned name) {
    return dwarf_formstring(dwarf_attr_integrate(die, name, &(Dwarf_Attribute){0}));
}

static size_t locate_in_unit(Dwarf_Die *unit, Dwarf_Addr address, struct source_place *places,
                             size_t capacity) {
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    if (line && dwarf_lineno(line, &places->line) == 0)
        places->file = dwarf_linesrc(line, NULL, NULL);
    if (line)
        dwarf_linecol(line, &places->column);

    struct function_search search = {.address = address};
    dwarf_getfuncs(unit, search_function, &search, 0);
    size_t count = 1;
    for (size_t i = search.functions.count; i-- > 0;) {
        Dwarf_Die *function = &search.functions.items[i];
        places[count - 1].function = dwarf_diename(function);
        places[count - 1].mangled = text_of(function, DW_AT_linkage_name);
        if (i == 0 || count == capacity)
            break;
        places[count++] = call_site(unit, function);
    }
    for (size_t i = 0; i < count; i++)
        places[i].folder = text_of(unit, DW_AT_comp_dir);
    vec_free(&search.functions);
    return count;
}

size_t symbols_locate(const struct module *module, tracee_address address,
                      struct source_place *places, size_t capacity) {
    *places = (struct source_place){0};
    if (!module->symbols)
        return 1;
    uint64_t linked = address - module->bias;

    size_t count = 1;
    Dwarf_Addr bias;
    Dwarf_Die unit;
    Dwarf *dwarf = dwfl_module_getdwarf(module->symbols, &bias);
    if (dwarf && find_unit(dwarf, linked - bias, &unit))
        count = locate_in_unit(&unit, linked - bias, places, capacity);
    if (!places[count - 1].function)
        places[count - 1].function = dwfl_module_addrname(module->symbols, linked);
    return count;
}

bool path_is_library(const char *path) {
    static const char *const patterns[] = {
        "?(/usr)/lib?(64)/*",
        "/usr/?(local/)include/*",
        "*/include/c++/*",
        "*/lib/@(gcc|clang)/*/include/*",
        "*/sysroot/*",
        "*/libstdc++-v3/*",
        "/rustc/*",
        "/rust/deps/*",
        "*/lib/rustlib/*",
        "*/.cargo/registry/*",
        "/usr/local/go/*",
        "library/@(core|std|alloc)/*",
        "*/library/@(core|std|alloc)/src/*",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++)
        if (fnmatch(patterns[i], path, FNM_EXTMATCH) == 0)
            return true;
    return false;
}
