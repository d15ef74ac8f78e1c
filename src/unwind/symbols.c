#include "unwind/symbols.h"

#include <dwarf.h>
#include <stdlib.h>

#include "base/alloc.h"

/* libdw's own look-up needs .debug_aranges, which clang leaves out. */
static bool find_unit(Dwarf *dwarf, Dwarf_Addr address, Dwarf_Die *unit) {
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, NULL) == 0;)
        if (dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

/* From the innermost. dwarf_getscopes alone leaves an inlined function by way of the place where
 * it was defined, not where it was called. */
static int find_scopes(Dwarf_Die *unit, Dwarf_Addr address, Dwarf_Die **scopes) {
    AUTO_FREE Dwarf_Die *lexical = NULL;
    return dwarf_getscopes(unit, address, &lexical) > 0 ? dwarf_getscopes_die(lexical, scopes) : 0;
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

static size_t locate_in_unit(Dwarf_Die *unit, Dwarf_Addr address, struct source_place *places,
                             size_t capacity) {
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    if (line && dwarf_lineno(line, &places->line) == 0)
        places->file = dwarf_linesrc(line, NULL, NULL);

    AUTO_FREE Dwarf_Die *scopes = NULL;
    int scope_count = find_scopes(unit, address, &scopes);
    size_t count = 1;
    for (int i = 0; i < scope_count; i++) {
        int tag = dwarf_tag(&scopes[i]);
        if (tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine)
            continue;
        places[count - 1].function = dwarf_diename(&scopes[i]);
        if (tag == DW_TAG_subprogram || count == capacity)
            break;
        places[count++] = call_site(unit, &scopes[i]);
    }
    return count;
}

size_t symbols_locate(const struct module *module, uint64_t address, struct source_place *places,
                      size_t capacity) {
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
